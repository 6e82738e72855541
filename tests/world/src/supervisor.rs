//! Starts the whole local world in this process, and ends it on drop.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use aws_config::SdkConfig;
use aws_sdk_sqs::types::QueueAttributeName;
use serde::{Deserialize, Serialize};

use crate::access::{ForgeAccess, ForgeKind, ORG, Tokens};
use crate::aws::StandaloneAws;
use crate::description::{Description, Webhook};
use crate::gitea::{Application, Gitea};
use crate::installation::{self, STACK, store_secret};
use crate::ministack;
use crate::process::Scratch;
use crate::relay::Relay;
use crate::standin::{self, StandIn};

/// A schedule that does not come round while a world runs.
const NEVER: &str = "rate(365 days)";

/// How much of an operator's work is done when a world starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Readiness {
    /// There is only a forge and AWS.
    Bare,
    /// stackhook is deployed, and has no secret and no hook.
    Installed,
    /// The secrets are stored, and the organisation has a hook.
    Connected,
}

/// Which world to start.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorldOptions {
    pub forge: ForgeKind,
    /// No webhook: `Trigger=polling`.
    pub polling: bool,
    /// GitLab as it was in 13.12.
    pub legacy: bool,
    /// A stand-in serves HTTPS under a private authority.
    pub tls: bool,
    /// A stand-in is served under this path, such as `/git`.
    pub base_path: String,
    /// stackhook acts as a GitHub App.
    pub app: bool,
    /// A stand-in enforces the rate limits of the public service.
    pub cloud: bool,
    /// The web console is on. People can sign in only through Gitea.
    pub console: bool,
    pub readiness: Readiness,
    /// How soon a failed message comes again. The template's own value would outlast a test.
    pub retry_seconds: u32,
    /// Template parameters, which win over the world's own.
    pub parameters: BTreeMap<String, String>,
}

impl WorldOptions {
    /// A world with the template's own schedules.
    pub fn scheduled(forge: ForgeKind) -> Self {
        Self {
            forge,
            polling: false,
            legacy: false,
            tls: false,
            base_path: String::new(),
            app: false,
            cloud: false,
            console: false,
            readiness: Readiness::Connected,
            retry_seconds: 30,
            parameters: BTreeMap::new(),
        }
    }

    /// A world that catches up and scans for drift only when asked to.
    pub fn new(forge: ForgeKind) -> Self {
        Self::scheduled(forge).parameter("DriftSchedule", NEVER).parameter("CatchUpSchedule", NEVER)
    }

    /// Sets a template parameter.
    pub fn parameter(mut self, name: &str, value: &str) -> Self {
        self.parameters.insert(name.into(), value.into());
        self
    }
}

/// The servers of a running world.
pub struct Supervisor {
    description: Description,
    relay: Relay,
    _forge: Forge,
    _account: StandaloneAws,
    _functions: Scratch,
}

impl Supervisor {
    /// Starts a world whose functions and CLI are those in the folder `binaries`.
    pub async fn start(options: &WorldOptions, binaries: &Path) -> Result<Self> {
        let relay = Relay::start().await?;
        let secret: String = std::iter::repeat_with(fastrand::alphanumeric).take(32).collect();
        let is_hooked = !options.polling && options.readiness == Readiness::Connected;
        let hook = is_hooked.then(|| Webhook { url: relay.hook_url(), secret });
        let (account, forge) =
            tokio::try_join!(StandaloneAws::start(), Forge::start(options, &relay, hook.as_ref()))?;

        let aws = ministack::sdk_config(&account.proxy.url()).await;
        let functions = Scratch::new("functions")?;
        let parameters = configure(&aws, options, &forge, &relay, hook.as_ref()).await?;
        if options.readiness != Readiness::Bare {
            let front = hook.as_ref().map(|hook| hook.url.as_str());
            installation::deploy(&aws, binaries, functions.path(), parameters, front).await?;
            shorten_retries(&aws, options.retry_seconds).await?;
        }

        let mut webhook = hook;
        if let Some(webhook) = &mut webhook {
            let outputs = installation::outputs(&aws, STACK).await?;
            let url =
                outputs.get(installation::BEHIND_RELAY).context("the stack has no webhook")?;
            webhook.url.clone_from(url);
            relay.forward_hooks(&webhook.url);
        }
        if options.console {
            let outputs = installation::outputs(&aws, STACK).await?;
            let url = outputs.get("ConsoleUrl").context("the stack has no console")?;
            relay.forward_visits(&installation::local_function_url(&account.proxy.url(), url)?);
        }
        let description = Description {
            aws_endpoint: account.proxy.url(),
            forge: forge.access.clone(),
            app_key: forge.app.as_ref().map(|(_, key)| key.clone()),
            stand_in_control: forge.control.clone(),
            webhook,
            console: options.console.then(|| relay.console_url().into()),
            relay: relay.url().into(),
            cli: binaries.join("stackhook"),
            logs: functions.path().into(),
        };
        Ok(Self { description, relay, _forge: forge, _account: account, _functions: functions })
    }

    /// How to reach it.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// Waits for `make down`.
    pub async fn asked_to_stop(&self) {
        self.relay.asked_to_stop().await;
    }
}

/// Stores the secrets, as an operator would, and returns the template's parameters.
async fn configure(
    aws: &SdkConfig,
    options: &WorldOptions,
    forge: &Forge,
    relay: &Relay,
    hook: Option<&Webhook>,
) -> Result<BTreeMap<String, String>> {
    let mut parameters = vec![
        ("Forge", options.forge.name().to_owned()),
        ("ForgeUrl", forge.access.url.clone()),
        ("Repositories", format!("{ORG}/**")),
        ("TargetAccounts", format!("*={ORG}/fleet*")),
        ("ApplyPolicyArns", "arn:aws:iam::aws:policy/AdministratorAccess".into()),
        ("ServiceRoleArns", format!("arn:aws:iam::{}:role/*", ministack::ACCOUNT)),
    ];
    let mut token = &forge.access.tokens.bot;
    if let Some((id, key)) = &forge.app {
        parameters.push(("GitHubAppId", id.to_string()));
        token = key;
    }
    let authority = forge.access.authority.as_ref();
    parameters.extend(authority.map(|_| ("ForgeCaParameter", "/stackhook/system/forge-ca".into())));
    parameters.extend(options.polling.then(|| ("Trigger", "polling".into())));
    if let Some(application) = &forge.application {
        parameters.push(("ConsoleClientId", application.client_id.clone()));
        parameters.push(("ConsoleAddress", relay.console_url().into()));
    }
    let secrets = [
        ("forge-token", Some(token)),
        ("forge-ca", authority),
        ("webhook-secret", hook.map(|hook| &hook.secret)),
        ("console-secret", forge.application.as_ref().map(|it| &it.client_secret)),
    ];
    for (name, value) in secrets {
        if let Some(value) = value.filter(|_| options.readiness == Readiness::Connected) {
            store_secret(aws, name, value).await?;
        }
    }
    let parameters = parameters.into_iter().map(|(name, value)| (name.to_owned(), value));
    Ok(parameters.chain(options.parameters.clone()).collect())
}

async fn shorten_retries(aws: &SdkConfig, seconds: u32) -> Result<()> {
    let sqs = aws_sdk_sqs::Client::new(aws);
    for queue in installation::QUEUES {
        let url = installation::physical_id(aws, STACK, queue).await?;
        let set = sqs.set_queue_attributes().queue_url(url);
        set.attributes(QueueAttributeName::VisibilityTimeout, seconds.to_string()).send().await?;
    }
    Ok(())
}

struct Forge {
    access: ForgeAccess,
    control: Option<String>,
    /// A GitHub App's id and private key.
    app: Option<(u64, String)>,
    /// What people sign in to the console with.
    application: Option<Application>,
    _server: Box<dyn Send + Sync>,
}

impl Forge {
    async fn start(options: &WorldOptions, relay: &Relay, hook: Option<&Webhook>) -> Result<Self> {
        match options.forge {
            ForgeKind::Gitea => Self::gitea(options, relay, hook).await,
            ForgeKind::Github => Self::stand_in(standin::Kind::GitHub, options, hook).await,
            ForgeKind::Gitlab => Self::stand_in(standin::Kind::GitLab, options, hook).await,
        }
    }

    async fn gitea(options: &WorldOptions, relay: &Relay, hook: Option<&Webhook>) -> Result<Self> {
        let WorldOptions { legacy, tls, app, cloud, base_path, .. } = options;
        let plain = !(*legacy || *tls || *app || *cloud) && base_path.is_empty();
        ensure!(plain, "only the stand-ins have `legacy`, `tls`, `app`, `cloud` and `base_path`");
        let gitea = Gitea::start_behind(Some(relay.front_url())).await?;
        if let Some(hook) = hook {
            gitea.add_org_hook(&hook.url, &hook.secret).await?;
        }
        relay.forward_calls(&gitea.access().url, &gitea.access().tokens.bot);
        let mut application = None;
        if options.console {
            let callback = format!("{}/sign-in/callback", relay.console_url());
            application = Some(gitea.add_application(&callback).await?);
        }
        let access = ForgeAccess { url: relay.front_url().into(), ..gitea.access().clone() };
        Ok(Self { access, control: None, app: None, application, _server: Box::new(gitea) })
    }

    async fn stand_in(
        kind: standin::Kind,
        options: &WorldOptions,
        hook: Option<&Webhook>,
    ) -> Result<Self> {
        ensure!(!options.console, "the console needs Gitea: the stand-ins have no sign-in");
        let server = StandIn::start(standin::Options {
            legacy: options.legacy,
            tls: options.tls,
            base_path: options.base_path.clone(),
            app: options.app,
            cloud: options.cloud,
            hook: hook.cloned().map(|Webhook { url, secret }| standin::Hook { url, secret }),
            ..standin::Options::new(kind)
        })
        .await?;
        let standin::Access { url, org, tokens, ca_pem, app, control_url, .. } =
            server.access().clone();
        let standin::Tokens { admin, author, reviewer, reader, bot, .. } = tokens;
        let tokens = Tokens { admin, author, reviewer, reader, bot };
        Ok(Self {
            access: ForgeAccess { kind: options.forge, url, org, tokens, authority: ca_pem },
            control: Some(control_url),
            app: app.map(|app| (app.id, app.key_pem)),
            application: None,
            _server: Box::new(server),
        })
    }
}
