//! Takes every known secret out of a report, whatever the tool made of it.

use stackhook_aws::Masker;
use stackhook_domain::drift::{Change, Drift};
use stackhook_domain::plan::{Plan, Value};
use stackhook_order::{Applied, Ending, Report};

use crate::log::plain;

/// A cause is stored in a record and shown in a comment. The log has the rest.
const LONGEST_CAUSE: usize = 8 * 1024;

pub(crate) fn mask(report: &mut Report, masker: &Masker) {
    let hiding = Hiding(masker);
    match report {
        Report::Note(note) => hiding.text(note),
        Report::Planned(plan) => hiding.plan(plan),
        Report::Ended { ending: Ending::Applied(applied), .. } => hiding.applied(applied),
        Report::Ended { ending: Ending::Checked(drift), .. } => hiding.drift(drift),
        Report::Ended { ending: Ending::Failed(cause), .. } => {
            *cause = masker.mask(&plain(cause));
            if cause.len() > LONGEST_CAUSE {
                cause.truncate(cause.floor_char_boundary(LONGEST_CAUSE));
                cause.push('…');
            }
        }
        Report::Ended { ending: Ending::Stopped | Ending::Measured(_), .. } => {}
    }
}

pub(crate) fn mask_document(document: &mut serde_json::Value, masker: &Masker) {
    use serde_json::Value::{Array, Bool, Null, Number, Object, String};
    match document {
        String(text) => *text = masker.mask(text),
        Number(number) if Hiding(masker).gives_away(&number.to_string()) => {
            *document = Masker::MASK.into();
        }
        Array(items) => items.iter_mut().for_each(|item| mask_document(item, masker)),
        Object(members) => {
            members.retain(|name, _| !masker.surely_finds(name));
            members.values_mut().for_each(|member| mask_document(member, masker));
        }
        Null | Bool(_) | Number(_) => {}
    }
}

struct Hiding<'a>(&'a Masker);

impl Hiding<'_> {
    fn text(&self, text: &mut String) {
        *text = self.0.mask(text);
    }

    /// A short secret may be in a name or an output by chance, and these must stay whole.
    fn gives_away(&self, text: &str) -> bool {
        self.0.surely_finds(text) || (self.0.finds(text) && self.0.mask(text) == Masker::MASK)
    }

    fn name(&self, name: &mut String) {
        if self.gives_away(name) {
            self.text(name);
        }
    }

    fn value(&self, value: &mut Value) {
        if matches!(value, Value::Text(text) if self.0.finds(text)) {
            *value = Value::Hidden;
        }
    }

    fn plan(&self, plan: &mut Plan) {
        plan.warnings.iter_mut().for_each(|warning| self.text(warning));
        plan.actions.iter_mut().for_each(|action| self.name(&mut action.name));
        let of_actions = plan.actions.iter_mut().flat_map(|action| &mut action.differences);
        for difference in of_actions.chain(&mut plan.settings).chain(&mut plan.outputs) {
            self.name(&mut difference.path);
            self.value(&mut difference.before);
            self.value(&mut difference.after);
        }
    }

    fn drift(&self, drift: &mut Drift) {
        drift.unchecked.iter_mut().for_each(|name| self.name(name));
        for resource in &mut drift.resources {
            self.name(&mut resource.name);
            let Change::Modified(properties) = &mut resource.change else { continue };
            for property in properties {
                self.name(&mut property.path);
                self.value(&mut property.expected);
                self.value(&mut property.actual);
            }
        }
    }

    fn applied(&self, applied: &mut Applied) {
        for (name, _) in applied.outputs.extract_if(.., |_, value| self.gives_away(value)) {
            applied.warnings.push(format!(
                "The output `{name}` holds a secret, so it is not stored and no stack can use it."
            ));
        }
        applied.warnings.iter_mut().for_each(|warning| self.text(warning));
    }
}

#[cfg(test)]
mod tests {
    use stackhook_domain::plan::Difference;

    use super::*;

    fn masked(mut report: Report) -> Report {
        let mut masker = Masker::default();
        ["open-sesame", "42"].into_iter().for_each(|secret| masker.add(secret));
        mask(&mut report, &masker);
        report
    }

    #[test]
    fn a_value_with_a_secret_in_it_is_hidden() {
        let plan = |after| {
            let before = Value::Text("none".to_owned());
            let url = Difference { path: "url".to_owned(), before, after, replaces: false };
            Report::Planned(Plan { outputs: vec![url], ..Plan::default() })
        };
        assert_eq!(masked(plan(Value::Text("db://open-sesame@x".to_owned()))), plan(Value::Hidden));
    }

    #[test]
    fn an_output_goes_only_if_it_gives_a_secret_away() {
        let outputs = [("id", "vpc-1428"), ("pin", "42"), ("url", "db://open-sesame@x")];
        let outputs = outputs.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        let ending = Ending::Applied(Applied { outputs, ..Applied::default() });
        let report = masked(Report::Ended { ending, may_hold_lock: false });
        let Report::Ended { ending: Ending::Applied(applied), .. } = report else { unreachable!() };
        assert_eq!(applied.outputs, [("id".to_owned(), "vpc-1428".to_owned())].into());
        assert_eq!(applied.warnings.len(), 2);
    }
}
