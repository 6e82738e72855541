//! Where dispatch delivers notifications.

mod slack;
mod topic;

use aws_config::SdkConfig;
use stackhook_driver::ports::channel::Channel;

use crate::Parameter;
use crate::settings::{SettingError, optional, required};

/// The channels that the installation has.
pub fn channels(aws: &SdkConfig) -> Result<Vec<Box<dyn Channel>>, SettingError> {
    let topic = topic::Topic::new(aws, required("STACKHOOK_TOPIC")?, required("STACKHOOK_STACK")?);
    let mut channels: Vec<Box<dyn Channel>> = vec![Box::new(topic)];
    if let Some(name) = optional("STACKHOOK_SLACK_URL_PARAMETER") {
        channels.push(Box::new(slack::Slack(Parameter::new(aws, name))));
    }
    Ok(channels)
}

#[cfg(test)]
fn sample(detail: &str) -> stackhook_driver::notification::Notification {
    use stackhook_domain::digest::Digest;
    use stackhook_domain::ids::{InstanceId, Repo, Sha};
    use stackhook_driver::notification::{Matter, Notification};

    Notification {
        id: Digest::of("news"),
        matter: Matter::Failure,
        at: stackhook_domain::time::Timestamp(1_800_000_000_999),
        repo: Repo::new("acme/infra"),
        instance: Some(InstanceId::new("api@prod")),
        commit: Some(Sha::new("0123456789abcdef")),
        request: Some(7),
        run: serde_json::from_str("\"000000000000000000000000000000ab\"").ok(),
        by: Some("ada".into()),
        detail: detail.into(),
    }
}
