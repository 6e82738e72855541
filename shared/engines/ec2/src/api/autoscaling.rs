//! One Auto Scaling group.

use aws_sdk_autoscaling::config::retry::RetryConfig;
use aws_sdk_autoscaling::types::{
    AutoScalingGroup, DesiredConfiguration, InstanceRefresh, RefreshPreferences,
};
use aws_sdk_autoscaling::{Client, Config};
use stackhook_aws::{Fault, Sorted, Target};

pub(crate) struct AutoScaling<'a> {
    client: Client,
    name: &'a str,
}

impl<'a> AutoScaling<'a> {
    pub(crate) fn new(target: &Target, name: &'a str) -> Self {
        Self { client: Client::new(target.config()), name }
    }

    pub(crate) async fn group(&self) -> Result<Option<AutoScalingGroup>, Fault> {
        let call = self.client.describe_auto_scaling_groups().auto_scaling_group_names(self.name);
        let groups = call.into_paginator().items().send().try_collect().await;
        let mut groups = groups.sorted("DescribeAutoScalingGroups")?.into_iter();
        Ok(groups.find(|group| group.auto_scaling_group_name() == Some(self.name)))
    }

    /// The group's refreshes, newest first, up to and with the first that is `far_enough`.
    pub(crate) async fn refreshes(
        &self,
        far_enough: impl Fn(&InstanceRefresh) -> bool,
    ) -> Result<Vec<InstanceRefresh>, Fault> {
        let call = self.client.describe_instance_refreshes().auto_scaling_group_name(self.name);
        let (mut pages, mut found) = (call.into_paginator().send(), Vec::new());
        while let Some(page) = pages.next().await {
            let page = page.sorted("DescribeInstanceRefreshes")?;
            for refresh in page.instance_refreshes.unwrap_or_default() {
                let is_last = far_enough(&refresh);
                found.push(refresh);
                if is_last {
                    return Ok(found);
                }
            }
        }
        Ok(found)
    }

    pub(crate) async fn latest(&self) -> Result<Option<InstanceRefresh>, Fault> {
        Ok(self.refreshes(|_| true).await?.pop())
    }

    pub(crate) async fn refresh(&self, id: &str) -> Result<Option<InstanceRefresh>, Fault> {
        let is_it = |refresh: &InstanceRefresh| refresh.instance_refresh_id() == Some(id);
        Ok(self.refreshes(is_it).await?.pop().filter(is_it))
    }

    /// Sent once: the call has no token, so only a look at the group tells whether to repeat it.
    pub(crate) async fn start(
        &self,
        configuration: DesiredConfiguration,
        preferences: RefreshPreferences,
    ) -> Result<Option<String>, Fault> {
        let call = (self.client.start_instance_refresh())
            .auto_scaling_group_name(self.name)
            .desired_configuration(configuration)
            .preferences(preferences);
        let once = Config::builder().retry_config(RetryConfig::disabled());
        let answer = call.customize().config_override(once).send().await;
        Ok(answer.sorted("StartInstanceRefresh")?.instance_refresh_id)
    }

    pub(crate) async fn cancel(&self) -> Result<(), Fault> {
        let call = self.client.cancel_instance_refresh().auto_scaling_group_name(self.name);
        call.send().await.sorted("CancelInstanceRefresh").map(drop)
    }

    pub(crate) async fn roll_back(&self) -> Result<(), Fault> {
        let call = self.client.rollback_instance_refresh().auto_scaling_group_name(self.name);
        call.send().await.sorted("RollbackInstanceRefresh").map(drop)
    }
}
