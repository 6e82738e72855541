//! A person's clone of a repository.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::access::{ForgeAccess, Person};
use crate::process::{Scratch, output_of};

pub(super) struct WorkTree {
    folder: Scratch,
    /// Held while a commit is made, since there is one index.
    pub(super) in_use: tokio::sync::Mutex<()>,
}

impl WorkTree {
    /// An empty clone whose `origin` is the repository at `path`.
    pub(super) async fn new(forge: &ForgeAccess, path: &str, owner: Person) -> Result<Self> {
        let folder = Scratch::new("clone")?;
        let login = owner.login();
        let credentials = BASE64_STANDARD.encode(format!("{login}:{}", forge.tokens.of(owner)));
        let mut settings = format!(
            "[user]\nname = {login}\nemail = {login}@example.com\n[gc]\nauto = 0\n\
             [maintenance]\nauto = false\n\
             [http]\nextraHeader = Authorization: Basic {credentials}\n"
        );
        if let Some(authority) = &forge.authority {
            let file = folder.path().join("authority.pem");
            fs::write(&file, authority)?;
            settings += &format!("sslCAInfo = {}\n", file.display());
        }
        fs::write(folder.path().join(".gitconfig"), settings)?;

        let tree = Self { folder, in_use: tokio::sync::Mutex::new(()) };
        fs::create_dir(tree.path())?;
        tree.git(&["init", "--quiet", "--initial-branch", super::MAIN]).await?;
        tree.git(&["remote", "add", "origin", &format!("{}/{path}.git", forge.url)]).await?;
        Ok(tree)
    }

    pub(super) fn path(&self) -> PathBuf {
        self.folder.path().join("work")
    }

    /// Runs git with none of the machine's own settings.
    pub(super) async fn git(&self, arguments: &[&str]) -> Result<String> {
        let mut git = Command::new("git");
        git.args(arguments)
            .current_dir(self.path())
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .env("HOME", self.folder.path())
            .envs([("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_TERMINAL_PROMPT", "0")]);
        output_of(git).await
    }
}
