//! What the function reads from its environment.

use std::time::Duration;

use aws_config::environment::EnvironmentVariableCredentialsProvider;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{AppName, BehaviorVersion, Region, SdkConfig};
use aws_sdk_sqs::config::SharedCredentialsProvider;

/// Gitea, the least patient forge, waits five seconds for an answer.
const CALL_TIMEOUT: Duration = Duration::from_secs(4);
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(2);

/// The value of a variable that the template sets.
pub(crate) fn setting(name: &str) -> Result<String, String> {
    optional(name)
        .ok_or_else(|| format!("{name} is not set: deploy this function from infra/template.yaml"))
}

/// The SDK's settings, from its usual variables. Lambda has no other source, and the SDK's own
/// loader would link in profiles, STS and the metadata client.
pub(crate) fn aws() -> Result<SdkConfig, String> {
    let timeouts = TimeoutConfig::builder()
        .operation_timeout(CALL_TIMEOUT)
        .operation_attempt_timeout(ATTEMPT_TIMEOUT);
    let credentials = EnvironmentVariableCredentialsProvider::new();
    let fips = optional("AWS_USE_FIPS_ENDPOINT").is_some_and(|on| on.eq_ignore_ascii_case("true"));
    let mut config = SdkConfig::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::new(setting("AWS_REGION")?))
        .credentials_provider(SharedCredentialsProvider::new(credentials))
        .retry_config(RetryConfig::standard().with_initial_backoff(Duration::from_millis(50)))
        .timeout_config(timeouts.build())
        .use_fips(fips);
    config.set_endpoint_url(optional("AWS_ENDPOINT_URL"));
    config.set_app_name(optional("AWS_SDK_UA_APP_ID").and_then(|id| AppName::new(id).ok()));
    Ok(config.build())
}

fn optional(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}
