//! Fetches and renders a chart. Helm makes no release and never talks to the cluster.

use std::fs;
use std::path::{Path, PathBuf};

use stackhook_kubernetes::document::{Render, Template};
use stackhook_kubernetes::spec::{Chart, Spec};

use super::api::Api;
use crate::command::Command;
use crate::context::Context;
use crate::program::{Program, Release};
use crate::tool::{Doing, Error, Result};

const HELM: Program<'static> = Program {
    name: "helm",
    version_args: &["version", "--short"],
    fallback: Some("4.2.0"),
    release: |version, architecture| {
        let archive = format!("https://get.helm.sh/helm-v{version}-linux-{architecture}.tar.gz");
        let checksums = format!("{archive}.sha256sum");
        Release { archive, checksums, path: format!("linux-{architecture}/helm") }
    },
};

/// The variables with a login for `chart.repo`, and Helm's flags for them.
const LOGIN: [(&str, &str); 2] =
    [("STACKHOOK_HELM_USERNAME", "--username"), ("STACKHOOK_HELM_PASSWORD", "--password")];

/// A chart on disk, and how to render it.
pub(super) struct Helm<'a> {
    cx: &'a Context,
    program: PathBuf,
    /// All but the entry's own `values`.
    arguments: Vec<String>,
    values: &'a Template,
}

impl<'a> Helm<'a> {
    pub(super) async fn open(
        cx: &'a Context,
        spec: &Spec,
        chart: &Chart,
        (value_files, values): (&[String], &'a Template),
        api: Option<&Api>,
    ) -> Result<Self> {
        let mut helm = Self { cx, program: cx.program(HELM).await?, arguments: Vec::new(), values };
        let chart = match chart {
            Chart::Folder { path, fetch_from } => helm.complete(path, fetch_from).await?,
            Chart::Remote { repo, name, version } => helm.pull(repo, name, version).await?,
        };
        let mut arguments = vec![spec.name.clone(), chart.to_string_lossy().into_owned()];
        arguments.push(format!("--namespace={}", spec.namespace));
        arguments.extend(["--include-crds", "--skip-tests"].map(str::to_owned));
        for (index, file) in value_files.iter().enumerate() {
            // Helm would split a name at its commas.
            let link = cx.scratch().join(format!("values-{index}.yaml"));
            std::os::unix::fs::symlink(cx.root().join(file), &link).doing("pass a file to Helm")?;
            arguments.push(format!("--values={}", link.display()));
        }
        cx.log(&format!("\x1b[1m$ helm template {}\x1b[0m", arguments.join(" ")));
        if let Some(api) = api {
            arguments.push(format!("--kube-version={}", api.version));
            let served = api.capabilities(cx).await?;
            arguments.extend(served.iter().map(|it| format!("--api-versions={it}")));
        }
        helm.arguments = arguments;
        Ok(helm)
    }

    /// What the chart gives, as YAML.
    pub(super) async fn template(&self, render: Render<'_>) -> Result<Vec<u8>> {
        let file = self.cx.scratch().join("values.json");
        fs::write(&file, self.values.fill(render).to_string()).doing("write the values")?;
        let command =
            self.command().arg("template").args(&self.arguments).arg("--values").arg(file);
        let output = command.quiet().capture().await?.success()?;
        Ok(output.stdout)
    }

    fn command(&self) -> Command<'a> {
        self.cx.command(&self.program).dir(self.cx.root())
    }

    /// Fetches the dependencies of the chart in `folder`.
    async fn complete(&self, folder: &str, repositories: &[String]) -> Result<PathBuf> {
        let folder = Path::new(".").join(folder);
        for (index, url) in repositories.iter().filter(|it| it.starts_with("http")).enumerate() {
            // If this fails, `setup` may have added it with a login. Otherwise the build says so.
            self.command().args(["repo", "add", &format!("dependency-{index}"), url]).run().await?;
        }
        if !repositories.is_empty() {
            self.command().args(["dependency", "build"]).arg(&folder).run().await?.success()?;
        }
        Ok(folder)
    }

    async fn pull(&self, repo: &str, name: &str, version: &str) -> Result<PathBuf> {
        let folder = self.cx.scratch().join("chart");
        fs::create_dir_all(&folder).doing("make a folder for the chart")?;
        let pull = self.command().arg("pull").arg(format!("--version={version}"));
        let mut pull = match repo.starts_with("oci://") {
            true => pull.arg(format!("{}/{name}", repo.trim_end_matches('/'))),
            false => pull.arg(name).arg(format!("--repo={repo}")),
        };
        for (variable, flag) in LOGIN {
            pull = pull.args(self.cx.variable(variable).map(|value| format!("{flag}={value}")));
        }
        self.cx.log(&format!("Fetching the chart {name} {version} from {repo}"));
        pull.arg("--destination").arg(&folder).quiet().run().await?.success()?;
        let archive = fs::read_dir(&folder).doing("find the chart")?.flatten().next();
        archive.map(|entry| entry.path()).ok_or_else(|| Error::failed("Helm fetched no chart."))
    }
}
