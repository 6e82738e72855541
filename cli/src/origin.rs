//! Which repository a clone is of.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use stackhook_domain::ids::Repo;

const ADVICE: &str = "pick a clone with -C DIR, or name the repository with --repo OWNER/NAME";

/// The address of the remote `origin` of the clone that `dir` is in.
pub(crate) fn address(dir: &Path) -> Result<String> {
    let output =
        Command::new("git").arg("-C").arg(dir).args(["remote", "get-url", "origin"]).output();
    let output = output.with_context(|| format!("cannot run git; {ADVICE}"))?;
    ensure!(output.status.success(), "{} has no remote `origin`; {ADVICE}", dir.display());
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// The repository at `address`, on a forge whose web pages start at `forge_url`.
///
/// The error does not quote the address, which may hold a token.
pub(crate) fn repo(address: &str, forge_url: &str) -> Result<Repo> {
    let path = remote_path(address).map(|path| path.trim_matches('/').to_lowercase());
    let path = path.with_context(|| format!("the remote `origin` is on no forge; {ADVICE}"))?;
    // A forge that is served under a path has it in its web addresses only.
    let root = remote_path(forge_url).filter(|_| address.to_lowercase().starts_with("http"));
    let root = format!("{}/", root.unwrap_or_default().trim_matches('/').to_lowercase());
    named(path.strip_prefix(&root).unwrap_or(&path))
        .with_context(|| format!("the remote `origin` names no repository; {ADVICE}"))
}

/// The repository at a path such as `platform/infra`.
pub(crate) fn named(path: &str) -> Option<Repo> {
    let path = path.trim().trim_matches('/');
    let path = path.strip_suffix(".git").unwrap_or(path);
    let is_name = |name: &str| !name.is_empty() && !name.contains([':', '@', ' ']);
    (path.contains('/') && path.split('/').all(is_name)).then(|| Repo::at(path))
}

/// The path in `scheme://host/path` or in `user@host:path`. A local path is neither.
fn remote_path(address: &str) -> Option<&str> {
    match address.split_once("://") {
        Some(("file", _)) => None,
        Some((_, rest)) => Some(rest.split_once('/').unwrap_or_default().1),
        None => {
            let (host, path) = address.split_once("]:").or_else(|| address.split_once(':'))?;
            (!host.contains('/')).then_some(path)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_address_gives_the_repository() {
        for address in [
            "https://example.com/Acme/team/infra",
            "https://example.com/acme/team/infra.git/",
            "https://ada:token@example.com:8443/git/acme/team/infra.git",
            "ssh://git@example.com:2222/acme/team/infra.git",
            "git+ssh://git@[::1]/acme/team/infra",
            "git://example.com/acme/team/infra.git",
            "git@example.com:acme/team/infra.git",
            "git@example.com:/acme/team/infra",
            "git@[::1]:acme/team/infra.git",
            "work:acme/team/infra",
        ] {
            let repo = repo(address, "https://example.com/git/").unwrap();
            assert_eq!(repo.as_str(), "acme/team/infra", "{address}");
        }
    }

    #[test]
    fn an_owner_may_be_named_like_the_forges_path() {
        for address in ["git@example.com:git/infra", "https://example.com/git/git/infra"] {
            assert_eq!(repo(address, "https://example.com/git").unwrap().as_str(), "git/infra");
        }
    }

    #[test]
    fn what_is_on_no_forge_is_refused_and_not_quoted() {
        for address in ["/srv/a/b", "./a:b/c", "file:///a/b", "https://x:token@example.com/a", ""] {
            let error = format!("{:#}", repo(address, "https://example.com").unwrap_err());
            assert!(error.contains("--repo") && !error.contains("token"), "{address}: {error}");
        }
    }
}
