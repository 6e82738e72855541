//! A real Gitea with an organisation, its teams and its people.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::access::{ForgeAccess, ForgeKind, ORG, Person, TEAM, Tokens};
use crate::process::{Scratch, Server, free_port, http_client, output_of};
use crate::tools::Tool;

/// Every account's password, for looking around in a browser.
pub const PASSWORD: &str = "stackhook";

/// An OAuth application.
#[derive(Deserialize)]
pub struct Application {
    pub client_id: String,
    pub client_secret: String,
}

/// A running Gitea. It ends on drop.
pub struct Gitea {
    access: ForgeAccess,
    http: reqwest::Client,
    server: Server,
    _folder: Scratch,
}

impl Gitea {
    /// Starts one with no repository.
    pub async fn start() -> Result<Self> {
        Self::start_behind(None).await
    }

    /// Starts one whose links lead to `public_url`, where a proxy stands.
    pub async fn start_behind(public_url: Option<&str>) -> Result<Self> {
        let folder = Scratch::new("gitea")?;
        let home = folder.path();
        let port = free_port()?;
        let url = format!("http://127.0.0.1:{port}");
        fs::write(home.join("app.ini"), settings(port, public_url.unwrap_or(&url)))?;

        output_of(gitea(home, &["migrate"])?).await?;
        let tokens = Tokens {
            admin: add_account(home, Person::Admin).await?,
            author: add_account(home, Person::Author).await?,
            reviewer: add_account(home, Person::Reviewer).await?,
            reader: add_account(home, Person::Reader).await?,
            bot: add_account(home, Person::Bot).await?,
        };
        let health = format!("{url}/api/healthz");
        let server = Server::start(gitea(home, &["web"])?, home.join("gitea.log"), &health).await?;

        let access =
            ForgeAccess { kind: ForgeKind::Gitea, url, org: ORG.into(), tokens, authority: None };
        let gitea = Self { access, http: http_client()?, server, _folder: folder };
        gitea.call(Method::POST, "orgs", json!({ "username": ORG })).await?;
        // Gitea tells only a team's members who is in it, and so who may write.
        let developers = [Person::Author, Person::Reviewer, Person::Bot];
        gitea.add_team("developers", "write", &developers).await?;
        gitea.add_team(TEAM, "write", &[Person::Reviewer, Person::Bot]).await?;
        gitea.add_team("readers", "read", &[Person::Reader]).await?;
        // Gitea tells only a repository's admins what another user may do.
        gitea.add_team("bots", "admin", &[Person::Bot]).await?;
        Ok(gitea)
    }

    /// Its address and tokens.
    pub fn access(&self) -> &ForgeAccess {
        &self.access
    }

    /// The file that it logs to.
    pub fn log(&self) -> &Path {
        self.server.log()
    }

    /// Sends the events of all the organisation's repositories to `url`.
    pub async fn add_org_hook(&self, url: &str, secret: &str) -> Result<()> {
        let hook = json!({
            "type": "gitea",
            "active": true,
            "events": ["push", "pull_request", "issue_comment"],
            "config": { "url": url, "secret": secret, "content_type": "json" },
        });
        self.call(Method::POST, &format!("orgs/{ORG}/hooks"), hook).await.map(drop)
    }

    /// Registers an OAuth application that sends people back to `callback`.
    pub async fn add_application(&self, callback: &str) -> Result<Application> {
        let wanted = json!({ "name": "stackhook", "redirect_uris": [callback], "confidential_client": true });
        let made = self.call(Method::POST, "user/applications/oauth2", wanted).await?;
        Ok(serde_json::from_value(made)?)
    }

    async fn add_team(&self, name: &str, permission: &str, members: &[Person]) -> Result<()> {
        let team = json!({
            "name": name,
            "permission": permission,
            "includes_all_repositories": true,
            "can_create_org_repo": permission == "write",
            "units": ["repo.code", "repo.issues", "repo.pulls"],
        });
        let team = self.call(Method::POST, &format!("orgs/{ORG}/teams"), team).await?;
        for member in members {
            let path = format!("teams/{}/members/{}", team["id"], member.login());
            self.call(Method::PUT, &path, json!({})).await?;
        }
        Ok(())
    }

    async fn call(&self, method: Method, path: &str, body: Value) -> Result<Value> {
        let request = self.http.request(method, format!("{}/api/v1/{path}", self.access.url));
        let answer = request.bearer_auth(&self.access.tokens.admin).json(&body).send().await?;
        let (status, text) = (answer.status(), answer.text().await?);
        ensure!(status.is_success(), "Gitea answered {status} to {path}: {text}");
        Ok(serde_json::from_str(&text).unwrap_or_default())
    }
}

/// Creates an account and returns its token.
async fn add_account(home: &Path, person: Person) -> Result<String> {
    let login = person.login();
    let mut command = gitea(home, &["admin", "user", "create", "--username", login])?;
    command
        .args(["--email", &format!("{login}@example.com"), "--password", PASSWORD])
        .args(["--must-change-password=false", "--access-token"])
        .args((person == Person::Admin).then_some("--admin"));
    let printed = output_of(command).await?;
    let is_token = |word: &&str| word.len() == 40 && word.bytes().all(|b| b.is_ascii_hexdigit());
    let token = printed.split_whitespace().find(is_token);
    token.map(str::to_owned).with_context(|| format!("Gitea printed no token:\n{printed}"))
}

fn gitea(home: &Path, arguments: &[&str]) -> Result<Command> {
    let mut command = Command::new(Tool::Gitea.program("gitea")?);
    command
        .args(arguments)
        .arg("--config")
        .arg(home.join("app.ini"))
        .current_dir(home)
        .env_clear()
        .env("PATH", format!("{}:/usr/bin:/bin", Tool::Gitea.folder().join("bin").display()))
        .envs([("HOME", home), ("TMPDIR", home), ("GITEA_WORK_DIR", home)]);
    Ok(command)
}

fn settings(port: u16, public_url: &str) -> String {
    let as_root = rustix::process::geteuid().is_root();
    // With any queue but `channel`, a hook arrives seconds late.
    format!(
        "RUN_MODE = prod
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = {as_root}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = {public_url}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
MIN_PASSWORD_LENGTH = 6
[log]
LEVEL = Warn
[actions]
ENABLED = false
[cron.update_checker]
ENABLED = false
[picture]
DISABLE_GRAVATAR = true
[webhook]
ALLOWED_HOST_LIST = loopback
DELIVER_TIMEOUT = 60
[queue]
TYPE = channel
"
    )
}
