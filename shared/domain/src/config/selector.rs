//! The ways to write `targets`: names, labels, and Kubernetes' two forms of a label selector.

use std::collections::BTreeSet;

use super::targets::labels;
use crate::problem::{Problem, is_invisible, quoted};
use crate::rules::{Condition, Requirement, Selector};
use crate::shape::{Kind, Shape, key};
use crate::yaml::{Node, Value};

pub(super) const KIND: Kind =
    Kind::Either(&[Kind::TEXTS, Kind::Shape(&SELECTOR), Kind::NAMED_TEXTS]);

const SELECTOR: Shape = Shape::new(
    "a selector",
    &[
        key("matchLabels", Kind::NAMED_TEXTS, "Labels that a target must have."),
        key(
            "matchExpressions",
            Kind::List(&Kind::Shape(&EXPRESSION)),
            "Conditions that its labels must meet.",
        ),
    ],
);

const EXPRESSION: Shape = Shape::new(
    "an expression",
    &[
        key("key", Kind::Text, "The label.").required(),
        key(
            "operator",
            Kind::Choice(&TESTS),
            "How it is tested. `NotIn` also takes a target that lacks it.",
        )
        .required(),
        key("values", Kind::TEXTS, "For `In` and `NotIn`."),
    ],
);

const TESTS: [(&str, ()); 4] = [("In", ()), ("NotIn", ()), ("Exists", ()), ("DoesNotExist", ())];

/// No target's name has one of these, and any text form but a list of bare keys does.
const OPERATORS: [char; 3] = ['=', '!', '('];

/// The `targets` key of a stack, a wave, a rule or a policy.
pub(crate) fn selector(node: &Node) -> Result<Selector, Problem> {
    // With a single value, it is a label of that name.
    let is_part = |key: &&str| node.get(key).is_some_and(|part| part.as_scalar().is_none());
    match &node.value {
        Value::Scalar { text, .. } if &**text == "all" => Ok(Selector::All),
        Value::Scalar { text, .. } if text.contains(OPERATORS) => {
            from_text(text).map(Selector::Matching).map_err(|term| {
                node.error(format!("{} is not a term of a selector", quoted(term.trim())))
                    .with_help("Write terms like `a=b, c!=d, e in (x, y), f notin (z), g, !h`.")
            })
        }
        Value::Map(pairs) if pairs.is_empty() || SELECTOR.names().iter().any(is_part) => {
            structured(node)
        }
        Value::Map(_) => labels(node).map(Selector::Labels),
        _ => match node.items().unwrap_or_default() {
            [] => Err(node
                .error("`targets` chooses nothing")
                .with_help("Write `all`, a list of names, or a label selector.")),
            items => items.iter().map(name).collect::<Result<_, _>>().map(Selector::Names),
        },
    }
}

fn name(item: &Node) -> Result<String, Problem> {
    match item.text()? {
        text if text.contains(OPERATORS) => Err(item
            .error(format!("{} is in a list of names", quoted(text)))
            .with_help("Write a selector as one text, without `[ ]`.")),
        text => Ok(text.to_owned()),
    }
}

fn only_keys(node: &Node, shape: &Shape) -> Result<(), Problem> {
    node.pairs()?;
    shape.unknown_keys(node).into_iter().next().map_or(Ok(()), Err)
}

fn structured(node: &Node) -> Result<Selector, Problem> {
    only_keys(node, &SELECTOR)?;
    // A slip of the indentation would otherwise choose every target.
    if let Some(part) = node.pairs()?.iter().find(|pair| pair.value.is_null()) {
        return Err(part.location.error(format!("`{}` has no value", part.key)));
    }
    let equal = node.get("matchLabels").map(labels).transpose()?.unwrap_or_default();
    let equal = equal
        .into_iter()
        .map(|(key, value)| Ok(Requirement { key, condition: Condition::In([value].into()) }));
    let expressions = node.get("matchExpressions").map_or(Ok(&[][..]), Node::items)?;
    let all: Vec<_> = equal.chain(expressions.iter().map(expression)).collect::<Result<_, _>>()?;
    Ok(if all.is_empty() { Selector::All } else { Selector::Matching(all) })
}

fn expression(node: &Node) -> Result<Requirement, Problem> {
    only_keys(node, &EXPRESSION)?;
    let required = |key: &str| {
        node.get(key).ok_or_else(|| node.error(format!("this expression has no `{key}`")))
    };
    let (key, operator) = (required("key")?.text()?.to_owned(), required("operator")?);
    let values = node.get("values").map_or(Ok(&[][..]), Node::items)?.iter();
    let values: BTreeSet<_> =
        values.map(|value| value.text().map(str::to_owned)).collect::<Result<_, _>>()?;
    let name = operator.choice(&TESTS).and(operator.text())?;
    let condition = match (name, values.is_empty()) {
        ("In", false) => Condition::In(values),
        ("NotIn", false) => Condition::NotIn(values),
        ("Exists", true) => Condition::Exists,
        ("DoesNotExist", true) => Condition::DoesNotExist,
        (_, true) => return Err(operator.error(format!("`{name}` needs `values`"))),
        (_, false) => return Err(operator.error(format!("`{name}` takes no `values`"))),
    };
    Ok(Requirement { key, condition })
}

/// Fails with the first term that cannot be read.
fn from_text(text: &str) -> Result<Vec<Requirement>, &str> {
    let mut in_set = false;
    let terms = text.split(move |c: char| {
        in_set = (in_set || c == '(') && c != ')';
        c == ',' && !in_set
    });
    terms.map(|text| term(text.trim()).ok_or(text)).collect()
}

fn term(text: &str) -> Option<Requirement> {
    let (key, condition) = if let Some((start, set)) = text.split_once('(') {
        let values = set.strip_suffix(')').filter(|set| !set.trim().is_empty())?;
        let values = values.split(',').map(word).collect::<Option<_>>()?;
        match start.trim_end().rsplit_once(char::is_whitespace)? {
            (key, "in") => (key, Condition::In(values)),
            (key, "notin") => (key, Condition::NotIn(values)),
            _ => return None,
        }
    } else if let Some((key, value)) = text.split_once("!=") {
        (key, Condition::NotIn([word(value)?].into()))
    } else if let Some((key, value)) = text.split_once("==").or_else(|| text.split_once('=')) {
        (key, Condition::In([word(value)?].into()))
    } else if let Some(key) = text.strip_prefix('!') {
        (key, Condition::DoesNotExist)
    } else {
        (text, Condition::Exists)
    };
    Some(Requirement { key: word(key).filter(|key| !key.is_empty())?, condition })
}

/// A key or a value. A value may be empty, as in Kubernetes.
fn word(text: &str) -> Option<String> {
    let is_foreign = |c: char| " =!()<>,'\"&|*${}".contains(c) || is_invisible(c);
    Some(text.trim()).filter(|word| !word.contains(is_foreign)).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::rules::Labels;
    use crate::testing::seeded;

    fn read(yaml: &str) -> Result<Selector, Problem> {
        let document = crate::yaml::parse("a.yaml", format!("targets: {yaml}").as_bytes()).unwrap();
        selector(document.get("targets").unwrap())
    }

    #[test]
    fn each_form_chooses_as_kubernetes_does() {
        let targets = [("a", Some("prod")), ("b", Some("dev")), ("env", None)];
        for (yaml, expected) in [
            ("env", "env"),
            ("env=prod", "a"),
            ("env == prod", "a"),
            ("env!=prod", "b env"),
            ("env in (prod, dev)", "a b"),
            ("env notin(dev)", "a env"),
            ("env, env!=prod", "b"),
            ("'!env'", "env"),
            ("{}", "a b env"),
            ("{ matchLabels: {} }", "a b env"),
            ("{ matchLabels: { env: dev } }", "b"),
            ("{ matchLabels: prod }", ""),
            ("{ matchExpressions: [{ key: env, operator: Exists }] }", "a b"),
        ] {
            let selector = read(yaml).unwrap();
            let chosen = targets.iter().filter(|(name, env)| {
                selector
                    .selects(name, &env.map(|it| ("env".into(), it.into())).into_iter().collect())
            });
            assert_eq!(Vec::from_iter(chosen.map(|it| it.0)).join(" "), expected, "{yaml}");
        }
    }

    #[test]
    fn what_is_no_selector_is_refused() {
        for (yaml, cause) in [
            ("a=b,", "`` is not a term"),
            ("a=b c=d", "`a=b c=d` is not a term"),
            ("a in ()", "not a term"),
            ("a in (b", "not a term"),
            ("a on (b)", "not a term"),
            ("=b", "not a term"),
            ("[a=b]", "in a list of names"),
            ("{ matchLabels: ~ }", "has no value"),
            ("{ matchLabels: { a: b }, c: d }", "unknown key `c`"),
            ("{ matchExpressions: [{ key: a }] }", "no `operator`"),
            ("{ matchExpressions: [{ key: a, operator: in }] }", "Did you mean `In`?"),
            ("{ matchExpressions: [{ key: a, operator: NotIn }] }", "needs `values`"),
            ("{ matchExpressions: [{ key: a, operator: Exists, values: b }] }", "takes no"),
        ] {
            let problem = read(yaml).unwrap_err().to_string();
            assert!(problem.contains(cause), "{yaml}: {problem}");
        }
    }

    #[test]
    fn stored_selectors_are_still_read() {
        for (stored, yaml) in [
            (json!("all"), "all"),
            (json!({"names": ["a"]}), "a"),
            (json!({"labels": {"a": "b"}}), "{ a: b }"),
        ] {
            assert_eq!(serde_json::from_value::<Selector>(stored).unwrap(), read(yaml).unwrap());
        }
    }

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn both_forms_mean_the_same(
            terms in prop::collection::vec(("[abc]", 0..4_u8, prop::collection::vec("[xyz]", 1..3)), 1..4),
            labels in prop::collection::btree_map("[abc]", "[xyz]", 0..4),
        ) {
            let labels: Labels = labels;
            // It makes a text of bare keys a selector, and is true of all.
            let mut text = vec!["!q".to_owned()];
            let mut expressions = vec![json!({"key": "q", "operator": "DoesNotExist"})];
            let mut expected = true;
            for (key, kind, values) in &terms {
                let (set, has) = (values.join(" , "), labels.contains_key(key));
                let among = has && values.contains(&labels[key]);
                let (term, operator, holds) = match kind {
                    0 => (format!("{key} in ({set})"), "In", among),
                    1 => (format!("{key} notin ({set})"), "NotIn", !among),
                    2 => (key.clone(), "Exists", has),
                    _ => (format!("!{key}"), "DoesNotExist", !has),
                };
                let values = if *kind < 2 { values.clone() } else { Vec::new() };
                text.push(term);
                expressions.push(json!({"key": key, "operator": operator, "values": values}));
                expected &= holds;
            }
            let selector = read(&json!(text.join(",")).to_string()).unwrap();
            let structured = read(&json!({"matchExpressions": expressions}).to_string()).unwrap();
            prop_assert_eq!(selector.selects("t", &labels), expected);
            prop_assert_eq!(&selector, &structured);
            let stored = serde_json::to_string(&selector).unwrap();
            prop_assert_eq!(serde_json::from_str::<Selector>(&stored).unwrap(), selector);
        }

        #[test]
        fn any_text_is_read_or_has_a_term_to_blame(text in "([aé =!(),]|in|notin){0,12}") {
            match from_text(&text) {
                Ok(all) => prop_assert!(all.iter().all(|it| !it.key.is_empty() && !it.key.contains(' '))),
                Err(term) => prop_assert!(text.contains(term)),
            }
        }
    }
}
