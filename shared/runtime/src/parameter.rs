//! The installation's own values in Parameter Store.

use std::time::Duration;

use aws_config::SdkConfig;
use aws_config::timeout::TimeoutConfig;
use aws_sdk_ssm::error::{DisplayErrorContext, ProvideErrorMetadata as _};
use stackhook_driver::ports::forge::{ForgeError, Result};

/// Errors that last until the operator acts.
const LASTING: [&str; 4] =
    ["AccessDeniedException", "InvalidKeyId", "ParameterNotFound", "ValidationException"];

/// A parameter that the forge cannot be reached without.
#[derive(Clone, Debug)]
pub struct Parameter {
    client: aws_sdk_ssm::Client,
    name: String,
}

impl Parameter {
    /// The parameter called `name`.
    pub fn new(aws: &SdkConfig, name: String) -> Self {
        let timeouts = TimeoutConfig::builder()
            .operation_attempt_timeout(Duration::from_secs(3))
            .operation_timeout(Duration::from_secs(8));
        let config = aws.to_builder().timeout_config(timeouts.build()).build();
        Self { client: aws_sdk_ssm::Client::new(&config), name }
    }

    /// Its present value, decrypted.
    pub async fn read(&self) -> Result<String> {
        let name = &self.name;
        match self.client.get_parameter().name(name).with_decryption(true).send().await {
            Ok(answer) => Ok(answer.parameter.and_then(|found| found.value).unwrap_or_default()),
            Err(error) => Err(match error.code().filter(|code| LASTING.contains(code)) {
                Some(code) => ForgeError::Refused(format!(
                    "cannot read the parameter {name} ({code}): store it where this function may read it"
                )),
                None => ForgeError::Later {
                    cause: format!("cannot read {name}: {}", DisplayErrorContext(error)),
                    after: None,
                },
            }),
        }
    }
}
