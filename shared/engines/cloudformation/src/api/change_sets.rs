//! Calls about change sets.

use std::collections::BTreeMap;

use aws_sdk_cloudformation::types as sdk;
use stackhook_aws::{Fault, Sorted};

use super::patience::patiently;
use super::stacks::parameters;
use super::{Api, filled, is_absent, once, or_absent, word};
use crate::decide::change_set::{Change, ChangeSet, Detail, Progress};
use crate::decide::names::ChangeSetName;
use crate::decide::stack::Options;
use crate::model::{Package, Spec};

/// What a change set is made from. It holds secrets, so it has no `Debug`.
pub(crate) struct Proposal<'a> {
    pub(crate) creates: bool,
    /// Whether AWS should check the template early, for example for names that are taken.
    pub(crate) validates: bool,
    /// Whether resources are compared as they are, and not as they were last deployed.
    pub(crate) reverts_drift: bool,
    pub(crate) opens_nested: bool,
    pub(crate) description: &'a str,
    pub(crate) spec: &'a Spec,
    pub(crate) package: &'a Package,
    /// `None` keeps a parameter's previous value.
    pub(crate) parameters: BTreeMap<&'a str, Option<&'a str>>,
    pub(crate) options: &'a Options,
}

/// What came of deleting a change set.
#[derive(PartialEq, Eq)]
pub(crate) enum Deletion {
    Gone,
    /// It is being made or executed, and can be deleted only afterwards.
    NotYet,
}

impl Api {
    /// Makes the change set, unless an earlier attempt has.
    pub(crate) async fn propose(
        &self,
        at: &ChangeSetName,
        proposal: &Proposal<'_>,
    ) -> Result<(), Fault> {
        let Proposal { spec, package, options, .. } = proposal;
        let parameters = proposal.parameters.iter().map(|(&name, value)| {
            let parameter = sdk::Parameter::builder().parameter_key(name);
            match *value {
                Some(value) => parameter.parameter_value(value).build(),
                None => parameter.use_previous_value(true).build(),
            }
        });
        let tags = (options.tags.iter())
            .map(|(key, value)| sdk::Tag::builder().key(key).value(value).build());
        let triggers = options.alarms.iter().map(|arn| {
            sdk::RollbackTrigger::builder().arn(arn).r#type("AWS::CloudWatch::Alarm").build()
        });
        let rollback = sdk::RollbackConfiguration::builder()
            .set_rollback_triggers(Some(triggers.collect()))
            .monitoring_time_in_minutes(options.monitoring_minutes.try_into().unwrap_or(i32::MAX));
        let capabilities = spec.capabilities.iter().map(|name| name.as_str().into());
        let kind =
            if proposal.creates { sdk::ChangeSetType::Create } else { sdk::ChangeSetType::Update };

        // Empty lists are sent too: left out, the stack would keep what it has.
        let request = (self.client().create_change_set())
            .stack_name(&at.stack)
            .change_set_name(&at.name)
            .client_token(&at.name)
            .change_set_type(kind)
            .description(proposal.description)
            .set_parameters(Some(parameters.collect()))
            .set_capabilities(Some(capabilities.collect()))
            .set_tags(Some(tags.collect()))
            .set_role_arn(options.role.clone())
            .set_notification_arns(Some(options.topics.iter().cloned().collect()))
            .rollback_configuration(rollback.build())
            .include_nested_stacks(proposal.opens_nested)
            .set_deployment_mode(proposal.reverts_drift.then_some(sdk::DeploymentMode::RevertDrift))
            .set_import_existing_resources(spec.import_existing.then_some(true))
            .set_disable_validation((!proposal.validates).then_some(true));
        let request = match &package.url {
            Some(url) => request.template_url(url),
            None => request.template_body(&package.body),
        };
        match patiently(|| request.clone().send()).await.sorted("CreateChangeSet") {
            Err(fault) if fault.is("AlreadyExistsException") => Ok(()),
            other => once(other),
        }
    }

    /// The change set, without property values.
    pub(crate) async fn change_set(&self, at: &ChangeSetName) -> Result<Option<ChangeSet>, Fault> {
        self.describe(Some(&at.stack), &at.name, false).await
    }

    /// The change set, with property values if they are asked for and it has not failed. Described
    /// with them, a failed one has no reason, or a warning about the values in its place.
    pub(crate) async fn proposed(
        &self,
        at: &ChangeSetName,
        with_values: bool,
    ) -> Result<Option<ChangeSet>, Fault> {
        match self.describe(Some(&at.stack), &at.name, with_values).await? {
            Some(ChangeSet { is_valued: true, progress: Progress::Failed(_), .. }) => {
                self.change_set(at).await
            }
            set => Ok(set),
        }
    }

    /// The change set `name`, which is an ARN if `stack` is not given.
    pub(crate) async fn describe(
        &self,
        stack: Option<&str>,
        name: &str,
        with_values: bool,
    ) -> Result<Option<ChangeSet>, Fault> {
        let request = (self.client().describe_change_set())
            .set_stack_name(stack.map(str::to_owned))
            .change_set_name(name)
            .set_include_property_values(with_values.then_some(true));
        let first = patiently(|| request.clone().send()).await.sorted("DescribeChangeSet");
        let Some(first) = or_absent(first)? else { return Ok(None) };
        let progress = Progress::of(
            &word(first.status),
            &word(first.execution_status),
            &word(first.status_reason),
        );
        let (mut changes, mut next) = (first.changes.unwrap_or_default(), first.next_token);
        while let Some(token) = filled(next).filter(|_| progress != Progress::Pending) {
            let page = request.clone().next_token(token).send().await.sorted("DescribeChangeSet");
            let Some(page) = or_absent(page)? else { return Ok(None) };
            changes.extend(page.changes.into_iter().flatten());
            next = page.next_token;
        }
        Ok(Some(ChangeSet {
            id: word(first.change_set_id),
            stack_id: word(first.stack_id),
            description: word(first.description),
            progress,
            parameters: parameters(first.parameters),
            changes: changes
                .into_iter()
                .filter_map(|all| all.resource_change)
                .map(change)
                .collect(),
            is_valued: with_values,
        }))
    }

    /// What early validation holds against the change set with this ARN, one sentence each.
    pub(crate) async fn objections(&self, id: &str) -> Result<Vec<String>, Fault> {
        let mut pages = self.client().describe_events().change_set_name(id).into_paginator().send();
        let mut objections = Vec::new();
        while let Some(page) = pages.next().await {
            let events = match page.sorted("DescribeEvents") {
                Ok(page) => page.operation_events,
                // The change set's own reason is still worth reporting.
                Err(Fault::Permanent { .. }) => break,
                Err(passing) => return Err(passing),
            };
            objections.extend(events.into_iter().flatten().filter_map(objection));
        }
        Ok(objections)
    }

    pub(crate) async fn execute(
        &self,
        at: &ChangeSetName,
        token: &str,
        rolls_back: bool,
    ) -> Result<(), Fault> {
        let request = (self.client().execute_change_set())
            .stack_name(&at.stack)
            .change_set_name(&at.name)
            .client_request_token(token)
            .disable_rollback(!rolls_back);
        once(patiently(|| request.clone().send()).await.sorted("ExecuteChangeSet"))
    }

    pub(crate) async fn delete_change_set(&self, at: &ChangeSetName) -> Result<Deletion, Fault> {
        let request =
            self.client().delete_change_set().stack_name(&at.stack).change_set_name(&at.name);
        match patiently(|| request.clone().send()).await.sorted("DeleteChangeSet") {
            Err(fault) if fault.is("InvalidChangeSetStatus") => Ok(Deletion::NotYet),
            Err(fault) if !is_absent(&fault) => Err(fault),
            _ => Ok(Deletion::Gone),
        }
    }

    /// Whether the stack has a change set besides `own`, which may still be listed once deleted.
    pub(crate) async fn has_other_change_sets(
        &self,
        stack: &str,
        own: &str,
    ) -> Result<bool, Fault> {
        let mut pages = self.client().list_change_sets().stack_name(stack).into_paginator().send();
        while let Some(page) = pages.next().await {
            let Some(page) = or_absent(page.sorted("ListChangeSets"))? else { break };
            if page.summaries().iter().any(|one| one.change_set_name() != Some(own)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn objection(event: sdk::OperationEvent) -> Option<String> {
    let reason = filled(event.validation_status_reason)?;
    let place = filled(event.validation_path).or(event.logical_resource_id);
    Some(place.map_or(reason.clone(), |place| format!("{place}: {reason}")))
}

fn change(change: sdk::ResourceChange) -> Change {
    Change {
        name: word(change.logical_resource_id),
        kind: word(change.resource_type),
        action: word(change.action),
        replacement: word(change.replacement),
        policy: word(change.policy_action),
        details: change.details.into_iter().flatten().filter_map(detail).collect(),
        drift: word(change.resource_drift_status),
        nested: filled(change.change_set_id),
        after: change.after_context,
    }
}

fn detail(detail: sdk::ResourceChangeDetail) -> Option<Detail> {
    let target = detail.target?;
    let is_untouched = word(target.attribute_change_type) == "SyncWithActual"
        || word(detail.change_source.as_ref()) == "NoModification";
    // A property that was removed by hand has drift, but no actual value.
    let before = match target.drift {
        Some(drift) if word(target.before_value_from) != "ACTUAL_STATE" => drift.actual_value,
        _ => target.before_value,
    };
    Some(Detail {
        attribute: word(target.attribute),
        property: filled(target.name),
        pointer: filled(target.path),
        before,
        after: target.after_value,
        replaces: target.requires_recreation.is_some_and(|when| when.as_str() != "Never"),
        is_untouched,
        automatic: detail.change_source == Some(sdk::ChangeSource::Automatic),
    })
}
