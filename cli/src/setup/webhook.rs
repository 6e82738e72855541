//! The installation's public address.

use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, bail};
use reqwest::redirect::Policy;
use stackhook_hooks::{Ping, Secrets, Sender};

use super::Secret;
use crate::installed::Installed;

/// A warm function reads its secrets again at most every ten seconds.
const PATIENCE: Duration = Duration::from_secs(12);
const PAUSE: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(15);

pub(crate) struct Webhook {
    pub(crate) url: String,
    pub(crate) secrets: Secret,
    sender: Sender,
}

impl Webhook {
    /// `None` if the installation polls.
    pub(crate) fn of(installed: &Installed) -> Result<Option<Self>> {
        if installed.parameter("Trigger") == "polling" {
            return Ok(None);
        }
        Ok(Some(Self {
            url: installed.output("WebhookUrl")?,
            secrets: Secret::required(installed, "WebhookSecretParameter")?,
            sender: installed.parameter("Forge").parse().map_err(Error::msg)?,
        }))
    }

    /// The secret that hooks are given: of several, the first.
    pub(crate) async fn secret(&self) -> Result<Option<String>> {
        let stored = Secrets::parse(&self.secrets.read().await?.unwrap_or_default());
        Ok(stored.iter().next().map(str::to_owned))
    }

    /// Succeeds once the function takes a hook that is signed with `secret`.
    pub(crate) async fn ping(&self, secret: &str) -> Result<()> {
        let client =
            reqwest::Client::builder().redirect(Policy::none()).timeout(TIMEOUT).build()?;
        let (Ping { headers, body }, url) = (Ping::new(self.sender, secret), &self.url);
        let start = Instant::now();
        loop {
            let post = client.post(url).body(body);
            let post = headers.iter().fold(post, |post, (name, value)| post.header(*name, value));
            let answer = post.send().await.with_context(|| format!("cannot reach {url}"))?;
            match answer.status().as_u16() {
                200 => return Ok(()),
                401 | 503 if start.elapsed() < PATIENCE => tokio::time::sleep(PAUSE).await,
                401 | 503 => bail!("the webhook cannot read the secret in {}", self.secrets.name),
                status => bail!("{url} answers {status} to a signed hook"),
            }
        }
    }
}
