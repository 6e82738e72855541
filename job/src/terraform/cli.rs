//! The program, and how it is called.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use stackhook_terraform::{Distribution, Document, errors};

use crate::command::{Command, Output};
use crate::context::Context;
use crate::program::{Program, Release};
use crate::state::text;
use crate::tool::{Error, Result};

/// `terraform` or `tofu`.
pub(super) struct Cli {
    name: &'static str,
    path: PathBuf,
    variables: BTreeMap<&'static str, OsString>,
}

impl Cli {
    pub(super) async fn find(cx: &Context, tool: Distribution) -> Result<Self> {
        let (name, release): (_, fn(&str, &str) -> Release) = match tool {
            Distribution::Terraform => ("terraform", terraform_release),
            Distribution::OpenTofu => ("tofu", tofu_release),
        };
        let program = Program { name, version_args: &["version"], fallback: None, release };
        let variables = [("TF_IN_AUTOMATION", "1".into())];
        Ok(Self { name, path: cx.program(program).await?, variables: variables.into() })
    }

    /// Sets a variable for every later command.
    pub(super) fn set(&mut self, name: &'static str, value: impl Into<OsString>) {
        self.variables.insert(name, value.into());
    }

    pub(super) fn command<'a>(&self, cx: &'a Context) -> Command<'a> {
        cx.command(&self.path).envs(&self.variables)
    }

    /// Runs a command that must succeed.
    pub(super) async fn run(&self, cx: &Context, arguments: &[&str]) -> Result<Output> {
        let output = self.command(cx).args(arguments).run().await?;
        self.success(cx, arguments.first().unwrap_or(&""), output)
    }

    /// `output`, or the tool's own message. Its paths start from the root module, so that is named.
    pub(super) fn success(&self, cx: &Context, verb: &str, output: Output) -> Result<Output> {
        if output.code == 0 {
            return Ok(output);
        }
        let folder = Some(&*cx.order().spec.folder).filter(|it| !it.is_empty()).unwrap_or(".");
        let said = errors(&text(&output.stderr));
        Err(Error::Failed(format!("`{} {verb}` failed in {folder}/:\n{said}", self.name)))
    }

    /// Reads a plan file, or else the state, and has its secrets masked from now on.
    pub(super) async fn show(&self, cx: &Context, plan: Option<&Path>) -> Result<Document> {
        let command = self.command(cx).args(["show", "-json"]).args(plan).quiet();
        let command = if plan.is_none() { command.regardless() } else { command };
        let output = self.success(cx, "show", command.capture().await?)?;
        let document = Document::read(&output.stdout).map_err(Error::Failed)?;
        document.secrets().iter().for_each(|secret| cx.add_secret(secret));
        Ok(document)
    }
}

fn terraform_release(version: &str, architecture: &str) -> Release {
    let start = format!("https://releases.hashicorp.com/terraform/{version}/terraform_{version}");
    release(&start, architecture, "terraform")
}

fn tofu_release(version: &str, architecture: &str) -> Release {
    let releases = "https://github.com/opentofu/opentofu/releases/download";
    release(&format!("{releases}/v{version}/tofu_{version}"), architecture, "tofu")
}

fn release(start: &str, architecture: &str, program: &str) -> Release {
    Release {
        archive: format!("{start}_linux_{architecture}.zip"),
        checksums: format!("{start}_SHA256SUMS"),
        path: program.to_owned(),
    }
}
