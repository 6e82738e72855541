//! Calls about stacks.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_cloudformation::types as sdk;
use stackhook_aws::{Fault, Sorted};

use super::patience::patiently;
use super::{Api, filled, millis, once, or_absent, word};
use crate::decide::schemas::replacing_properties;
use crate::decide::stack::{Member, Options, Output, Parameter, Stack, Status};
use crate::decide::trail::Event;
use crate::model::Template;

/// Which form of a stack's template to read.
#[derive(Clone, Copy)]
pub(crate) enum Stage {
    /// As its author wrote it.
    Original,
    /// After its transforms.
    Processed,
}

impl Api {
    /// The stack with this name or id. By id, a deleted one is found too.
    pub(crate) async fn stack(&self, name: &str) -> Result<Option<Stack>, Fault> {
        let answer = patiently(|| self.client().describe_stacks().stack_name(name).send()).await;
        let stacks = or_absent(answer.sorted("DescribeStacks"))?.and_then(|answer| answer.stacks);
        Ok(stacks.into_iter().flatten().next().map(stack))
    }

    /// The stack's template, if it has one that stackhook can read.
    pub(crate) async fn template(&self, id: &str, stage: Stage) -> Result<Option<Template>, Fault> {
        let body = self.template_text(id, stage).await?;
        Ok(body.and_then(|body| Template::read("the live template", body.as_bytes()).ok()))
    }

    /// The text of the stack's template, unless the stack has gone.
    pub(crate) async fn template_text(
        &self,
        id: &str,
        stage: Stage,
    ) -> Result<Option<String>, Fault> {
        let stage = match stage {
            Stage::Original => sdk::TemplateStage::Original,
            Stage::Processed => sdk::TemplateStage::Processed,
        };
        let request = self.client().get_template().stack_name(id).template_stage(stage);
        let answer = patiently(|| request.clone().send()).await;
        Ok(or_absent(answer.sorted("GetTemplate"))?.and_then(|answer| answer.template_body))
    }

    /// The stack's resources.
    pub(crate) async fn members(&self, id: &str) -> Result<Vec<Member>, Fault> {
        let mut pages = self.client().list_stack_resources().stack_name(id).into_paginator().send();
        let mut members = Vec::new();
        while let Some(page) = pages.next().await {
            let summaries = page.sorted("ListStackResources")?.stack_resource_summaries;
            members.extend(summaries.into_iter().flatten().map(|summary| Member {
                name: word(summary.logical_resource_id),
                kind: word(summary.resource_type),
                status: word(summary.resource_status),
                physical_id: filled(summary.physical_resource_id),
            }));
        }
        Ok(members)
    }

    /// The stack's events, oldest first, back to the first one that `is_far_enough`.
    pub(crate) async fn events(
        &self,
        id: &str,
        is_far_enough: impl Fn(&Event) -> bool,
    ) -> Result<Vec<Event>, Fault> {
        let mut request = self.client().describe_stack_events().stack_name(id);
        let mut events = Vec::new();
        'pages: loop {
            let page = patiently(|| request.clone().send()).await;
            let Some(page) = or_absent(page.sorted("DescribeStackEvents"))? else { break };
            for event in page.stack_events.into_iter().flatten().map(event) {
                let is_last = is_far_enough(&event);
                events.push(event);
                if is_last {
                    break 'pages;
                }
            }
            let Some(token) = filled(page.next_token) else { break };
            request = request.next_token(token);
        }
        events.reverse();
        Ok(events)
    }

    /// The stacks that import `export`.
    pub(crate) async fn importers(&self, export: &str) -> Result<Vec<String>, Fault> {
        let mut pages = self.client().list_imports().export_name(export).into_paginator().send();
        let mut importers = Vec::new();
        while let Some(page) = pages.next().await {
            match page.sorted("ListImports") {
                // This is how it says that there are none.
                Err(fault) if fault.is("ValidationError") => break,
                page => importers.extend(page?.imports.into_iter().flatten()),
            }
        }
        Ok(importers)
    }

    /// The properties of a resource type whose change can replace it, if its schema can be had.
    pub(crate) async fn replacing(&self, kind: &str) -> Result<Option<BTreeSet<String>>, Fault> {
        let request = self.client().describe_type().r#type(sdk::RegistryType::Resource);
        match request.type_name(kind).send().await.sorted("DescribeType") {
            Ok(answer) => Ok(answer.schema.as_deref().and_then(replacing_properties)),
            Err(Fault::Permanent { .. }) => Ok(None),
            Err(passing) => Err(passing),
        }
    }

    pub(crate) async fn policy(&self, id: &str) -> Result<Option<String>, Fault> {
        let answer = self.client().get_stack_policy().stack_name(id).send().await;
        Ok(filled(answer.sorted("GetStackPolicy")?.stack_policy_body))
    }

    pub(crate) async fn set_policy(&self, id: &str, policy: &str) -> Result<(), Fault> {
        let request = self.client().set_stack_policy().stack_name(id).stack_policy_body(policy);
        request.send().await.sorted("SetStackPolicy").map(drop)
    }

    pub(crate) async fn set_protection(&self, id: &str, on: bool) -> Result<(), Fault> {
        let request = self.client().update_termination_protection().stack_name(id);
        let answer = request.enable_termination_protection(on).send().await;
        answer.sorted("UpdateTerminationProtection").map(drop)
    }

    pub(crate) async fn delete(&self, id: &str, token: &str) -> Result<(), Fault> {
        let request = self.client().delete_stack().stack_name(id).client_request_token(token);
        once(request.send().await.sorted("DeleteStack"))
    }

    pub(crate) async fn cancel_update(&self, id: &str, token: &str) -> Result<(), Fault> {
        let request = self.client().cancel_update_stack().stack_name(id);
        once(request.client_request_token(token).send().await.sorted("CancelUpdateStack"))
    }

    pub(crate) async fn continue_rollback(&self, id: &str, token: &str) -> Result<(), Fault> {
        let request = self.client().continue_update_rollback().stack_name(id);
        once(request.client_request_token(token).send().await.sorted("ContinueUpdateRollback"))
    }
}

pub(super) fn parameters(listed: Option<Vec<sdk::Parameter>>) -> BTreeMap<String, Parameter> {
    let entry = |parameter: sdk::Parameter| {
        let (value, resolved) = (word(parameter.parameter_value), parameter.resolved_value);
        (word(parameter.parameter_key), Parameter { value, resolved })
    };
    listed.into_iter().flatten().map(entry).collect()
}

fn stack(stack: sdk::Stack) -> Stack {
    let output = |output: sdk::Output| {
        let (value, export) = (word(output.output_value), filled(output.export_name));
        (word(output.output_key), Output { value, export })
    };
    let rollback = stack.rollback_configuration.as_ref();
    let triggers = rollback.into_iter().flat_map(sdk::RollbackConfiguration::rollback_triggers);
    let minutes = rollback.and_then(sdk::RollbackConfiguration::monitoring_time_in_minutes);
    let tags = stack.tags.into_iter().flatten().map(|tag| (word(tag.key), word(tag.value)));
    Stack {
        id: word(stack.stack_id),
        status: Status::new(word(stack.stack_status)),
        updated: millis(stack.last_updated_time),
        parameters: parameters(stack.parameters),
        outputs: stack.outputs.into_iter().flatten().map(output).collect(),
        options: Options {
            tags: tags.filter(|(key, _)| !key.starts_with("aws:")).collect(),
            role: filled(stack.role_arn),
            topics: stack.notification_arns.into_iter().flatten().collect(),
            alarms: triggers.map(|trigger| word(trigger.arn())).collect(),
            monitoring_minutes: minutes.map_or(0, i32::unsigned_abs),
        },
        protected: stack.enable_termination_protection.unwrap_or(false),
        parent: filled(stack.parent_id),
    }
}

fn event(event: sdk::StackEvent) -> Event {
    let physical_id = filled(event.physical_resource_id);
    let hook = event.hook_status_reason.filter(|_| {
        event.hook_status.as_ref().is_some_and(|status| status.as_str().ends_with("FAILED"))
    });
    Event {
        at: millis(event.timestamp).unwrap_or_default(),
        of_stack: physical_id.is_some() && physical_id == event.stack_id,
        repeats: event.detailed_status == Some(sdk::DetailedStatus::ConfigurationComplete),
        name: word(event.logical_resource_id),
        kind: word(event.resource_type),
        status: Status::new(word(event.resource_status)),
        reason: filled(event.resource_status_reason).or(hook),
        token: event.client_request_token,
        physical_id,
    }
}
