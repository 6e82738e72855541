//! Finds the outside programs that `tests/world/tools/install.py` has installed.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

/// A pinned set of programs.
#[derive(Clone, Copy, Debug)]
pub enum Tool {
    /// MiniStack, and a Python with boto3.
    Emulator,
    Gitea,
    /// cfn-lint, ruff and mypy.
    Lint,
    /// A Python with PyGithub and python-gitlab.
    Clients,
    /// The SAM CLI.
    Sam,
    Sceptre,
    /// OpenTofu, with the providers `local` and `random`.
    OpenTofu,
    /// Terraform, with the AWS provider.
    Terraform,
    /// Pulumi, and a Python with its SDK.
    Pulumi,
    /// kube-apiserver, etcd, kubectl, kustomize and Helm.
    Kubernetes,
}

impl Tool {
    fn name(self) -> &'static str {
        match self {
            Self::Emulator => "emulator",
            Self::Gitea => "gitea",
            Self::Lint => "lint",
            Self::Clients => "clients",
            Self::Sam => "sam",
            Self::Sceptre => "sceptre",
            Self::OpenTofu => "opentofu",
            Self::Terraform => "terraform",
            Self::Pulumi => "pulumi",
            Self::Kubernetes => "kubernetes",
        }
    }

    /// The folder that the tool is installed in.
    pub fn folder(self) -> PathBuf {
        let tools = std::env::var_os("STACKHOOK_TOOLS").filter(|folder| !folder.is_empty());
        checkout().join(tools.unwrap_or_else(|| ".local/tools".into())).join(self.name())
    }

    /// The path of one of the tool's programs.
    pub fn program(self, name: &str) -> Result<PathBuf> {
        let path = self.folder().join("bin").join(name);
        ensure!(
            path.exists(),
            "{} is missing: run `python3 tests/world/tools/install.py {}`",
            path.display(),
            self.name()
        );
        Ok(path)
    }
}

/// The root of the checkout that this was built from.
pub fn checkout() -> &'static Path {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    here.ancestors().nth(2).unwrap_or(here)
}
