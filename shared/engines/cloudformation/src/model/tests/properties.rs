use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use stackhook_domain::yaml::{self, Node};

use super::*;
use crate::model::document::Document;
use crate::model::package::rewrite::rewrite;

/// Everything that a reader of `node` can tell, the types of its scalars included.
pub(super) fn meaning(node: &Node) -> Value {
    let value = match &node.value {
        yaml::Value::Null => Value::Null,
        yaml::Value::Scalar { text, plain } => {
            let is_word = |word| text.eq_ignore_ascii_case(word);
            let may_be_typed = text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c))
                && text.chars().all(|c| c.is_ascii_alphanumeric() || "+-._:".contains(c))
                || ["true", "false", "yes", "no", "on", "off"].into_iter().any(is_word);
            json!([&**text, *plain && may_be_typed])
        }
        yaml::Value::List(items) => items.iter().map(meaning).collect(),
        yaml::Value::Map(pairs) => {
            json!({"map": Vec::from_iter(pairs.iter().map(|it| json!([&*it.key, meaning(&it.value)])))})
        }
    };
    json!([node.tag.as_deref(), value])
}

/// Text that is awkward for YAML, shells and the formats' own syntax.
fn awkward() -> &'static str {
    "([a-z0-9 :#=,'\"\\\\\n\t!&*{}\\[\\]é😀\u{85}\u{7f}\u{2028}-]|no|1\\.10|null){0,8}"
}

fn flow_yaml() -> impl Strategy<Value = String> {
    let quoted = awkward().prop_map(|text| json!(text).to_string().replace('\u{7f}', "\\x7f"));
    let plain = "-?[0-9]{1,4}(\\.[0-9]{1,2}|:30|e3)?|yes|No|~|2024-01-01|a b|_x|\\$x|!GetAZs ''";
    prop_oneof![quoted.clone(), plain].prop_recursive(4, 24, 4, move |inner| {
        let members = prop::collection::btree_map(quoted.clone(), inner.clone(), 0..4);
        prop_oneof![
            ("(!Join )?", prop::collection::vec(inner, 0..4))
                .prop_map(|(tag, items)| format!("{tag}[{}]", items.join(", "))),
            members.prop_map(|members| {
                let members: Vec<_> = members.iter().map(|(k, v)| format!("{k}: {v}")).collect();
                format!("{{{}}}", members.join(", "))
            }),
        ]
    })
}

proptest! {
    #![proptest_config(Config {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn rewriting_changes_no_meaning(metadata in flow_yaml()) {
        let text = format!("{QUEUE}Metadata: {metadata}");
        let document = Document::read("t", text.as_bytes()).unwrap();
        prop_assert!(!document.has_aliases);
        let again = yaml::parse("t", rewrite(&document, []).as_bytes()).unwrap();
        prop_assert_eq!(meaning(&again), meaning(&document.root));
    }

    #[test]
    fn a_value_is_the_same_in_every_json_format(value in awkward()) {
        for file in [
            json!([{"ParameterKey": "P", "ParameterValue": value}]),
            json!([format!("P={value}")]),
            json!({"Parameters": {"P": value}}),
            json!({"P": value}),
        ] {
            let repo = Repo::of(&declaring("P: {Type: String}"), "parameter_files: values");
            prop_assert_eq!(repo.with("values", file.to_string()).parameters(), format!("P={value}"));
        }
    }

    #[test]
    fn any_parameter_file_is_read_or_refused_with_a_cause(
        start in "|P=|P: |\\[|\\[default.deploy.parameters\\]\nparameter_overrides = ",
        rest in awkward(),
    ) {
        let repo = Repo::of(&declaring("P: {Type: String}"), "parameter_files: values");
        match repo.with("values", start + &rest).resolve() {
            Ok(workspace) => prop_assert!(workspace.instances()[0].spec["parameters"]["P"].is_string()),
            Err(problems) => prop_assert!(problems[0].is_error()),
        }
    }
}
