//! Checks a stack, and the stacks nested in it, for drift.

use stackhook_aws::{Fault, Masker, Outside};
use stackhook_domain::drift::{Change, Drift, Property};
use stackhook_domain::reference::Reference;
use stackhook_driver::ports::engine::{Outcome, Step};

use super::state::{Draft, Scan, State, Unscanned};
use super::{Work, act, poll, wait_for_others};
use crate::api::{Detection, Stage, is_wrong_status};
use crate::decide::drift::{self, Checked};
use crate::decide::memo::Memo;
use crate::decide::overwritten::Overwritten;
use crate::decide::secrecy::Secrecy;
use crate::decide::stack::{Stack, Standing};
use crate::decide::wanted::{Lookup, Wanted};
use crate::model::Template;

impl Work<'_> {
    pub(super) async fn begin_scan(&self) -> Result<Step, Fault> {
        let stack = self.api.stack(self.name()).await?;
        let mut found = Drift::default();
        let Some(stack) = stack.filter(|stack| stack.status.standing() != Standing::Vacant) else {
            found.resources.push(drift::of_stack(self.name(), Change::Deleted));
            return Ok(Step::Ended(Outcome::Checked(found)));
        };
        match stack.status.standing() {
            Standing::Sound => {}
            Standing::Busy => {
                return Ok(wait_for_others(State::Drafting(Draft::default()), &stack.status));
            }
            _ => {
                found.resources.push(drift::unsound(self.name(), &stack));
                return Ok(Step::Ended(Outcome::Checked(found)));
            }
        }
        self.add_own_drift(&stack, &mut found).await?;
        let secret = stack.no_echo().cloned().collect();
        let root = Unscanned { id: stack.id, prefix: String::new(), secret, detection: None };
        self.scan(Scan { found, pending: vec![root] }).await
    }

    /// What a detection does not see: outside values, options, and updates by someone else.
    async fn add_own_drift(&self, stack: &Stack, found: &mut Drift) -> Result<(), Fault> {
        let (outside, memo) = (self.outside().await?, self.memo.as_ref());
        let (masker, versions) = (outside.masker(), outside.versions());
        let mut properties = memo.map(|memo| memo.outside.changes(&versions)).unwrap_or_default();
        // A value that has changed is reported once, and not again wherever it is used.
        let as_applied = |reference: &Reference| {
            let is_same = |memo: &Memo| memo.outside.of(reference) == versions.of(reference);
            outside.value(reference).filter(|_| memo.is_none_or(is_same)).map(str::to_owned)
        };
        let lookup = Lookup {
            identity: self.job.identity,
            supplied: &self.job.desired.values,
            outside: &as_applied,
            versions: &versions,
        };
        let wanted = |template: &Template| Wanted::new(&self.spec, template, Some(stack), &lookup);

        properties.extend(drift::options(&wanted(&Template::default()), stack, memo, masker));
        let policy = match self.spec.stack_policy {
            Some(_) => self.api.policy(&stack.id).await?,
            None => None,
        };
        properties.extend(drift::switches(&self.spec, stack, policy.as_deref()));
        properties.extend(self.resolved_anew(stack, masker, &mut found.unchecked).await?);
        if !properties.is_empty() {
            drift::add(found, drift::of_stack(self.name(), Change::Modified(properties)));
        }
        if memo.is_some_and(|memo| memo.updated != stack.updated) {
            let applied = self.package().await?.package.template;
            let live = self.api.template(&stack.id, Stage::Original).await?;
            let overwritten = Overwritten {
                identity: self.job.identity,
                wanted: &wanted(&applied),
                applied: &applied,
                live: live.as_ref(),
                stack,
                memo,
                masker,
            };
            overwritten.add_to(found);
        }
        Ok(())
    }

    /// The SSM-typed parameters whose entries have changed since CloudFormation read them.
    async fn resolved_anew(
        &self,
        stack: &Stack,
        masker: &Masker,
        unchecked: &mut Vec<String>,
    ) -> Result<Vec<Property>, Fault> {
        let mut properties = Vec::new();
        for (name, parameter) in stack.parameters.iter().filter(|(_, one)| !one.is_hidden()) {
            let deployed = parameter.resolved.as_ref().filter(|&it| *it != parameter.value);
            let Some(deployed) = deployed else { continue };
            let entry = Reference::Parameter(parameter.value.clone());
            match Outside::look_up(&self.api.0, &[&entry]).await {
                Ok(now) => {
                    properties.extend(drift::resolved(name, deployed, now.value(&entry), masker));
                }
                Err(Fault::Permanent { .. }) => unchecked.push(drift::parameter_path(name)),
                Err(passing) => return Err(passing),
            }
        }
        Ok(properties)
    }

    /// Takes the last pending stack one step further.
    pub(super) async fn scan(&self, mut scan: Scan) -> Result<Step, Fault> {
        let Some(mut stack) = scan.pending.pop() else {
            return Ok(Step::Ended(Outcome::Checked(scan.found)));
        };
        let detection = match stack.detection.take() {
            Some(detection) => detection,
            None => match self.api.detect_drift(&stack.id).await {
                Ok(detection) => detection,
                Err(fault) if fault.says("already in progress") => {
                    scan.pending.push(stack);
                    return Ok(poll(State::Scanning(scan)));
                }
                // It has changed since it was looked at.
                Err(fault) if is_wrong_status(&fault) && stack.prefix.is_empty() => {
                    return Ok(poll(State::Drafting(Draft::default())));
                }
                Err(fault) if fault.is("ValidationError") => {
                    self.note_uncheckable(&stack, &mut scan.found).await?;
                    return Ok(act(State::Scanning(scan)));
                }
                Err(fault) => return Err(fault),
            },
        };
        let Detection::Ended { began } = self.api.detection(&detection).await? else {
            scan.pending.push(Unscanned { detection: Some(detection), ..stack });
            return Ok(poll(State::Scanning(scan)));
        };

        let findings = self.api.findings(&stack.id).await?;
        let members = self.api.members(&stack.id).await?;
        let needs_template = findings.iter().any(|finding| !finding.mismatches.is_empty())
            || members.iter().any(|member| member.nested().is_some());
        let template = if needs_template {
            self.api.template(&stack.id, Stage::Original).await?
        } else {
            None
        };
        let secrecy = Secrecy::new(&template, stack.secret);
        let checked = Checked {
            prefix: &stack.prefix,
            members: &members,
            findings: &findings,
            began,
            secrecy: &secrecy,
            masker: self.outside().await?.masker(),
        };
        checked.add_to(&mut scan.found);
        scan.pending.extend(members.iter().rev().filter_map(|member| {
            Some(Unscanned {
                id: member.nested()?.to_owned(),
                prefix: format!("{}{}/", stack.prefix, member.name),
                secret: secrecy.passed_to(&member.name),
                detection: None,
            })
        }));
        if scan.pending.is_empty() {
            return Ok(Step::Ended(Outcome::Checked(scan.found)));
        }
        Ok(act(State::Scanning(scan)))
    }

    /// Reports a stack on which no detection can start: it is gone, or else unchecked.
    async fn note_uncheckable(&self, stack: &Unscanned, found: &mut Drift) -> Result<(), Fault> {
        let name = stack.prefix.strip_suffix('/').unwrap_or(self.name());
        match self.api.stack(&stack.id).await?.map(|stack| stack.status.standing()) {
            None | Some(Standing::Vacant) => {
                found.resources.push(drift::of_stack(name, Change::Deleted));
            }
            Some(_) => found.unchecked.push(name.to_owned()),
        }
        Ok(())
    }
}
