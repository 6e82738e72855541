//! The command line as `cargo install --git` builds it: with no other crate's features or files.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use stackhook_world::harness::samples::{CONFIG, queue};
use stackhook_world::harness::{
    ForgeKind, Readiness, World, WorldOptions, build_binaries, without_test_variables,
};
use stackhook_world::process::{Scratch, output_of};
use stackhook_world::terminal::shell;
use stackhook_world::tools::checkout;

use super::fed;

/// Commits the checkout as it is to a new `repository`. The same files give the same commit, which
/// cargo need not build again.
async fn publish(repository: &Path) -> Result<()> {
    if repository.exists() {
        fs::remove_dir_all(repository)?;
    }
    let script = "git init --quiet --bare; export GIT_WORK_TREE=$PWD
                  git add --all; git commit --quiet --message release";
    let mut git = Command::new("sh");
    git.args(["-euc", script]).current_dir(checkout()).env("GIT_DIR", repository);
    git.envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")]);
    for role in ["AUTHOR", "COMMITTER"] {
        let values = [("NAME", "test"), ("EMAIL", "test@example.com"), ("DATE", "@1 +0000")];
        git.envs(values.map(|(name, value)| (format!("GIT_{role}_{name}"), value)));
    }
    output_of(git).await.map(drop)
}

#[tokio::test]
#[ignore = "replaces the binary that other tests run; `make test-full` runs it alone"]
async fn the_installed_command_checks_plans_and_applies_outside_the_checkout() -> Result<()> {
    let options =
        WorldOptions { readiness: Readiness::Bare, ..WorldOptions::new(ForgeKind::Github) };
    let world = World::start(options).await?;
    let binaries = build_binaries()?;
    let target = binaries.parent().context("no target folder")?;
    let (repository, home) = (target.join("published.git"), Scratch::new("installed")?);
    publish(&repository).await?;

    let mut cargo = Command::new(env!("CARGO"));
    without_test_variables(&mut cargo)
        .current_dir(home.path())
        .args(["install", "--debug", "--locked", "--root", ".", "stackhook", "--git"])
        .arg(format!("file://{}", repository.display()))
        .env("CARGO_TARGET_DIR", target);
    output_of(cargo).await?;

    let project = home.path().join("infra");
    fs::create_dir(&project)?;
    fs::write(project.join("stackhook.yaml"), CONFIG.replace("$REPO", "installed"))?;
    fs::write(project.join("queue.yaml"), queue(45))?;
    let script = "PATH=$PWD/bin:$PATH; cd infra; stackhook check; stackhook plan; \
                  stackhook apply --yes";
    let terminal = shell(script, &world.description().aws_endpoint, home.path())?;
    let printed = fed(terminal, "").await?.succeeded()?;

    assert!(printed.contains("1 create"), "{printed}");
    assert_eq!(world.queue_timeout("installed-queue").await?, 45);
    Ok(())
}
