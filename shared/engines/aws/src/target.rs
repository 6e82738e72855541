//! One account and region, as one operation reaches it.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use aws_config::identity::IdentityCache;
use aws_config::timeout::TimeoutConfig;
use aws_config::{Region, SdkConfig};
use aws_sdk_sts::config::{Credentials, SharedCredentialsProvider};
use stackhook_domain::ids::Identity;

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// One account and region. Its clients are made when first used, and last for one step at least.
pub struct Target {
    account: String,
    config: SdkConfig,
    cloudformation: OnceLock<aws_sdk_cloudformation::Client>,
    s3: OnceLock<aws_sdk_s3::Client>,
    secrets: OnceLock<aws_sdk_secretsmanager::Client>,
    ssm: OnceLock<aws_sdk_ssm::Client>,
}

impl Target {
    pub(crate) fn new(own: &SdkConfig, place: &Identity, credentials: Credentials) -> Self {
        let config = (own.to_builder())
            .region(Region::new(place.region().to_owned()))
            .credentials_provider(SharedCredentialsProvider::new(credentials))
            .identity_cache(IdentityCache::no_cache());
        Self::with(place.account(), config.build())
    }

    pub(crate) fn with(account: &str, config: SdkConfig) -> Self {
        Self {
            account: account.to_owned(),
            config,
            cloudformation: OnceLock::new(),
            s3: OnceLock::new(),
            secrets: OnceLock::new(),
            ssm: OnceLock::new(),
        }
    }

    /// Its account.
    pub fn account(&self) -> &str {
        &self.account
    }

    /// Its region.
    pub fn region(&self) -> &str {
        self.config.region().map_or("", AsRef::as_ref)
    }

    /// The same account and session in `region`.
    pub fn in_region(self: &Arc<Self>, region: &str) -> Arc<Self> {
        if region == self.region() {
            return Arc::clone(self);
        }
        let config = self.config.to_builder().region(Region::new(region.to_owned()));
        Arc::new(Self::with(&self.account, config.build()))
    }

    /// What a client for any other service is made from.
    pub fn config(&self) -> &SdkConfig {
        &self.config
    }

    /// Its CloudFormation.
    pub fn cloudformation(&self) -> &aws_sdk_cloudformation::Client {
        self.cloudformation.get_or_init(|| aws_sdk_cloudformation::Client::new(&self.config))
    }

    /// Its S3.
    pub fn s3(&self) -> &aws_sdk_s3::Client {
        self.s3.get_or_init(|| {
            // An archive may take long to upload; the SDK still gives up on one that stalls.
            let timeouts = TimeoutConfig::builder().connect_timeout(CONNECT_TIMEOUT).build();
            aws_sdk_s3::Client::new(&self.config.to_builder().timeout_config(timeouts).build())
        })
    }

    pub(crate) fn secrets(&self) -> &aws_sdk_secretsmanager::Client {
        self.secrets.get_or_init(|| aws_sdk_secretsmanager::Client::new(&self.config))
    }

    pub(crate) fn ssm(&self) -> &aws_sdk_ssm::Client {
        self.ssm.get_or_init(|| aws_sdk_ssm::Client::new(&self.config))
    }
}
