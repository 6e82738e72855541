//! Headless Chromium, driven through WebDriver. It reaches nothing but loopback.

use std::env;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use crate::ministack::require_loopback;
use crate::process::{Scratch, Server, free_port, http_client};

const PATIENCE: Duration = Duration::from_secs(120);
/// WebDriver's name for the id of an element.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";
const FLAGS: [&str; 11] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--hide-scrollbars",
];

/// What a page is shown on.
#[derive(Clone, Copy, Debug)]
pub struct Screen {
    pub width: u32,
    pub height: u32,
    pub dark: bool,
}

impl Screen {
    pub const DESKTOP: Self = Self { width: 1200, height: 760, dark: false };
    pub const DARK: Self = Self { dark: true, ..Self::DESKTOP };
    pub const PHONE: Self = Self { width: 375, height: 812, dark: false };
}

/// One window, with an empty profile. It ends on drop.
pub struct Browser {
    http: reqwest::Client,
    session: String,
    _driver: Server,
    _folder: Scratch,
}

impl Browser {
    /// Starts one with a [`Screen::DESKTOP`].
    pub async fn start() -> Result<Self> {
        let chromium = program("STACKHOOK_CHROMIUM", "chromium")?;
        let mut command = Command::new(program("STACKHOOK_CHROMEDRIVER", "chromedriver")?);
        let (folder, port) = (Scratch::new("browser")?, free_port()?);
        let (home, root) = (folder.path(), format!("http://127.0.0.1:{port}"));
        command
            .arg(format!("--port={port}"))
            .env_clear()
            .envs(env::var_os("PATH").map(|path| ("PATH", path)))
            .envs([("HOME", home), ("TMPDIR", home)]);
        let health = format!("{root}/status");
        let driver = Server::start(command, home.join("driver.log"), &health).await?;

        let profile = format!("--user-data-dir={}", home.join("profile").display());
        let mut flags = Vec::from(FLAGS);
        flags.push(&profile);
        // As root it does not start otherwise.
        flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let wanted = json!({ "capabilities": { "alwaysMatch": {
            "goog:loggingPrefs": { "browser": "SEVERE" },
            "goog:chromeOptions": {
                "binary": chromium,
                "args": flags,
                "prefs": { "credentials_enable_service": false },
            },
        }}});
        let http = http_client()?;
        let made = answer(http.post(format!("{root}/session")).json(&wanted)).await?;
        let id = made["sessionId"].as_str().context("ChromeDriver gave no session")?;
        let session = format!("{root}/session/{id}");
        let browser = Self { http, session, _driver: driver, _folder: folder };
        browser.show_on(Screen::DESKTOP).await?;
        Ok(browser)
    }

    /// Goes to an address.
    pub async fn visit(&self, url: &str) -> Result<()> {
        require_loopback(url)?;
        self.post("url", json!({ "url": url })).await.map(drop)
    }

    /// The value of a JavaScript expression on the page.
    pub async fn evaluate(&self, expression: &str) -> Result<Value> {
        let script = json!({ "script": format!("return {expression}"), "args": [] });
        self.post("execute/sync", script).await
    }

    /// What a person can read on the page, with one space between words.
    pub async fn text(&self) -> Result<String> {
        let text = self.evaluate("document.body.innerText").await?;
        Ok(text.as_str().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" "))
    }

    /// Waits until the page has `text`. It never reloads the page.
    pub async fn shows(&self, text: &str) -> Result<()> {
        self.patiently(async || {
            ensure!(self.text().await?.contains(text), "the page lacks {text:?}");
            Ok(())
        })
        .await
    }

    /// Waits until it is at `url`.
    pub async fn arrives_at(&self, url: &str) -> Result<()> {
        self.patiently(async || {
            ensure!(self.evaluate("location.href").await? == url, "it did not come to {url}");
            Ok(())
        })
        .await
    }

    /// Clicks the first link or button whose text starts with `label`, once there is one.
    pub async fn press(&self, label: &str) -> Result<()> {
        let control = "(self::a or self::button or self::summary) and not(@disabled)";
        let path = format!("//*[{control} and starts-with(normalize-space(), '{label}')]");
        self.act_on("xpath", &path, "click", json!({})).await
    }

    /// Clicks what a CSS selector finds, once it does.
    pub async fn click(&self, selector: &str) -> Result<()> {
        self.act_on("css selector", selector, "click", json!({})).await
    }

    /// Types into the field with this name. A line break is the Enter key.
    pub async fn fill(&self, name: &str, text: &str) -> Result<()> {
        let field = format!("input[name={name}]");
        self.act_on("css selector", &field, "value", json!({ "text": text })).await
    }

    /// Presses keys, wherever the focus is.
    pub async fn type_keys(&self, keys: &str) -> Result<()> {
        let stroke = |key| ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key }));
        let strokes: Vec<_> = keys.chars().flat_map(stroke).collect();
        let keyboard = json!({ "type": "key", "id": "keyboard", "actions": strokes });
        self.post("actions", json!({ "actions": [keyboard] })).await.map(drop)
    }

    /// Changes the window's size and colours.
    pub async fn show_on(&self, Screen { width, height, dark }: Screen) -> Result<()> {
        let size =
            json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        let scheme = if dark { "dark" } else { "light" };
        let colours = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        for (name, params) in [("setDeviceMetricsOverride", size), ("setEmulatedMedia", colours)] {
            let command = json!({ "cmd": format!("Emulation.{name}"), "params": params });
            self.post("goog/cdp/execute", command).await?;
        }
        Ok(())
    }

    /// The window, as a PNG.
    pub async fn screenshot(&self) -> Result<Vec<u8>> {
        let picture = answer(self.http.get(format!("{}/screenshot", self.session))).await?;
        Ok(STANDARD.decode(picture.as_str().unwrap_or_default())?)
    }

    /// The errors since the last call: of scripts, of requests, and against a content policy.
    pub async fn errors(&self) -> Result<Vec<String>> {
        let log = self.post("se/log", json!({ "type": "browser" })).await?;
        let entries = log.as_array().into_iter().flatten();
        Ok(entries.filter_map(|entry| entry["message"].as_str()).map(str::to_owned).collect())
    }

    async fn act_on(&self, using: &str, sought: &str, action: &str, body: Value) -> Result<()> {
        self.patiently(async || {
            let found = self.post("element", json!({ "using": using, "value": sought })).await?;
            let id = found[ELEMENT].as_str().context("no element")?;
            self.post(&format!("element/{id}/{action}"), body.clone()).await.map(drop)
        })
        .await
    }

    /// Tries again, since a page may be on its way, or be replacing a part of itself.
    async fn patiently(&self, attempt: impl AsyncFn() -> Result<()>) -> Result<()> {
        let started = Instant::now();
        while let Err(error) = attempt().await {
            if started.elapsed() > PATIENCE {
                let (address, text) = (self.evaluate("location.href").await?, self.text().await?);
                bail!("{error:#}\n--- {address}\n{text}");
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        Ok(())
    }

    async fn post(&self, path: &str, body: Value) -> Result<Value> {
        answer(self.http.post(format!("{}/{path}", self.session)).json(&body)).await
    }
}

async fn answer(request: RequestBuilder) -> Result<Value> {
    let answer = request.send().await?;
    let accepted = answer.status().is_success();
    let value = answer.json::<Value>().await?["value"].take();
    ensure!(accepted, "ChromeDriver: {}", value["message"].as_str().unwrap_or_default());
    Ok(value)
}

/// The program that `setting` names, by its path or its name on `PATH`.
fn program(setting: &str, usual: &str) -> Result<PathBuf> {
    let name = env::var(setting).ok().filter(|name| !name.is_empty());
    let (name, path) = (name.as_deref().unwrap_or(usual), env::var_os("PATH").unwrap_or_default());
    let found = env::split_paths(&path).map(|folder| folder.join(name)).find(|it| it.is_file());
    found.with_context(|| {
        format!(
            "`{name}` is missing. Install Chromium and ChromeDriver (on Debian: `apt-get install \
             chromium chromium-driver`), or give its absolute path in {setting}"
        )
    })
}
