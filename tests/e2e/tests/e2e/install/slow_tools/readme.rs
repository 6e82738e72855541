//! The README's way to a first plan, word for word, from the archive that `make dist` builds.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use stackhook_world::harness::samples::queue;
use stackhook_world::harness::{
    ForgeKind, MAIN, Person, Readiness, World, WorldOptions, build_binaries, without_test_variables,
};
use stackhook_world::process::output_of;
use stackhook_world::terminal::shell;
use stackhook_world::tools::checkout;

use crate::install::fed;

const SECTION: &str = "\n## Ten minutes to a first plan\n";

/// The shell blocks of that section.
fn blocks() -> Result<Vec<String>> {
    let readme = fs::read_to_string(checkout().join("README.md"))?;
    let section = readme.split_once(SECTION).context("the README has no such section")?.1;
    let section = section.split("\n## ").next().unwrap_or_default();
    let blocks = section.split("```sh\n").skip(1).filter_map(|rest| rest.split_once("```"));
    Ok(blocks.map(|(block, _)| block.to_owned()).collect())
}

/// Builds with the profile that the tests have, whose binaries are there already.
async fn make_dist(folder: &Path) -> Result<()> {
    let binaries = build_binaries()?;
    let mut make = std::process::Command::new("make");
    without_test_variables(&mut make)
        .current_dir(checkout())
        .args([
            "dist",
            if binaries.ends_with("release") { "PROFILE=release" } else { "PROFILE=dev" },
        ])
        .env("DIST", folder)
        .envs(binaries.parent().map(|target| ("CARGO_TARGET_DIR", target)));
    output_of(make).await.map(drop)
}

#[tokio::test]
async fn the_readme_takes_a_new_repository_to_its_first_plan_without_rust() -> Result<()> {
    let options =
        WorldOptions { readiness: Readiness::Bare, ..WorldOptions::new(ForgeKind::Gitea) };
    let world = World::start(options).await?;
    let repo = world.repository("infra").await?;
    repo.push(MAIN, &[("queue.yaml", &queue(30))]).await?;
    // This folder has the settings with which git reaches the forge.
    let home = repo.work_tree().with_file_name("");
    make_dist(&home).await?;
    let run = |script: &str| shell(script, &world.description().aws_endpoint, &home);

    let blocks = blocks()?;
    let (settings, steps) = blocks.split_first().context("the section has no commands")?;
    let own = [
        ("FORGE", "gitea"),
        ("FORGE_URL", &*world.forge().url),
        ("REPO", &*repo.path()),
        ("POLICY", "arn:aws:iam::aws:policy/AdministratorAccess"),
    ];
    let asked = settings.lines().map(|line| line.split('=').next().unwrap_or_default());
    assert_eq!(asked.collect::<Vec<_>>(), own.map(|(name, _)| name));
    let mut terminal = run(&format!("if command -v cargo; then exit 9; fi\n{}", steps.concat()))?;
    terminal.envs(own);
    let printed = fed(terminal, &world.forge().tokens.bot).await?.succeeded()?;
    assert!(printed.contains("All is in order."), "{printed}");

    let request = repo.open("add-stackhook", MAIN).await?;
    request.planned().await?;
    request.comment_with("1 create").await?;
    // Nothing says what a loose template's stack is called, so `init` leaves it to a person.
    let merged = request.merge().await?;
    request.comment_with("the rules make it manual").await?;
    request.ask(Person::Reviewer, "stackhook apply").await?;
    repo.applied(&merged).await?;
    assert_eq!(world.queue_timeout("queue").await?, 30);

    fs::write(home.join("infra/queue.yaml"), queue(45))?;
    // That rule binds a work tree too, unless it goes past the installation.
    let by_hand = "PATH=$PWD/stackhook/bin:$PATH; cd infra; stackhook check; stackhook plan; \
                   stackhook apply --yes --no-installation";
    let printed = fed(run(by_hand)?, "").await?.succeeded()?;
    assert!(printed.contains("30 → 45"), "{printed}");
    assert_eq!(world.queue_timeout("queue").await?, 45);

    fed(run("cd stackhook && sha256sum --check SHA256SUMS")?, "").await?.succeeded()?;
    has_every_function(&home.join("stackhook"))
}

/// Also those that are off by default, and with nothing in them that tells of the build.
fn has_every_function(release: &Path) -> Result<()> {
    let template = fs::read_to_string(release.join("template.yaml"))?;
    let archives: Vec<_> =
        template.lines().filter_map(|it| it.trim().strip_prefix("CodeUri: ")).collect();
    assert_eq!(archives.len(), fs::read_dir(checkout().join("functions"))?.count());
    for archive in archives {
        let mut zipped = zip::ZipArchive::new(fs::File::open(release.join(archive))?)?;
        let program = zipped.by_name("bootstrap")?;
        assert_eq!(program.unix_mode(), Some(0o100_755), "{archive}");
        assert_eq!(program.last_modified().map(|time| time.year()), Some(1980), "{archive}");
    }
    Ok(())
}
