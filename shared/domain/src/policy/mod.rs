//! Policies on plans: which of them bind an instance, and what their findings come to.

mod document;
mod input;

use std::collections::{BTreeMap, BTreeSet};

pub use document::{document, typed};
pub use input::Case;
use serde::{Deserialize, Serialize};

pub use crate::config::policies::POLICY_STACK;
use crate::digest::Hasher;
use crate::ids::{Identity, InstanceId};
use crate::pattern::Pattern;
use crate::report::Stage;
use crate::report::text::cut;
use crate::rules::{Labels, People, Selector};
use crate::workspace::Workspace;

const MESSAGES_KEPT: usize = 20;
const MESSAGE_LENGTH: usize = 500;

/// Rego files, by path.
pub type Modules = BTreeMap<String, String>;

/// What a policy's rules say of one input.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Findings {
    /// From `deny` and `violation`.
    pub denials: Vec<String>,
    /// From `warn`.
    pub warnings: Vec<String>,
}

/// Runs Rego.
pub trait Evaluator: Send + Sync {
    /// What `modules` find in `input`, or why they could not be run to their end.
    fn evaluate(&self, modules: &Modules, input: &serde_json::Value) -> Result<Findings, String>;
}

/// What becomes of a violation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// It is reported.
    Inform,
    /// It blocks an apply, or is repaired on a cluster.
    Enforce,
}

/// An entry under `policies` that has `rego`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    /// What becomes of a violation.
    pub mode: Mode,
    /// The stacks that it binds; all if empty.
    pub stacks: Vec<Pattern>,
    /// The targets that it binds.
    pub targets: Selector,
    /// Who may waive it. Without them, nobody may.
    pub owners: Option<People>,
    /// Its rules and their tests.
    pub modules: Modules,
}

impl Policy {
    fn selects(&self, stack: &str, target: &str, labels: &Labels) -> bool {
        self.targets.selects(target, labels)
            && (self.stacks.is_empty() || self.stacks.iter().any(|it| it.matches_stack(stack)))
    }

    /// Judges one plan. `blocks` is false where the plan changes nothing.
    pub fn rule(
        &self,
        name: &str,
        evaluator: &dyn Evaluator,
        input: &serde_json::Value,
        blocks: bool,
    ) -> Ruling {
        let mut modules = self.modules.clone();
        modules.retain(|path, _| !path.ends_with("_test.rego"));
        self.ruling(name, evaluator.evaluate(&modules, input), blocks)
    }

    /// What `findings` come to. A policy that could not be run counts as violated.
    pub fn ruling(&self, name: &str, findings: Result<Findings, String>, blocks: bool) -> Ruling {
        let Findings { denials, warnings } = findings.unwrap_or_else(|cause| Findings {
            denials: vec![format!("It could not be evaluated: {cause}")],
            warnings: Vec::new(),
        });
        let standing = match self.mode {
            _ if denials.is_empty() => Standing::Compliant,
            Mode::Enforce if blocks => Standing::Denied,
            Mode::Enforce | Mode::Inform => Standing::Violated,
        };
        Ruling {
            policy: name.to_owned(),
            standing,
            denials: sealed(&denials),
            warnings: bounded(&warnings),
        }
    }
}

/// A waiver goes by these words, so where they leave something out, one more line stands for it.
fn sealed(denials: &[String]) -> Vec<String> {
    let mut kept = bounded(denials);
    if kept != denials {
        let all = denials.iter().fold(Hasher::new("denials"), |all, denial| all.field(denial));
        kept.push(format!("Not all is shown. The digest of all its denials is {}", all.finish()));
    }
    kept
}

fn bounded(messages: &[String]) -> Vec<String> {
    let more = messages.len().checked_sub(MESSAGES_KEPT).filter(|more| *more > 0);
    let kept = messages.iter().take(MESSAGES_KEPT).map(|message| cut(message, MESSAGE_LENGTH));
    kept.chain(more.map(|more| format!("and {more} more"))).collect()
}

/// How a plan stands with one policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// No rule denies it.
    Compliant,
    /// A rule does, and an owner has let it pass.
    Waived,
    /// A rule does, and that is only reported.
    Violated,
    /// A rule does, and it may not be applied.
    Denied,
}

/// One policy's word on one plan.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ruling {
    /// The policy's name.
    pub policy: String,
    /// What it comes to.
    pub standing: Standing,
    /// The violations.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub denials: Vec<String>,
    /// What never blocks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

impl Ruling {
    /// The ruling as an instance's record keeps it.
    #[must_use]
    pub fn brief(&self) -> Self {
        let denials = self.denials.iter().take(3).cloned().collect();
        Self { policy: self.policy.clone(), standing: self.standing, denials, warnings: Vec::new() }
    }

    /// What a reader is told beside the plan. A `stage` that has failed tells of a denial itself.
    pub fn notes(&self, stage: &Stage) -> impl Iterator<Item = String> + use<'_> {
        let name = &self.policy;
        let how = match self.standing {
            Standing::Waived => Some("is waived"),
            Standing::Violated => Some("is violated"),
            Standing::Denied if !matches!(stage, Stage::Failed(_)) => Some("denies it"),
            Standing::Compliant | Standing::Denied => None,
        };
        let denials = self
            .denials
            .iter()
            .filter_map(move |it| Some(format!("The policy {name} {}: {it}", how?)));
        denials.chain(self.warnings.iter().map(move |it| format!("The policy {name} warns: {it}")))
    }
}

/// The worst of `rulings`, unless all are compliant.
pub fn breach(rulings: &[Ruling]) -> Option<Standing> {
    rulings.iter().map(|ruling| ruling.standing).max().filter(|it| *it != Standing::Compliant)
}

/// Why a plan with these rulings may not be applied, if it may not.
pub fn refusal(rulings: &[Ruling]) -> Option<String> {
    let denied = rulings.iter().filter(|ruling| ruling.standing == Standing::Denied);
    let text: String = denied
        .flat_map(|it| {
            it.denials.iter().map(|cause| format!("The policy {} denies it: {cause}\n", it.policy))
        })
        .collect();
    (!text.is_empty()).then(|| text + "Change it, or have an owner of the policy waive it.")
}

/// The default branch's policies, with what it takes to tell whom they bind.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Book {
    /// The policies, by name.
    pub policies: BTreeMap<String, Policy>,
    targets: BTreeMap<String, Place>,
    /// The stacks' names, where a policy chooses by them.
    names: BTreeMap<Identity, InstanceId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Place {
    account: String,
    region: String,
    labels: Labels,
}

impl Book {
    /// The policies of a commit; `None` if it has none.
    pub fn of(workspace: &Workspace) -> Option<Self> {
        let policies = Some(&workspace.policies).filter(|policies| !policies.is_empty())?.clone();
        let targets = workspace.targets.iter().map(|(name, target)| {
            let (account, region) = (target.account.clone(), target.region.clone());
            (name.clone(), Place { account, region, labels: target.labels.clone() })
        });
        let patterns: Vec<_> = policies.values().flat_map(|policy| &policy.stacks).collect();
        let named = workspace.instances().iter();
        let named =
            named.filter(|it| patterns.iter().any(|pattern| pattern.matches_stack(it.id.stack())));
        let names = named.map(|it| (it.identity.clone(), it.id.clone())).collect();
        Some(Self { policies, targets: targets.collect(), names })
    }

    /// The labels that the default branch gives to `target`.
    pub fn labels(&self, target: &str) -> Option<&Labels> {
        self.targets.get(target).map(|place| &place.labels)
    }

    /// The policies that bind an instance, whose own commit gives its target `labels`.
    ///
    /// A new name or new labels, for the stack or for its target, do not free it from any.
    pub fn binding(&self, id: &InstanceId, identity: &Identity, labels: &Labels) -> BTreeSet<&str> {
        let is_at = |place: &Place| {
            (&*place.account, &*place.region) == (identity.account(), identity.region())
        };
        let known = self.targets.get(id.target()).is_some_and(is_at);
        let targets = self
            .targets
            .iter()
            .filter(|(name, place)| *name == id.target() || (!known && is_at(place)));
        let mut targets: Vec<_> =
            targets.map(|(name, place)| (name.as_str(), &place.labels)).collect();
        targets.push((id.target(), labels));
        let stacks = [id].into_iter().chain(self.names.get(identity)).map(InstanceId::stack);
        let binds = |policy: &Policy| {
            stacks.clone().any(|stack| {
                targets.iter().any(|(name, labels)| policy.selects(stack, name, labels))
            })
        };
        self.policies
            .iter()
            .filter(|(_, policy)| binds(policy))
            .map(|(name, _)| name.as_str())
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Plan;
    use crate::risk::Shown;

    fn denied(denials: Vec<String>) -> Plan {
        let policy = Policy {
            mode: Mode::Enforce,
            stacks: Vec::new(),
            targets: Selector::All,
            owners: None,
            modules: Modules::new(),
        };
        let findings = Findings { denials, warnings: Vec::new() };
        Plan { rulings: vec![policy.ruling("p", Ok(findings), true)], ..Plan::default() }
    }

    #[test]
    fn a_waiver_passes_no_other_denial_in_the_place_of_one_that_was_not_shown() {
        for (count, padding) in [(MESSAGES_KEPT, 0), (0, MESSAGE_LENGTH)] {
            let plan = |last: &str| {
                let first = (0..count).map(|number| number.to_string());
                denied(first.chain([format!("{}{last}", "x".repeat(padding))]).collect())
            };
            let waiver = Shown::waiving(&plan("old"), "p");
            for (last, standing) in [("old", Standing::Waived), ("new", Standing::Denied)] {
                let mut plan = plan(last);
                waiver.excuse(&mut plan);
                assert_eq!(breach(&plan.rulings), Some(standing), "{count} {last}");
            }
        }
    }
}
