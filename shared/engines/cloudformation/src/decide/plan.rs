//! Puts a plan together from all that was observed.

use std::collections::{BTreeMap, BTreeSet};

use stackhook_aws::{Area, Masker};
use stackhook_domain::digest::Digest;
use stackhook_domain::ids::Identity;
use stackhook_domain::plan::{Action, Difference, Effect, Plan, Value, Verb};

use super::actions::{self, Actions, Level};
use super::change_set::Changes;
use super::forecast::{self, Movers};
use super::memo::Memo;
use super::outputs::{self, SecretOutputs, Threat};
use super::schemas::Schemas;
use super::secrecy::{Secrecy, scrub};
use super::settings::{self, PARAMETERS};
use super::side::{Mention, Side, mentions};
use super::stack::{Parameter, Stack, Standing};
use super::wanted::Wanted;
use crate::model::{Package, Spec, Template};

/// A policy cannot be taken off a stack, only replaced by one that allows everything.
const OPEN_POLICY: &str =
    r#"{"Statement":[{"Effect":"Allow","Action":"Update:*","Principal":"*","Resource":"*"}]}"#;

/// The stack policy to have: the config's, or an open one in place of stackhook's earlier one.
pub(crate) fn wanted_policy<'a>(spec: &'a Spec, memo: Option<&Memo>) -> Option<&'a str> {
    let had_one = memo.is_some_and(|memo| memo.policy.is_some());
    spec.stack_policy.as_deref().or(had_one.then_some(OPEN_POLICY))
}

/// Whether the last apply set `policy`, so that it need not be read.
pub(crate) fn is_policy_set(policy: &str, memo: Option<&Memo>) -> bool {
    memo.is_some_and(|memo| memo.policy == Some(Digest::of(policy)))
}

/// What is there before the apply.
pub(crate) enum Ground {
    Vacant,
    /// A stack that has to be deleted first, and what goes with it.
    Wreck {
        stack: Stack,
        remains: Vec<Action>,
    },
    /// A stack that is updated. `policy` is its stack policy, or the wanted one if it was not read.
    Live {
        stack: Stack,
        template: Option<Template>,
        policy: Option<String>,
    },
}

/// How much CloudFormation could tell.
pub(crate) enum Evidence {
    Changes {
        changes: Changes,
        parameters: BTreeMap<String, Parameter>,
    },
    /// It found nothing to change.
    NoChanges,
    /// It could not be asked, for this reason.
    SourcesOnly(String),
}

/// All that a plan is made from.
pub(crate) struct Facts<'a> {
    pub(crate) identity: &'a Identity,
    pub(crate) spec: &'a Spec,
    pub(crate) package: &'a Package,
    pub(crate) wanted: &'a Wanted,
    pub(crate) memo: Option<&'a Memo>,
    pub(crate) masker: &'a Masker,
    /// The name under which the change set was made.
    pub(crate) planned_as: &'a str,
    pub(crate) ground: Ground,
    pub(crate) evidence: Evidence,
}

/// A plan, and what carrying it out takes.
pub(crate) struct Drawn {
    pub(crate) plan: Plan,
    pub(crate) threats: Vec<Threat>,
    /// The types of the resources that may be replaced by a guess, which a schema could settle.
    pub(crate) guessed: BTreeSet<String>,
    pub(crate) secret_outputs: SecretOutputs,
    pub(crate) sets_policy: bool,
}

impl Facts<'_> {
    pub(crate) fn draw(&self, schemas: &Schemas) -> Drawn {
        let (live, live_policy) = match &self.ground {
            Ground::Live { stack, policy, .. } => (Some(stack), policy.as_deref()),
            Ground::Vacant | Ground::Wreck { .. } => (None, None),
        };
        let level = self.root();
        let mut warnings = self.warnings();
        let mut settings = self.settings(&level, live, &mut warnings);
        let changed = settings.iter().filter_map(|setting| setting.path.strip_prefix(PARAMETERS));
        let changed: BTreeSet<_> = changed.map(str::to_owned).collect();

        let mut actions = Actions::new();
        if let Evidence::Changes { changes, .. } = &self.evidence {
            actions::gather(changes, &level, &mut actions);
        }
        let told = actions.clone();
        if let Evidence::SourcesOnly(_) = self.evidence {
            forecast::compare(&level, schemas, &mut actions);
            forecast::spread(&level, &changed, schemas, &mut actions);
        } else if !self.wanted.is_certain() {
            forecast::spread(&level, &self.wanted.uncertain(), schemas, &mut actions);
        }
        let guessed = (actions.values())
            .filter(|action| action.verb != Verb::Create && told.get(&action.name) != Some(action))
            .map(|action| action.resource_type.clone())
            .collect();

        let is_still = matches!(self.evidence, Evidence::NoChanges) && self.wanted.is_certain();
        let movers = Movers { parameters: &changed, prefix: "", actions: &actions };
        let (outputs, threats) =
            if is_still { Default::default() } else { outputs::compare(&level, live, &movers) };

        let policy = wanted_policy(self.spec, self.memo)
            .filter(|_| live.is_some() || self.spec.stack_policy.is_some())
            .and_then(|wanted| settings::policy(wanted, live_policy));
        let sets_policy = policy.is_some();
        settings.extend(policy);
        settings.extend(settings::protection(self.spec.termination_protection, live));

        let effect = match &self.ground {
            Ground::Vacant => Effect::Create,
            Ground::Wreck { remains, .. } => {
                add_remains(remains, &mut actions);
                Effect::Recreate
            }
            Ground::Live { .. } if is_still && settings.is_empty() => Effect::Nothing,
            Ground::Live { .. } => Effect::Update,
        };
        let actions = actions.into_values().collect();
        let mut plan = Plan { effect, actions, settings, outputs, warnings, ..Plan::default() };
        self.make_presentable(&mut plan);
        let mut secret_outputs = SecretOutputs::of(&self.package.template, &level.secrecy);
        let kept = level.secrecy.parameters().intersection(&self.spec.keep_parameters);
        secret_outputs.add_unknown(&self.package.template, &kept.cloned().collect());
        if let (Some(stack), None, Effect::Nothing) = (live, self.memo, effect) {
            (plan.adopted_outputs, _) = secret_outputs.sift(stack, Some(self.masker));
        }
        Drawn { plan, threats, guessed, secret_outputs, sets_policy }
    }

    fn root(&self) -> Level<'_> {
        let (live, earlier) = match &self.ground {
            Ground::Live { stack, template, .. } => (Some(stack), template.as_ref()),
            Ground::Vacant | Ground::Wreck { .. } => (None, None),
        };
        let template = &self.package.template;
        let no_echo = live.into_iter().flat_map(Stack::no_echo).cloned();
        Level {
            prefix: String::new(),
            before: earlier.zip(live).map(|(one, stack)| Side::live(one, self.identity, stack)),
            after: Some(Side::wanted(template, self.identity, self.wanted, live)),
            secrecy: Secrecy::new(earlier.into_iter().chain([template]), no_echo),
            templates: &self.package.nested,
        }
    }

    /// The settings that the change set alters.
    fn settings(
        &self,
        level: &Level<'_>,
        live: Option<&Stack>,
        warnings: &mut Vec<String>,
    ) -> Vec<Difference> {
        let proposed = match &self.evidence {
            Evidence::Changes { parameters, .. } => parameters,
            Evidence::NoChanges | Evidence::SourcesOnly(_) => &BTreeMap::new(),
        };
        let mut settings =
            settings::parameters(self.wanted, live, proposed, &level.secrecy, self.memo);
        let unseen = settings.iter().filter(|one| one.before == Value::Hidden);
        if self.memo.is_none() && unseen.clone().next().is_some() {
            warnings.push(format!(
                "CloudFormation does not show the present value of {}, so an apply may overwrite \
                 it unseen. To keep it, name it in `keep_parameters`.",
                paths(unseen)
            ));
        }
        settings.extend(settings::options(self.wanted, live));
        if let Evidence::NoChanges = self.evidence {
            let is_visible =
                |one: &mut Difference| !matches!(one.after, Value::Hidden | Value::Unknown);
            let ignored: Vec<_> = settings.extract_if(.., is_visible).collect();
            if !ignored.is_empty() {
                warnings.push(format!(
                    "CloudFormation finds nothing to update, and takes the new {} only together \
                     with a change to a resource.",
                    paths(ignored.iter())
                ));
            }
        }
        settings
    }

    fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        match &self.ground {
            Ground::Vacant if self.memo.is_some() => warnings.push(
                "The stack was deleted after its last apply. It is created again, with new resources."
                    .to_owned(),
            ),
            Ground::Vacant => {}
            Ground::Wreck { stack, .. } => {
                let what = if stack.status.is("DELETE_FAILED") { "deletion" } else { "first create" };
                warnings.push(format!(
                    "The stack's {what} failed ({}), so it cannot be updated. It is deleted and \
                     created again.",
                    stack.status
                ));
            }
            Ground::Live { stack, .. } => {
                if stack.status.standing() == Standing::Halfway {
                    warnings.push(format!(
                        "The stack is {}, with rollback turned off. The update goes on from there, \
                         and is not rolled back if it fails.",
                        stack.status
                    ));
                }
                if let Some(role) = stack.options.role.as_ref().filter(|_| self.wanted.role.is_none())
                {
                    warnings.push(format!(
                        "The stack keeps its service role {role}: CloudFormation cannot take one \
                         off. Name it in `service_role`."
                    ));
                }
            }
        }
        if matches!(&self.evidence, Evidence::Changes { changes, .. } if changes.sealed) {
            warnings.push(
                "CloudFormation failed to plan a nested stack, so none is opened up. Each one may \
                 replace or delete what it holds, or fail in the apply."
                    .to_owned(),
            );
        }
        let asks_its_name =
            |condition| mentions(condition).contains(&Mention::Name("AWS::StackName"));
        if self.planned_as != self.identity.name()
            && matches!(self.evidence, Evidence::Changes { .. })
            && self.package.template.conditions.values().any(asks_its_name)
        {
            warnings.push(
        "A condition uses `AWS::StackName`, and a new stack is planned under a scratch name. The \
         apply may create other resources than these."
            .to_owned(),
    );
        }
        if let Evidence::SourcesOnly(why) = &self.evidence {
            warnings.push(format!(
                "Planned from the sources alone, without a change set: {why} The apply plans again."
            ));
        }
        warnings
    }

    /// Shows what an apply would have in place of what only the plan used, and masks secrets.
    fn make_presentable(&self, plan: &mut Plan) {
        let present = |text: &str| {
            (text.replace(self.planned_as, self.identity.name()))
                .replace(Area::Plan.prefix(), Area::Apply.prefix())
        };
        let of_resources = plan.actions.iter_mut().flat_map(|action| &mut action.differences);
        for difference in of_resources.chain(&mut plan.settings).chain(&mut plan.outputs) {
            for value in [&mut difference.before, &mut difference.after] {
                if let Value::Text(text) = value {
                    *text = present(text);
                }
                scrub(value, self.masker);
            }
        }
        for warning in &mut plan.warnings {
            *warning = self.masker.mask(&present(warning));
        }
    }
}

/// What is left of a wreck goes; if it is also created, that is a replacement.
fn add_remains(remains: &[Action], actions: &mut Actions) {
    for gone in remains {
        let created = actions.remove(&gone.name).filter(|action| action.verb == Verb::Create);
        let action = match created {
            Some(created) => Action { verb: Verb::Replace, data: gone.data, ..created },
            None => gone.clone(),
        };
        actions.insert(gone.name.clone(), action);
    }
}

fn paths<'a>(differences: impl Iterator<Item = &'a Difference>) -> String {
    differences.map(|one| format!("`{}`", one.path)).collect::<Vec<_>>().join(", ")
}
