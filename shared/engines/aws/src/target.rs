//! Reaches a target through the role that the function was given for it.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use aws_config::identity::IdentityCache;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{Region, SdkConfig};
use aws_sdk_sts::config::{Credentials, SharedCredentialsProvider};
use stackhook_domain::ids::Identity;
use tokio::sync::Mutex;

use crate::artifacts::Artifacts;
use crate::fault::{Fault, Sorted};

/// The most that AWS grants to a role assumed by another role.
const SESSION_SECONDS: i32 = 3600;
/// A session is used only while it outlasts any invocation that could start with it.
const RENEW_BEFORE: Duration = Duration::from_secs(15 * 60);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const CALL_TIMEOUT: Duration = Duration::from_secs(20);

/// What the operator has set for the engines.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// The ARN of the role through which targets are reached.
    pub role: String,
    /// The installation's bucket, in the region that the function runs in.
    pub bucket: String,
    /// Where remote templates may come from: hosts, and `s3://` buckets.
    pub template_hosts: Vec<String>,
}

/// The way into the targets. Keep it across invocations: it holds the role's credentials.
pub struct Access {
    own: SdkConfig,
    settings: Settings,
    session: Mutex<Option<Session>>,
}

struct Session {
    credentials: SharedCredentialsProvider,
    renew_at: SystemTime,
    regions: BTreeMap<String, Arc<Target>>,
}

impl Access {
    /// Makes no call. `own` holds the function's own credentials and region.
    pub fn new(own: &SdkConfig, settings: Settings) -> Self {
        // Few attempts, and short ones: a worker is paid by the second, and the driver backs off.
        let timeouts = TimeoutConfig::builder()
            .connect_timeout(CONNECT_TIMEOUT)
            .operation_timeout(CALL_TIMEOUT);
        let own = own
            .to_builder()
            .retry_config(RetryConfig::standard().with_max_attempts(3))
            .timeout_config(timeouts.build())
            .build();
        Self { own, settings, session: Mutex::default() }
    }

    /// What the operator has set.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The region of the installation and its bucket.
    pub fn home_region(&self) -> &str {
        self.own.region().map_or("us-east-1", AsRef::as_ref)
    }

    /// The account and region where `identity` lives.
    pub async fn target(&self, identity: &Identity) -> Result<Arc<Target>, Fault> {
        let role = &self.settings.role;
        if role.split(':').nth(4) != Some(identity.account()) {
            return Err(Fault::permanent(format!(
                "stackhook has no role in account {}, only {role}. Correct the target's `account`.",
                identity.account()
            )));
        }
        self.region(identity.region()).await
    }

    /// The installation's bucket, as the role may use it.
    pub async fn artifacts(&self) -> Result<Artifacts<'_>, Fault> {
        let home = self.region(self.home_region()).await?;
        Ok(Artifacts::new(home.s3().clone(), &self.settings.bucket))
    }

    /// The role's own account, in `region`.
    pub async fn region(&self, region: &str) -> Result<Arc<Target>, Fault> {
        let mut slot = self.session.lock().await;
        let session = match slot.take().filter(|session| SystemTime::now() < session.renew_at) {
            Some(session) => session,
            None => self.assume().await?,
        };
        let Session { credentials, regions, .. } = slot.insert(session);
        let target = regions.entry(region.to_owned()).or_insert_with(|| {
            let config = (self.own.to_builder())
                .region(Region::new(region.to_owned()))
                .credentials_provider(credentials.clone())
                .identity_cache(IdentityCache::no_cache());
            Arc::new(Target::new(config.build()))
        });
        Ok(Arc::clone(target))
    }

    async fn assume(&self) -> Result<Session, Fault> {
        let role = &self.settings.role;
        let answer = aws_sdk_sts::Client::new(&self.own)
            .assume_role()
            .role_arn(role)
            .role_session_name("stackhook")
            .duration_seconds(SESSION_SECONDS)
            .send()
            .await
            .sorted(&format!("AssumeRole on {role}"))?;
        let granted = answer
            .credentials
            .ok_or_else(|| Fault::Passing("AssumeRole gave no credentials.".to_owned()))?;
        let expiry = SystemTime::try_from(granted.expiration).ok();
        let credentials = Credentials::new(
            granted.access_key_id,
            granted.secret_access_key,
            Some(granted.session_token),
            None,
            "stackhook",
        );
        Ok(Session {
            credentials: SharedCredentialsProvider::new(credentials),
            renew_at: (expiry.and_then(|expiry| expiry.checked_sub(RENEW_BEFORE)))
                .unwrap_or(SystemTime::UNIX_EPOCH),
            regions: BTreeMap::new(),
        })
    }
}

/// One account and region. Its clients are made when first used, and last for one step at least.
pub struct Target {
    config: SdkConfig,
    cloudformation: OnceLock<aws_sdk_cloudformation::Client>,
    s3: OnceLock<aws_sdk_s3::Client>,
    secrets: OnceLock<aws_sdk_secretsmanager::Client>,
    ssm: OnceLock<aws_sdk_ssm::Client>,
}

impl Target {
    fn new(config: SdkConfig) -> Self {
        Self {
            config,
            cloudformation: OnceLock::new(),
            s3: OnceLock::new(),
            secrets: OnceLock::new(),
            ssm: OnceLock::new(),
        }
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
