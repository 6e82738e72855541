//! Reaches a job's target through the role that the function has there.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, SdkConfig};
use aws_sdk_sts::config::{Credentials, RuntimeComponentsBuilder, RuntimePlugin, SharedHttpClient};
use aws_smithy_runtime::client::defaults::default_http_client_plugin_v2;
use stackhook_domain::ids::Repo;
use stackhook_domain::served::Grants;
use stackhook_driver::ports::engine::Job;

use crate::artifacts::Artifacts;
use crate::fault::{Fault, Sorted};
use crate::installation::{Installation, external_id};
use crate::target::{CONNECT_TIMEOUT, Target};
use crate::user::{Reach, User};

/// The most that AWS grants to a role assumed by another role.
const SESSION_SECONDS: i32 = 3600;
/// A session is used only while it outlasts any invocation that could start with it.
const RENEW_BEFORE: Duration = Duration::from_secs(15 * 60);
/// Far more operations than one process has under way. The least recently used goes first.
const MOST_SESSIONS: usize = 256;
const CALL_TIMEOUT: Duration = Duration::from_secs(20);

/// What the operator has set for the engines.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// The ARN of the role through which the installation's own account is reached. The roles in
    /// other accounts are named after it.
    pub role: String,
    /// The installation's bucket, in the region that the function runs in.
    pub bucket: String,
    /// Where remote templates may come from: hosts, and `s3://` buckets.
    pub template_hosts: Vec<String>,
    /// Which repositories may reach which accounts.
    pub grants: Grants,
}

/// The way into the targets. Keep it across invocations: it holds credentials and connections.
///
/// Each operation has a session of its own, `stackhook-TOKEN`, so that CloudTrail leads back to it.
pub struct Access {
    own: SdkConfig,
    sts: aws_sdk_sts::Client,
    settings: Settings,
    sessions: Mutex<VecDeque<Session>>,
    /// If there is one, no role is assumed.
    user: Option<Reach>,
}

struct Session {
    token: String,
    renew_at: SystemTime,
    target: Arc<Target>,
}

impl Access {
    /// Makes no call. `own` holds the function's own credentials and region.
    pub fn new(own: &SdkConfig, settings: Settings) -> Self {
        // Few attempts, and short ones: a worker is paid by the second, and the driver backs off.
        let timeouts = TimeoutConfig::builder()
            .connect_timeout(CONNECT_TIMEOUT)
            .operation_timeout(CALL_TIMEOUT);
        let mut config = own
            .to_builder()
            .retry_config(RetryConfig::standard().with_max_attempts(3))
            .timeout_config(timeouts.build());
        config.set_http_client(own.http_client().or_else(shared_connections));
        let own = config.build();
        let (sts, sessions) = (aws_sdk_sts::Client::new(&own), Mutex::default());
        Self { sts, own, settings, sessions, user: None }
    }

    /// Makes no call. `own` holds the credentials and region of `user`.
    pub fn as_user(own: &SdkConfig, user: User) -> Self {
        let settings = Settings {
            role: String::new(),
            bucket: user.bucket.as_ref().map(|bucket| bucket.name.clone()).unwrap_or_default(),
            template_hosts: user.template_hosts.clone(),
            grants: Grants::default(),
        };
        Self { user: Some(Reach::new(user)), ..Self::new(own, settings) }
    }

    /// What the operator has set.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// What a client under the function's own role is made from.
    pub fn own(&self) -> &SdkConfig {
        &self.own
    }

    /// The region of the installation and its bucket.
    pub fn home_region(&self) -> &str {
        self.own.region().map_or("us-east-1", AsRef::as_ref)
    }

    /// The account and region of `job`, under its session.
    pub async fn target(&self, job: &Job<'_>) -> Result<Arc<Target>, Fault> {
        if let Some(user) = &self.user {
            return user.target(&self.own, job.identity);
        } else if let Some(target) = self.known(job) {
            return Ok(target);
        }
        let credentials = self.credentials(job).await?;
        let renew_at = credentials.expiry().and_then(|expiry| expiry.checked_sub(RENEW_BEFORE));
        let target = Arc::new(Target::new(&self.own, job.identity, credentials));
        let mut sessions = self.sessions();
        sessions.truncate(MOST_SESSIONS - 1);
        sessions.push_front(Session {
            token: job.token.to_owned(),
            renew_at: renew_at.unwrap_or(SystemTime::UNIX_EPOCH),
            target: Arc::clone(&target),
        });
        Ok(target)
    }

    /// A new session of `job`, which lasts an hour. For programs that run outside the function.
    pub async fn credentials(&self, job: &Job<'_>) -> Result<Credentials, Fault> {
        self.narrowed_credentials(job, None).await
    }

    /// Like [`Access::credentials`], limited to what the session `policy` also allows.
    pub async fn narrowed_credentials(
        &self,
        job: &Job<'_>,
        policy: Option<String>,
    ) -> Result<Credentials, Fault> {
        self.assume(job.repo, job.identity.account(), job.token, policy).await
    }

    /// Why work for `repo` would not get its role in `account`, if it would not.
    pub async fn refusal(&self, repo: &Repo, account: &str) -> Option<String> {
        self.assume(repo, account, "doctor", None).await.err().map(|fault| fault.to_string())
    }

    async fn assume(
        &self,
        repo: &Repo,
        account: &str,
        token: &str,
        policy: Option<String>,
    ) -> Result<Credentials, Fault> {
        let role = self.role(repo, account)?;
        let request = (self.sts.assume_role())
            .role_arn(&role)
            .role_session_name(format!("stackhook-{token}"))
            .external_id(external_id(repo))
            .set_policy(policy)
            .duration_seconds(SESSION_SECONDS);
        let answer = match request.send().await.sorted(&format!("AssumeRole on {role}")) {
            Err(fault) if fault.is("AccessDenied") && account != self.home_account() => {
                return Err(self.distrusted(repo, account, fault).await);
            }
            other => other?,
        };
        let granted = answer
            .credentials
            .ok_or_else(|| Fault::Passing("AssumeRole gave no credentials.".to_owned()))?;
        Ok(Credentials::new(
            granted.access_key_id,
            granted.secret_access_key,
            Some(granted.session_token),
            SystemTime::try_from(granted.expiration).ok(),
            "stackhook",
        ))
    }

    /// A bucket in the account and region of `job`, as Lambda and CodeDeploy need it for code.
    pub async fn artifacts(&self, job: &Job<'_>) -> Result<Artifacts, Fault> {
        let target = self.target(job).await?;
        if let Some(user) = &self.user {
            return user.artifacts(target);
        } else if self.is_at_home(job) && target.region() == self.home_region() {
            return Ok(Artifacts::new(target, self.settings.bucket.clone()));
        }
        let installation = self.installation()?;
        let bucket = installation.bucket(target.account(), target.region());
        let advice = installation.missing_bucket(target.account(), target.region());
        Ok(Artifacts::new(target, bucket).if_missing(advice))
    }

    /// A bucket for what may come from any region, such as templates. It spares the installation's
    /// account a bucket in each.
    pub async fn documents(&self, job: &Job<'_>) -> Result<Artifacts, Fault> {
        if let Some(user) = &self.user {
            return Ok(user.documents(self.target(job).await?));
        } else if !self.is_at_home(job) {
            return self.artifacts(job).await;
        }
        let home = self.target(job).await?.in_region(self.home_region());
        Ok(Artifacts::new(home, self.settings.bucket.clone()))
    }

    fn sessions(&self) -> MutexGuard<'_, VecDeque<Session>> {
        self.sessions.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn known(&self, job: &Job<'_>) -> Option<Arc<Target>> {
        let (mut sessions, now) = (self.sessions(), SystemTime::now());
        sessions.retain(|session| now < session.renew_at);
        let place = (job.identity.account(), job.identity.region());
        let at = sessions.iter().position(|Session { token, target, .. }| {
            token == job.token && (target.account(), target.region()) == place
        })?;
        let session = sessions.remove(at)?;
        let target = Arc::clone(&session.target);
        sessions.push_front(session);
        Some(target)
    }

    fn is_at_home(&self, job: &Job<'_>) -> bool {
        self.home_account() == job.identity.account()
    }

    fn home_account(&self) -> &str {
        self.settings.role.split(':').nth(4).unwrap_or_default()
    }

    /// Dispatch refuses first, but only this binds the work that was ordered under older settings.
    fn role(&self, repo: &Repo, account: &str) -> Result<String, Fault> {
        let home = self.home_account();
        if let Some(refusal) = self.settings.grants.refusal(repo, account, home) {
            return Err(Fault::permanent(refusal));
        }
        if account == home {
            return Ok(self.settings.role.clone());
        }
        Ok(self.installation()?.role(account))
    }

    fn installation(&self) -> Result<Installation<'_>, Fault> {
        let role = &self.settings.role;
        Installation::of(role).ok_or_else(|| {
            Fault::permanent(format!(
                "The role {role} is not one of infra/target.yaml, so other accounts and regions \
                 cannot be found from it. Deploy stackhook from infra/template.yaml."
            ))
        })
    }

    /// Adds to `refusal` what the role must trust.
    async fn distrusted(&self, repo: &Repo, account: &str, refusal: Fault) -> Fault {
        let caller = self.sts.get_caller_identity().send().await.sorted("GetCallerIdentity");
        match (caller, self.installation()) {
            (Ok(caller), Ok(installation)) => {
                let caller = caller.arn().unwrap_or_default();
                let advice = installation.missing_trust(account, caller, repo);
                refusal.reworded(|text| format!("{advice}\n{text}"))
            }
            (Err(passing @ Fault::Passing(_)), _) => passing,
            _ => refusal,
        }
    }
}

/// The SDK's own HTTP client. Left to itself, each operation's clients would connect anew.
fn shared_connections() -> Option<SharedHttpClient> {
    let plugin = default_http_client_plugin_v2(BehaviorVersion::latest())?;
    let none = RuntimeComponentsBuilder::new("stackhook");
    plugin.runtime_components(&none).http_client()
}
