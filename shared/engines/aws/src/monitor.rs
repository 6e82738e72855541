//! Reads CloudWatch alarms and health URLs, for `verify`.

use std::collections::BTreeMap;
use std::error::Error as _;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_cloudwatch::primitives::DateTime;
use aws_sdk_cloudwatch::types::{AlarmType, StateValue};
use reqwest::{Client, redirect};
use stackhook_domain::time::Timestamp;
use stackhook_driver::ports::engine::{Job, Retry};
use stackhook_driver::ports::monitor::{Alarm, Monitor};

use crate::{Access, Fault, Sorted};

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// Reads alarms through the target's role, and URLs from where the function runs.
pub struct Health {
    access: Arc<Access>,
    web: OnceLock<Result<Client, String>>,
}

impl Health {
    /// Makes no call.
    pub fn new(access: Arc<Access>) -> Self {
        Self { access, web: OnceLock::new() }
    }

    async fn describe(
        &self,
        job: &Job<'_>,
        names: &[String],
    ) -> Result<BTreeMap<String, Alarm>, Fault> {
        let client = aws_sdk_cloudwatch::Client::new(self.access.target(job).await?.config());
        let mut pages = (client.describe_alarms())
            .set_alarm_names(Some(names.to_vec()))
            .alarm_types(AlarmType::MetricAlarm)
            .alarm_types(AlarmType::CompositeAlarm)
            .into_paginator()
            .send();
        let mut alarms = BTreeMap::new();
        while let Some(page) = pages.try_next().await.sorted("DescribeAlarms")? {
            alarms.extend(page.metric_alarms().iter().filter_map(|it| {
                let since = it.state_transitioned_timestamp().or(it.state_updated_timestamp());
                Some((
                    it.alarm_name()?.to_owned(),
                    alarm(it.state_value(), since, it.state_reason()),
                ))
            }));
            alarms.extend(page.composite_alarms().iter().filter_map(|it| {
                let since = it.state_transitioned_timestamp().or(it.state_updated_timestamp());
                Some((
                    it.alarm_name()?.to_owned(),
                    alarm(it.state_value(), since, it.state_reason()),
                ))
            }));
        }
        Ok(alarms)
    }
}

fn alarm(state: Option<&StateValue>, since: Option<&DateTime>, reason: Option<&str>) -> Alarm {
    if state != Some(&StateValue::Alarm) {
        return Alarm::Quiet;
    }
    let since = since.and_then(|time| u64::try_from(time.to_millis().ok()?).ok());
    let reason = reason.unwrap_or("no reason given").to_owned();
    Alarm::Firing { since: Timestamp(since.unwrap_or(u64::MAX)), reason }
}

#[async_trait]
impl Monitor for Health {
    async fn alarms(&self, job: &Job<'_>, names: &[String]) -> Result<Vec<Alarm>, Retry> {
        // With no name, CloudWatch would list them all.
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let mut found = match self.describe(job, names).await {
            Ok(found) => found,
            Err(Fault::Passing(text)) => return Err(Retry(text)),
            Err(refusal) => return Ok(vec![Alarm::Unreadable(refusal.to_string()); names.len()]),
        };
        let (account, region) = (job.identity.account(), job.identity.region());
        let missing = |name| {
            Alarm::Unreadable(format!(
                "There is no alarm {name} in {account} {region}. Correct `verify.alarms`."
            ))
        };
        Ok(names.iter().map(|name| found.remove(name).unwrap_or_else(|| missing(name))).collect())
    }

    async fn probe(&self, url: &str) -> Result<(), String> {
        // A redirect to a login or an error page is no sign of health.
        let build = || {
            let client = Client::builder().redirect(redirect::Policy::none());
            client
                .timeout(PROBE_TIMEOUT)
                .user_agent("stackhook")
                .build()
                .map_err(|why| why.to_string())
        };
        match self.web.get_or_init(build).clone()?.get(url).send().await {
            Ok(answer) if answer.status().is_success() => Ok(()),
            Ok(answer) => Err(format!("it answers {}", answer.status())),
            Err(error) if error.is_timeout() => Err("no answer within 10 seconds".to_owned()),
            Err(error) => {
                let root = std::iter::successors(error.source(), |&cause| cause.source()).last();
                Err(root.map_or_else(|| error.to_string(), ToString::to_string))
            }
        }
    }
}
