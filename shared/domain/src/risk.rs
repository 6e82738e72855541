//! Which actions are risky, and whether people have been shown them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::plan::{Action, Data, Effect, Plan, Verb};
use crate::policy::{Ruling, Standing};
use crate::rules::Confirm;

/// Whether `confirm` wants this action seen before it happens.
fn is_risky(action: &Action, confirm: Confirm) -> bool {
    match confirm {
        Confirm::Never => false,
        Confirm::DataLoss => removes(action.verb) && action.data == Some(Data::Lost),
        Confirm::Destructive => removes(action.verb),
        Confirm::Always => true,
    }
}

/// Whether the old resource goes, or may.
pub fn removes(verb: Verb) -> bool {
    matches!(verb, Verb::MayReplace | Verb::Replace | Verb::Delete)
}

/// What people have seen of an instance's plans.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Shown(BTreeSet<Sight>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Sight {
    /// That the instance changes.
    Change,
    /// That the instance is deleted, with all that is in it.
    Deletion,
    /// That a policy denies this, and one of its owners has let it pass.
    Waiver {
        policy: String,
        denial: String,
    },
    Action {
        name: String,
        resource_type: String,
        verb: Verb,
        loses_data: bool,
    },
}

impl Shown {
    /// What a reader of `plan` has seen.
    pub fn of(plan: &Plan) -> Self {
        let waived = plan.rulings.iter().filter(|ruling| ruling.standing == Standing::Waived);
        let mut shown = Self::actions(plan);
        shown.0.extend(waived.flat_map(waivers));
        shown
    }

    /// A waiver of what `policy` denies in `plan`. It is empty if that is nothing.
    pub fn waiving(plan: &Plan, policy: &str) -> Self {
        let denied = plan.rulings.iter().filter(|ruling| ruling.standing == Standing::Denied);
        Self(denied.filter(|ruling| ruling.policy == policy).flat_map(waivers).collect())
    }

    /// Forgets the waivers, and keeps what was seen.
    pub fn end_waivers(&mut self) {
        self.0.retain(|sight| !matches!(sight, Sight::Waiver { .. }));
    }

    /// Marks as waived exactly those rulings of `plan` whose every denial is.
    pub fn excuse(&self, plan: &mut Plan) {
        for ruling in &mut plan.rulings {
            if matches!(ruling.standing, Standing::Denied | Standing::Waived) {
                let waived = waivers(ruling).all(|waiver| self.0.contains(&waiver));
                ruling.standing = if waived { Standing::Waived } else { Standing::Denied };
            }
        }
    }

    fn actions(plan: &Plan) -> Self {
        match plan.effect {
            Effect::Nothing => Self::default(),
            Effect::Delete => Self::deletion(),
            Effect::Create | Effect::Update | Effect::Recreate => {
                let actions = plan.actions.iter().map(|a| sight(a, a.verb, loses_data(a)));
                Self(actions.chain([Sight::Change]).collect())
            }
        }
    }

    /// That the instance will be deleted.
    pub fn deletion() -> Self {
        Self(BTreeSet::from([Sight::Deletion]))
    }

    /// Whether nothing was seen.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds what was seen elsewhere.
    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// Whether `plan` does nothing risky that is worse than what was shown.
    pub fn permits(&self, plan: &Plan, confirm: Confirm) -> bool {
        match plan.effect {
            _ if confirm == Confirm::Never => true,
            Effect::Nothing => true,
            Effect::Delete => self.0.contains(&Sight::Deletion),
            _ if confirm == Confirm::Always && !self.0.contains(&Sight::Change) => false,
            _ => self.surprises(plan, confirm).next().is_none(),
        }
    }

    /// The risky actions of `plan` that were not shown.
    pub fn surprises<'a>(
        &'a self,
        plan: &'a Plan,
        confirm: Confirm,
    ) -> impl Iterator<Item = &'a Action> {
        plan.actions.iter().filter(move |action| is_risky(action, confirm) && !self.covers(action))
    }

    fn covers(&self, action: &Action) -> bool {
        let at_least_as_bad: &[Verb] = match action.verb {
            Verb::Create => &[Verb::Create],
            Verb::Import => &[Verb::Import],
            Verb::Update => &[Verb::Update, Verb::MayReplace, Verb::Replace],
            Verb::MayReplace | Verb::Replace => &[Verb::MayReplace, Verb::Replace],
            Verb::Delete => &[Verb::Delete],
        };
        at_least_as_bad.iter().any(|&verb| {
            [true, loses_data(action)]
                .iter()
                .any(|&lost| self.0.contains(&sight(action, verb, lost)))
        })
    }
}

fn waivers(ruling: &Ruling) -> impl Iterator<Item = Sight> {
    let waiver =
        |denial: &String| Sight::Waiver { policy: ruling.policy.clone(), denial: denial.clone() };
    ruling.denials.iter().map(waiver)
}

fn loses_data(action: &Action) -> bool {
    action.data == Some(Data::Lost)
}

fn sight(action: &Action, verb: Verb, loses_data: bool) -> Sight {
    let (name, resource_type) = (action.name.clone(), action.resource_type.clone());
    Sight::Action { name, resource_type, verb, loses_data }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(name: &str, verb: Verb, data: Option<Data>) -> Plan {
        let action = Action {
            verb,
            resource_type: "AWS::SQS::Queue".into(),
            name: name.into(),
            data,
            security: false,
            differences: Vec::new(),
        };
        Plan { effect: Effect::Update, actions: vec![action], ..Plan::default() }
    }

    #[test]
    fn the_rule_says_what_needs_showing() {
        let plans = [
            plan("Queue", Verb::Update, None),
            plan("Queue", Verb::Delete, Some(Data::Retained)),
            plan("Queue", Verb::MayReplace, Some(Data::Lost)),
            Plan { effect: Effect::Delete, ..Plan::default() },
            Plan { effect: Effect::Update, ..Plan::default() },
        ];
        let unseen = |confirm| plans.each_ref().map(|p| Shown::default().permits(p, confirm));
        assert_eq!(unseen(Confirm::Never), [true; 5]);
        assert_eq!(unseen(Confirm::DataLoss), [true, true, false, false, true]);
        assert_eq!(unseen(Confirm::Destructive), [true, false, false, false, true]);
        assert_eq!(unseen(Confirm::Always), [false; 5]);
        for plan in &plans {
            assert!(Shown::of(plan).permits(plan, Confirm::Always));
        }
    }

    #[test]
    fn nothing_worse_than_what_was_shown_passes() {
        let loss = plan("Queue", Verb::Replace, Some(Data::Lost));
        let after = |shown: Plan| Shown::of(&shown).permits(&loss, Confirm::DataLoss);
        assert!(after(plan("Queue", Verb::MayReplace, Some(Data::Lost))));
        assert!(!after(plan("Queue", Verb::Replace, Some(Data::Retained))));
        assert!(!after(plan("Queue", Verb::Update, None)));
        assert!(!after(plan("Other", Verb::Replace, Some(Data::Lost))));
        assert!(!after(Plan { effect: Effect::Delete, ..Plan::default() }));
    }
}
