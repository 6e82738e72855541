//! A handle on a running world.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use aws_config::SdkConfig;
use clap::ValueEnum;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::api::ForgeApi;
use super::launch::Launched;
use crate::access::{ForgeAccess, ForgeKind};
use crate::aws::AwsControl;
use crate::description::Description;
use crate::installation::{CONSOLE, FUNCTIONS};
use crate::ministack::{require_loopback, sdk_config};
use crate::relay::RelayControl;
use crate::standin;
use crate::supervisor::WorldOptions;
use crate::tools::checkout;

/// More tests at once would only slow each other down on the emulator.
static SEATS: Semaphore = Semaphore::const_new(2);
/// The shared worlds, by forge, and the one with a console. They end with the process.
static SHARED: Mutex<BTreeMap<&str, SharedWorld>> = Mutex::new(BTreeMap::new());

type SharedWorld = Result<(Launched, Description), String>;

/// A running world: a forge, AWS, and stackhook installed between them.
#[derive(Clone)]
pub struct World {
    pub(super) description: Arc<Description>,
    pub(super) api: ForgeApi,
    pub(super) aws: SdkConfig,
    pub(super) relay: RelayControl,
    pub(super) patience: Duration,
    _supervisor: Option<Arc<Launched>>,
    _seat: Option<Arc<SemaphorePermit<'static>>>,
}

impl World {
    /// The world that tests share, two at a time. Call it once per test.
    ///
    /// With `STACKHOOK_TEST_WORLD=.local` it is the one that `make dev` started.
    pub async fn shared() -> Result<Self> {
        Self::shared_or_on(ForgeKind::Gitea).await
    }

    /// The same, for tests in which the forge is beside the point. Unless one is chosen they get the
    /// GitHub stand-in, since most of a test's time on Gitea is Gitea's.
    pub async fn quick() -> Result<Self> {
        Self::shared_or_on(ForgeKind::Github).await
    }

    async fn shared_or_on(default: ForgeKind) -> Result<Self> {
        match setting("STACKHOOK_TEST_WORLD") {
            Some(folder) => Self::seated(Description::load(&checkout().join(folder))?).await,
            None => Self::shared_on(Self::chosen_forge()?.unwrap_or(default)).await,
        }
    }

    /// The forge for tests that work on any: `STACKHOOK_TEST_FORGE`, or Gitea.
    pub fn test_forge() -> Result<ForgeKind> {
        Ok(Self::chosen_forge()?.unwrap_or(ForgeKind::Gitea))
    }

    fn chosen_forge() -> Result<Option<ForgeKind>> {
        let Some(forge) = setting("STACKHOOK_TEST_FORGE") else { return Ok(None) };
        let unknown = |_| anyhow!("STACKHOOK_TEST_FORGE is {forge}, not gitea, github or gitlab");
        ForgeKind::from_str(&forge, true).map(Some).map_err(unknown)
    }

    /// The world that tests of one forge share.
    pub async fn shared_on(forge: ForgeKind) -> Result<Self> {
        Self::shared_as(forge.name(), WorldOptions::new(forge)).await
    }

    /// The world that the console's tests share, or the one that `STACKHOOK_TEST_WORLD` names.
    pub async fn with_console() -> Result<Self> {
        if setting("STACKHOOK_TEST_WORLD").is_some() {
            return Self::shared().await;
        }
        let options = WorldOptions { console: true, ..WorldOptions::new(ForgeKind::Gitea) };
        Self::shared_as(CONSOLE, options).await
    }

    async fn shared_as(name: &'static str, options: WorldOptions) -> Result<Self> {
        let description = tokio::task::spawn_blocking(move || {
            let mut worlds = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
            let world = worlds
                .entry(name)
                .or_insert_with(|| Launched::start(&options).map_err(|error| format!("{error:#}")));
            world.as_ref().map(|(_, description)| description.clone()).map_err(|e| anyhow!("{e}"))
        });
        Self::seated(description.await??).await
    }

    /// A world of its own, which ends when the last handle on it is dropped.
    pub async fn start(options: WorldOptions) -> Result<Self> {
        let (launched, description) =
            tokio::task::spawn_blocking(move || Launched::start(&options)).await??;
        Ok(Self { _supervisor: Some(Arc::new(launched)), ..Self::attach(description).await? })
    }

    /// A world that something else keeps running.
    pub async fn attach(description: Description) -> Result<Self> {
        for endpoint in [&description.aws_endpoint, &description.relay] {
            require_loopback(endpoint)?;
        }
        Ok(Self {
            api: ForgeApi::new(description.forge.clone())?,
            aws: sdk_config(&description.aws_endpoint).await,
            relay: RelayControl::new(&description.relay)?,
            description: Arc::new(description),
            patience: Duration::from_secs(120),
            _supervisor: None,
            _seat: None,
        })
    }

    async fn seated(description: Description) -> Result<Self> {
        let seat = SEATS.acquire().await?;
        Ok(Self { _seat: Some(Arc::new(seat)), ..Self::attach(description).await? })
    }

    /// Sets how long each wait lasts before it fails. The default is two minutes.
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Its addresses and secrets.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// The forge's kind, address and tokens.
    pub fn forge(&self) -> &ForgeAccess {
        &self.description.forge
    }

    /// The address of one of the console's pages.
    pub fn console(&self, path: &str) -> Result<String> {
        let root = self.description.console.as_ref().context("this world has no console")?;
        Ok(format!("{root}{path}"))
    }

    /// The forge's own API, for what the harness has no word for.
    pub fn api(&self) -> &ForgeApi {
        &self.api
    }

    /// Counts of AWS calls, and faults.
    pub fn proxy(&self) -> Result<AwsControl> {
        AwsControl::new(&self.description.aws_endpoint)
    }

    /// The faults and observations of a GitHub or GitLab stand-in.
    pub fn stand_in(&self) -> Result<standin::Control> {
        let url = self.description.stand_in_control.as_ref();
        Ok(standin::Control::new(url.context("this world's forge is a real Gitea")?))
    }

    /// Every call that stackhook has made to the forge, oldest first.
    pub async fn forge_calls(&self) -> Result<Vec<String>> {
        match self.forge().kind {
            ForgeKind::Gitea => self.relay.calls().await,
            _ => Ok(self.stand_in()?.calls(standin::EVERYWHERE).await?.log),
        }
    }

    /// All that the functions have logged, each line after its function's name.
    pub fn logs(&self) -> Vec<String> {
        let lines_of = |function| {
            let log = std::fs::read(self.description.logs.join(format!("{function}.log")));
            let log = String::from_utf8_lossy(&log.unwrap_or_default()).into_owned();
            log.lines().map(|line| format!("{function}: {line}")).collect::<Vec<_>>()
        };
        FUNCTIONS.into_iter().chain([CONSOLE]).flat_map(lines_of).collect()
    }
}

fn setting(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
