//! An installation's own parameters in Parameter Store.

use anyhow::{Context, Result, anyhow};
use aws_sdk_ssm::types::{ParameterTier, ParameterType};

use crate::installed::Installed;

/// One parameter.
pub(crate) struct Secret {
    client: aws_sdk_ssm::Client,
    pub(crate) name: String,
}

impl Secret {
    /// The one that the template parameter `key` names, if it names any.
    pub(crate) fn named_by(installed: &Installed, key: &str) -> Option<Self> {
        let name = Some(installed.parameter(key)).filter(|name| !name.is_empty())?;
        Some(Self { client: aws_sdk_ssm::Client::new(&installed.aws), name: name.to_owned() })
    }

    /// The same, for one that every installation has.
    pub(crate) fn required(installed: &Installed, key: &str) -> Result<Self> {
        Self::named_by(installed, key).with_context(|| {
            let stack = installed.stack_name();
            format!("the stack {stack} is not stackhook's; name that one with --installation")
        })
    }

    /// `None` if there is no such parameter.
    pub(crate) async fn read(&self) -> Result<Option<String>> {
        match self.client.get_parameter().name(&self.name).with_decryption(true).send().await {
            Ok(answer) => Ok(answer.parameter.and_then(|parameter| parameter.value)),
            Err(error) if error.as_service_error().is_some_and(|e| e.is_parameter_not_found()) => {
                Ok(None)
            }
            Err(error) => Err(self.failed("read", "ssm:GetParameter", error)),
        }
    }

    pub(crate) async fn replace(&self, value: &str) -> Result<()> {
        self.put(value, true).await.map(drop)
    }

    /// False if someone else has just made it. Theirs then stays.
    pub(crate) async fn create(&self, value: &str) -> Result<bool> {
        self.put(value, false).await
    }

    async fn put(&self, value: &str, overwrite: bool) -> Result<bool> {
        let put = self.client.put_parameter().name(&self.name).value(value).overwrite(overwrite);
        // A bundle of certificates can be past the 4 KB of the free tier.
        let put = put.r#type(ParameterType::SecureString).tier(ParameterTier::IntelligentTiering);
        match put.send().await {
            Ok(_) => Ok(true),
            Err(error)
                if error.as_service_error().is_some_and(|e| e.is_parameter_already_exists()) =>
            {
                Ok(false)
            }
            Err(error) => Err(self.failed("store", "ssm:PutParameter", error)),
        }
    }

    fn failed(&self, verb: &str, right: &str, error: impl Into<anyhow::Error>) -> anyhow::Error {
        let name = &self.name;
        error.into().context(format!("cannot {verb} {name}; your AWS role needs {right} on it"))
    }
}

/// A variable that is set and not blank.
pub(crate) fn from_environment(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// 256 random bits, in letters that every forge takes.
pub(crate) fn new_webhook_secret() -> Result<String> {
    let mut bytes = [0; 32];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| anyhow!("the system gives no random bytes"))?;
    Ok(hex::encode(bytes))
}
