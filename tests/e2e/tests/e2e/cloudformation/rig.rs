//! The engine rig, with what only CloudFormation's tests need.

use std::ops::Deref;

use anyhow::{Result, ensure};
use stackhook_domain::ids::Identity;
use stackhook_driver::ports::engine::Purpose;
use stackhook_world::ministack::{ACCOUNT, REGION};

use crate::rig::Operation;

pub struct Rig(crate::rig::Rig);

impl Deref for Rig {
    type Target = crate::rig::Rig;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl Rig {
    pub async fn start() -> Result<Self> {
        crate::rig::Rig::start().await.map(Self)
    }

    /// An operation on the stack `name`, which has not taken a step yet.
    pub fn operation(&self, purpose: Purpose, name: &str, template: &str) -> Result<Operation<'_>> {
        let [config, template] =
            [&*super::config(&[]), template].map(|it| it.replace("$REPO", "any"));
        let files = [(super::YAML, &*config), (super::TEMPLATE, &*template)];
        let mut operation = self.0.operation(purpose, &files)?;
        operation.identity = Identity::of(ACCOUNT, REGION, "cloudformation", name);
        Ok(operation)
    }

    /// Makes the bucket that nested templates go to.
    pub async fn make_bucket(&self) -> Result<()> {
        aws_sdk_s3::Client::new(&self.config).create_bucket().bucket("unused").send().await?;
        Ok(())
    }

    /// Fails if there is an empty stack anywhere, or a change set on `name`.
    pub async fn assert_tidy(&self, name: &str) -> Result<()> {
        for (stack, status) in self.stacks().await? {
            ensure!(status != "REVIEW_IN_PROGRESS", "{name} left the empty stack {stack}");
            if stack == name && status != "DELETE_IN_PROGRESS" {
                let listed = self.client.list_change_sets().stack_name(name).send().await?;
                ensure!(listed.summaries().is_empty(), "{name} left {:?}", listed.summaries());
            }
        }
        Ok(())
    }

    /// How many deployments the stack `name` has seen.
    pub async fn deployments(&self, name: &str) -> Result<usize> {
        let events = self.client.describe_stack_events().stack_name(name).into_paginator();
        let events = events.items().send().try_collect().await?;
        let own = events.iter().filter(|event| event.logical_resource_id() == Some(name));
        let statuses =
            own.filter_map(|event| event.resource_status()).map(|status| status.as_str());
        Ok(statuses
            .filter(|status| ["CREATE_IN_PROGRESS", "UPDATE_IN_PROGRESS"].contains(status))
            .count())
    }
}
