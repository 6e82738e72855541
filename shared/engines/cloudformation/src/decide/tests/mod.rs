//! The decisions, from made-up observations.

mod drift;
mod endings;
mod outputs;
mod plans;
mod secrets;

use std::collections::BTreeMap;

use stackhook_aws::{Masker, Versions};
use stackhook_domain::expr::Expr;
use stackhook_domain::ids::{Identity, InstanceId};
use stackhook_domain::plan::{Difference, Plan, Value};
use stackhook_domain::reference::{Reference, Supplied, Values};

use super::change_set::{Change, Changes, Detail};
use super::memo::Memo;
use super::plan::{Drawn, Evidence, Facts, Ground};
use super::schemas::Schemas;
use super::stack::{Output, Parameter, Stack, Status};
use super::wanted::{Lookup, Wanted};
use crate::model::{Package, Spec, Template};

const SCRATCH: &str = "stackhook-scratch-0123456789ab";

fn template(text: &str) -> Template {
    Template::read("test.yaml", text.as_bytes()).unwrap()
}

/// A stack `app`, and what is wanted of it.
#[derive(Clone)]
struct Case {
    spec: Spec,
    before: String,
    after: String,
    nested: BTreeMap<String, Template>,
    stack: Stack,
    supplied: Values,
    /// The version and the value of the one secret.
    secret: (&'static str, &'static str),
    memo: Option<Memo>,
    schemas: Schemas,
}

impl Case {
    fn new(template: &str) -> Self {
        Self {
            spec: Spec::default(),
            before: template.to_owned(),
            after: template.to_owned(),
            nested: BTreeMap::new(),
            stack: Stack { status: Status::new("UPDATE_COMPLETE"), ..Stack::default() },
            supplied: Values::default(),
            secret: ("1", "correct horse"),
            memo: None,
            schemas: Schemas::default(),
        }
    }

    fn edit(mut self, from: &str, to: &str) -> Self {
        assert!(self.after.contains(from), "{from}");
        self.after = self.after.replace(from, to);
        self
    }

    fn live(mut self, name: &str, value: &str) -> Self {
        let parameter = Parameter { value: value.to_owned(), resolved: None };
        self.stack.parameters.insert(name.to_owned(), parameter);
        self
    }

    fn output(mut self, name: &str, value: &str, export: Option<&str>) -> Self {
        let output = Output { value: value.to_owned(), export: export.map(str::to_owned) };
        self.stack.outputs.insert(name.to_owned(), output);
        self
    }

    fn give(mut self, name: &str, value: impl Into<Expr>) -> Self {
        self.spec.parameters.insert(name.to_owned(), value.into());
        self
    }

    fn upstream(mut self, name: &str, value: Supplied) -> Self {
        let output = Reference::Output { instance: InstanceId::new("up@x"), key: name.to_owned() };
        self.supplied.0.insert(output.clone(), value);
        self.give(name, output)
    }

    fn versions(&self) -> Versions {
        serde_json::from_value(serde_json::json!([[secret(), self.secret.0]])).unwrap()
    }

    fn wanted(&self, live: Option<&Stack>) -> Wanted {
        let lookup = Lookup {
            identity: &identity(),
            supplied: &self.supplied,
            outside: &|reference| reference.is_secret().then(|| self.secret.1.to_owned()),
            versions: &self.versions(),
        };
        Wanted::new(&self.spec, &template(&self.after), live, &lookup)
    }

    /// As if it had been applied as it is.
    fn applied(mut self) -> Self {
        let wanted = self.wanted(Some(&self.stack));
        self.memo = Some(wanted.memo(&self.spec, &template(&self.after), self.versions()));
        self
    }

    fn masker(&self) -> Masker {
        let mut masker = Masker::default();
        masker.add(self.secret.1);
        masker
    }

    fn draw_on(&self, ground: Ground, evidence: Evidence) -> Drawn {
        let package = Package {
            body: self.after.clone(),
            template: template(&self.after),
            nested: self.nested.clone(),
            artifacts: Vec::new(),
            url: None,
            has_code: false,
            openings: Vec::new(),
            inherited: Default::default(),
        };
        let facts = Facts {
            identity: &identity(),
            spec: &self.spec,
            package: &package,
            wanted: &self.wanted(matches!(ground, Ground::Live { .. }).then_some(&self.stack)),
            memo: self.memo.as_ref(),
            masker: &self.masker(),
            planned_as: SCRATCH,
            ground,
            evidence,
        };
        facts.draw(&self.schemas)
    }

    fn draw(&self, evidence: Evidence) -> Drawn {
        let (stack, template) = (self.stack.clone(), Some(template(&self.before)));
        self.draw_on(Ground::Live { stack, template, policy: None }, evidence)
    }

    fn plan(&self, evidence: Evidence) -> String {
        lines(&self.draw(evidence).plan)
    }
}

fn identity() -> Identity {
    Identity::of("111111111111", "eu-west-1", "cloudformation", "app")
}

fn secret() -> Reference {
    Reference::Secret { name: "db".to_owned(), field: None }
}

fn change(action: &str, name: &str, kind: &str) -> Change {
    let (action, replacement) = action.split_once('/').unwrap_or((action, ""));
    Change {
        name: name.to_owned(),
        kind: format!("AWS::{kind}"),
        action: action.to_owned(),
        replacement: replacement.to_owned(),
        ..Change::default()
    }
}

/// A detail about the dotted `path`. It has values if any are given.
fn detail(path: &str, values: &[&str]) -> Detail {
    Detail {
        attribute: "Properties".to_owned(),
        property: path.split('.').next().map(str::to_owned),
        pointer: Some(format!("/Properties/{}", path.replace('.', "/"))),
        before: values.first().map(ToString::to_string),
        after: values.get(1).map(ToString::to_string),
        ..Detail::default()
    }
}

fn with(change: Change, details: &[Detail]) -> Change {
    Change { details: details.to_vec(), ..change }
}

fn evidence(changes: Changes) -> Evidence {
    Evidence::Changes { changes, parameters: BTreeMap::new() }
}

fn listed(changes: &[Change]) -> Evidence {
    evidence(Changes { plain: changes.to_vec(), ..Changes::default() })
}

fn show(value: &Value) -> String {
    if let Value::Text(text) = value { text.clone() } else { format!("({value:?})") }
}

/// A plan, short enough to read in a test.
fn lines(plan: &Plan) -> String {
    let line = |start: &str, one: &Difference| {
        let cause = if one.replaces { " (replaces)" } else { "" };
        format!("{start}{}: {} -> {}{cause}", one.path, show(&one.before), show(&one.after))
    };
    let mut lines = vec![format!("{:?}", plan.effect)];
    for action in &plan.actions {
        let data = action.data.map(|data| format!(" {data:?}")).unwrap_or_default();
        let security = if action.security { " security" } else { "" };
        lines.push(format!("{:?} {}{data}{security}", action.verb, action.name));
        lines.extend(action.differences.iter().map(|one| line("  ", one)));
    }
    lines.extend(plan.settings.iter().map(|one| line("", one)));
    lines.extend(plan.outputs.iter().map(|one| line("Outputs.", one)));
    lines.extend(plan.warnings.iter().map(|warning| format!("! {warning}")));
    lines.join("\n")
}
