//! The GitHub and GitLab stand-ins keep the contracts that other tests rely on.

mod faults;
mod github;
mod gitlab;
mod hooks;
mod libraries;

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::header::HeaderMap;
use serde_json::{Value, json};
use stackhook_world::standin::{Faults, Hook, Kind, Options, Sent, StandIn, Tokens, openapi};
use stackhook_world::tools::Tool;
use tempfile::TempDir;

const REPO: &str = "acme/shop";
const SECRET: &str = "s3cret";

/// A stand-in with the private repository [`REPO`], and the author's clone of it.
struct Bench {
    forge: StandIn,
    tokens: Tokens,
    client: reqwest::Client,
    clone: TempDir,
}

struct Answer {
    status: u16,
    headers: HeaderMap,
    bytes: Vec<u8>,
    json: Value,
}

impl Answer {
    fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    fn next_page(&self) -> Option<&str> {
        let link = self.header("link").split(", ").find(|link| link.ends_with("rel=\"next\""))?;
        Some(link.split_once('>')?.0.trim_start_matches('<'))
    }
}

impl Bench {
    async fn start(options: Options) -> Result<Self> {
        let forge = StandIn::start(Options { record: true, ..options }).await?;
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).user_agent("tests");
        let client = client.redirect(reqwest::redirect::Policy::none()).build()?;
        let (tokens, clone) = (forge.access().tokens.clone(), TempDir::new()?);
        let bench = Self { forge, tokens, client, clone };
        let (path, body) = bench.either(
            ("/orgs/acme/repos", json!({ "name": "shop", "private": true })),
            ("/projects", json!({ "path": "shop", "namespace_path": "acme" })),
        );
        bench.must(&bench.tokens.admin, "POST", path, body).await?;
        bench.git(&["init", "--initial-branch", "main"])?;
        bench.git(&["remote", "add", "origin", &bench.remote(&bench.tokens.author)])?;
        bench.push("main", &[("README.md", "Shop\n")])?;
        Ok(bench)
    }

    /// With a hook that is answered with `status`.
    async fn with_hook(options: Options, status: u16) -> Result<Self> {
        let bench = Self::start(options).await?;
        let hook = Hook { url: receiver(status).await?, secret: SECRET.into() };
        bench.forge.control().add_org_hook(&hook).await?;
        Ok(bench)
    }

    fn either<T>(&self, github: T, gitlab: T) -> T {
        if self.forge.access().kind == Kind::GitHub { github } else { gitlab }
    }

    /// A path is below the repository unless it starts with `/` or is a whole address.
    fn request(&self, token: &str, method: &str, path: &str) -> Result<reqwest::RequestBuilder> {
        let (api, repo) =
            (&self.forge.access().api, self.either("repos/acme/shop", "projects/acme%2Fshop"));
        let url = match path {
            _ if path.starts_with("http") => path.into(),
            _ if path.starts_with('/') => format!("{api}{path}"),
            _ => format!("{api}/{repo}/{path}"),
        };
        Ok(self.client.request(method.parse()?, url).bearer_auth(token))
    }

    async fn call(&self, token: &str, method: &str, path: &str, body: Value) -> Result<Answer> {
        let request = self.request(token, method, path)?;
        send(if body.is_null() { request } else { request.json(&body) }).await
    }

    async fn must(&self, token: &str, method: &str, path: &str, body: Value) -> Result<Value> {
        let answer = self.call(token, method, path, body).await?;
        ensure!(answer.status < 300, "{method} {path}: {} {}", answer.status, answer.json);
        Ok(answer.json)
    }

    /// The bot reads.
    async fn get(&self, path: &str) -> Result<Answer> {
        self.call(&self.tokens.bot, "GET", path, Value::Null).await
    }

    /// The bot writes.
    async fn post(&self, path: &str, body: Value) -> Result<Answer> {
        self.call(&self.tokens.bot, "POST", path, body).await
    }

    /// The bot reads every page, and gives the pages.
    async fn pages(&self, path: &str) -> Result<Vec<Vec<Value>>> {
        let (mut pages, mut next) = (Vec::new(), Some(path.to_owned()));
        while let Some(path) = next {
            let answer = self.get(&path).await?;
            pages.push(answer.json.as_array().context("not a list")?.clone());
            next = answer.next_page().map(Into::into);
        }
        Ok(pages)
    }

    async fn set(&self, faults: Faults) -> Result<()> {
        self.forge.control().set_faults(REPO, &faults).await
    }

    fn remote(&self, token: &str) -> String {
        format!(
            "{}/{REPO}.git",
            self.forge.access().url.replace("://", &format!("://user:{token}@"))
        )
    }

    fn git(&self, arguments: &[&str]) -> Result<String> {
        let mut git = isolated("git", self.clone.path());
        output_of(
            git.args(["-c", "user.name=author", "-c", "user.email=author@example.com"])
                .args(arguments),
        )
    }

    /// Commits files on top of the last commit, pushes that to a branch, and gives its id.
    fn push(&self, branch: &str, files: &[(&str, &str)]) -> Result<String> {
        for (path, text) in files {
            let path = self.clone.path().join(path);
            std::fs::create_dir_all(path.parent().context("a file has a folder")?)?;
            std::fs::write(path, text)?;
        }
        self.git(&["add", "--all"])?;
        self.git(&["commit", "--allow-empty", "--message", "Change"])?;
        self.git(&["push", "--force", "origin", &format!("HEAD:refs/heads/{branch}")])?;
        self.git(&["rev-parse", "HEAD"])
    }

    /// The author pushes a file to a branch and opens a request. Gives its head.
    async fn propose(&self, branch: &str) -> Result<String> {
        let head = self.push(branch, &[(&format!("{branch}.txt"), "new\n")])?;
        let (path, body) = self.either(
            ("pulls", json!({ "title": branch, "head": branch, "base": "main" })),
            (
                "merge_requests",
                json!({ "title": branch, "source_branch": branch, "target_branch": "main" }),
            ),
        );
        self.must(&self.tokens.author, "POST", path, body).await?;
        Ok(head)
    }

    /// The bot comments on the first request.
    async fn comment(&self, text: &str) -> Result<Answer> {
        self.post(
            self.either("issues/1/comments", "merge_requests/1/notes"),
            json!({ "body": text }),
        )
        .await
    }

    /// Waits until so many hooks have been sent, and gives all that were.
    async fn delivered(&self, count: usize) -> Result<Vec<Sent>> {
        let waiting = async {
            loop {
                let sent = self.forge.control().deliveries(REPO).await?;
                if sent.len() >= count {
                    return Ok(sent);
                }
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(60), waiting).await.context("waiting for hooks")?
    }

    /// The paths in an archive, below its top folder.
    fn unpack(&self, archive: &[u8]) -> Result<Vec<String>> {
        let file = self.clone.path().join(".git/archive.tar.gz");
        std::fs::write(&file, archive)?;
        let listing = output_of(Command::new("tar").arg("-tzf").arg(file))?;
        let paths = listing.lines().filter_map(|line| line.split_once('/')).map(|(_, path)| path);
        Ok(paths.filter(|path| !path.is_empty()).map(Into::into).collect())
    }
}

async fn send(request: reqwest::RequestBuilder) -> Result<Answer> {
    let response = request.send().await?;
    let (status, headers) = (response.status().as_u16(), response.headers().clone());
    let bytes = response.bytes().await?.to_vec();
    Ok(Answer { status, headers, json: serde_json::from_slice(&bytes).unwrap_or_default(), bytes })
}

/// The address of a server that answers every hook with `status`.
async fn receiver(status: u16) -> Result<String> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let (url, status) =
        (format!("http://{}/", listener.local_addr()?), reqwest::StatusCode::from_u16(status)?);
    let router = axum::Router::new().fallback(move |_: axum::body::Bytes| async move { status });
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(url)
}

/// A program that sees none of the machine's settings, proxies included.
fn isolated(program: impl AsRef<Path>, home: &Path) -> Command {
    let mut command = Command::new(program.as_ref());
    command.current_dir(home).env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command.env("HOME", home).envs([("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_TERMINAL_PROMPT", "0")]);
    command
}

fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?.trim().into())
}

fn check_openapi(forge: &StandIn) -> Result<()> {
    let folder = Tool::Clients.folder();
    let description = openapi::description(folder.parent().context("tools have a folder")?)?;
    forge.check_openapi(&description).map(drop)
}

fn legacy() -> Options {
    Options { legacy: true, ..Options::new(Kind::GitLab) }
}

fn cloud(kind: Kind) -> Options {
    Options { cloud: true, ..Options::new(kind) }
}

/// One field of each item.
fn column(items: &Value, field: &str) -> Value {
    items.as_array().into_iter().flatten().map(|item| item[field].clone()).collect()
}
