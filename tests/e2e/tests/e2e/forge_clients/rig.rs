//! A forge, its people, and stackhook's client for it.

use std::path::PathBuf;

use anyhow::{Context, Result};
use reqwest::Method;
use serde_json::{Value, json};
use stackhook_domain::ids::{Repo as RepoId, Sha};
use stackhook_driver::ports::forge::{Forge, State, Status, User};
use stackhook_forge::{Kind, Settings, connect};
use stackhook_world::access::{ForgeAccess, ForgeKind, Person, Tokens};
use stackhook_world::description::Description;
use stackhook_world::gitea::{Gitea, PASSWORD};
use stackhook_world::harness::{MAIN, PLAN, Repo, World};
use stackhook_world::process::http_client;
use stackhook_world::relay::Relay;
use stackhook_world::standin::{self, EVERYWHERE, Faults, Options, StandIn};

/// All that docs/gitea.md asks for.
const GITEA_SCOPES: [&str; 4] =
    ["write:repository", "write:issue", "read:user", "read:organization"];

pub struct Rig {
    /// For the people's side. It has no AWS.
    pub world: World,
    pub forge: Box<dyn Forge>,
    pub settings: Settings,
    pub secret: String,
    server: Server,
    _relay: Relay,
}

enum Server {
    Gitea { _running: Gitea },
    StandIn(StandIn),
}

impl Rig {
    pub async fn gitea() -> Result<Self> {
        let relay = Relay::start().await?;
        let gitea = Gitea::start_behind(Some(relay.front_url())).await?;
        let bot = Person::Bot.login();
        let tokens = format!("{}/api/v1/users/{bot}/tokens", gitea.access().url);
        let create = http_client()?.post(tokens).basic_auth(bot, Some(PASSWORD));
        let create = create.json(&json!({ "name": "least", "scopes": GITEA_SCOPES }));
        let created: Value = create.send().await?.error_for_status()?.json().await?;
        let token = created["sha1"].as_str().context("Gitea made no token")?;
        relay.forward_calls(&gitea.access().url, token);
        let access = ForgeAccess { url: relay.front_url().into(), ..gitea.access().clone() };
        let settings = Settings::new(Kind::Gitea, &access.url);
        Self::new(access, settings, token.into(), Server::Gitea { _running: gitea }, relay).await
    }

    pub async fn on(options: Options) -> Result<Self> {
        let stand_in = StandIn::start(options).await?;
        let standin::Access { kind, url, org, tokens, ca_pem, app, .. } = stand_in.access().clone();
        let (kind, client) = match kind {
            standin::Kind::GitHub => (ForgeKind::Github, Kind::GitHub),
            standin::Kind::GitLab => (ForgeKind::Gitlab, Kind::GitLab),
        };
        let standin::Tokens { admin, author, reviewer, reader, bot, .. } = tokens;
        let settings = Settings {
            app_id: app.as_ref().map(|app| app.id.to_string()),
            authority: ca_pem.clone(),
            ..Settings::new(client, &url)
        };
        let secret = app.map_or_else(|| bot.clone(), |app| app.key_pem);
        let tokens = Tokens { admin, author, reviewer, reader, bot };
        let access = ForgeAccess { kind, url, org, tokens, authority: ca_pem };
        Self::new(access, settings, secret, Server::StandIn(stand_in), Relay::start().await?).await
    }

    async fn new(
        access: ForgeAccess,
        settings: Settings,
        secret: String,
        server: Server,
        relay: Relay,
    ) -> Result<Self> {
        let description = Description {
            app_key: None,
            aws_endpoint: relay.url().into(),
            forge: access,
            stand_in_control: None,
            webhook: None,
            console: None,
            relay: relay.url().into(),
            cli: PathBuf::new(),
            logs: PathBuf::new(),
        };
        let world = World::attach(description).await?;
        let forge = connect(&settings, secret.clone())?;
        Ok(Self { world, forge, settings, secret, server, _relay: relay })
    }

    pub fn stand_in(&self) -> &StandIn {
        match &self.server {
            Server::StandIn(stand_in) => stand_in,
            Server::Gitea { .. } => panic!("Gitea has no controls"),
        }
    }

    pub async fn set_faults(&self, faults: Faults) -> Result<()> {
        self.stand_in().control().set_faults(EVERYWHERE, &faults).await
    }

    /// A new repository, as people and as stackhook know it.
    pub async fn repository(&self, purpose: &str) -> Result<(Repo, RepoId)> {
        let repo = self.world.repository(purpose).await?;
        let id = RepoId::at(&repo.path());
        Ok((repo, id))
    }

    pub async fn user(&self, who: Person) -> Result<User> {
        let user = self.world.api().call(who, Method::GET, "user", Value::Null).await?;
        Ok(User { id: user["id"].as_u64().context("no id")?, login: who.login().into() })
    }

    /// The result of `work`, and the client's calls meanwhile as `METHOD PATH STATUS`.
    pub async fn counting<T>(&self, work: impl Future<Output = T>) -> Result<(T, Vec<String>)> {
        let before = self.calls().await?.len();
        let result = work.await;
        Ok((result, self.calls().await?.split_off(before)))
    }

    async fn calls(&self) -> Result<Vec<String>> {
        match &self.server {
            Server::Gitea { .. } => self.world.forge_calls().await,
            Server::StandIn(stand_in) => Ok(stand_in.control().calls(EVERYWHERE).await?.log),
        }
    }
}

/// The status `stackhook/plan` on a request's head.
pub fn plan_status<'a>(
    commit: &'a Sha,
    request: u64,
    state: State,
    description: &'a str,
) -> Status<'a> {
    let request = Some(request);
    Status {
        commit,
        request,
        branch: MAIN,
        name: PLAN,
        state,
        description,
        link: None,
        receipt: None,
    }
}
