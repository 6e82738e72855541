//! What a running world tells those who use it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::access::ForgeAccess;
use crate::ministack::{KEY, REGION};

/// Everything that the harness needs to reach a world from another process.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Description {
    /// The AWS proxy.
    pub aws_endpoint: String,
    pub forge: ForgeAccess,
    /// The private key of the GitHub App that stackhook acts as.
    #[serde(default)]
    pub app_key: Option<String>,
    /// The controls of a GitHub or GitLab stand-in.
    pub stand_in_control: Option<String>,
    /// Absent in polling mode, and unless the world comes connected.
    pub webhook: Option<Webhook>,
    /// The console's address, if it is on.
    pub console: Option<String>,
    /// The controls of the [relay](crate::relay).
    pub relay: String,
    /// The built `stackhook` command.
    pub cli: PathBuf,
    /// A folder with one log file per function.
    pub logs: PathBuf,
}

/// The webhook function's address, and the secret that hooks are signed with.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Webhook {
    pub url: String,
    pub secret: String,
}

impl Description {
    /// Reads the world that [`Self::save`] described in `folder`.
    pub fn load(folder: &Path) -> Result<Self> {
        let path = folder.join("world.json");
        let text = fs::read(&path).with_context(|| {
            format!("no world is described in {}: start one with `make dev`", path.display())
        })?;
        serde_json::from_slice(&text).with_context(|| format!("{} is damaged", path.display()))
    }

    /// Writes `env.json` for scripts, and `world.json` for the harness.
    pub fn save(&self, folder: &Path) -> Result<()> {
        fs::write(folder.join("env.json"), format!("{:#}\n", self.for_scripts()))?;
        Ok(fs::write(folder.join("world.json"), serde_json::to_vec_pretty(self)?)?)
    }

    /// Removes what [`Self::save`] wrote.
    pub fn forget(folder: &Path) {
        for name in ["env.json", "world.json"] {
            let _ = fs::remove_file(folder.join(name));
        }
    }

    fn for_scripts(&self) -> Value {
        let ForgeAccess { kind, url, org, tokens, .. } = &self.forge;
        json!({
            "aws": {
                "endpoint": self.aws_endpoint,
                "region": REGION,
                "access_key_id": KEY,
                "secret_access_key": KEY,
            },
            "forge": {
                "kind": kind,
                "url": url,
                "org": org,
                "tokens": {
                    "admin": tokens.admin,
                    "author": tokens.author,
                    "reviewer": tokens.reviewer,
                    "reader": tokens.reader,
                },
            },
            "webhook": self.webhook.clone().unwrap_or_default(),
            "console": { "url": self.console.as_deref().unwrap_or_default() },
            "cli": self.cli,
        })
    }
}
