//! How jobs start, fail and end.

use std::io::{Cursor, Write as _};
use std::sync::Arc;

use axum::http::Uri;
use sha2::{Digest, Sha256};
use stackhook_world::aws::{CallFilter, Effect, Fault};
use stackhook_world::harness::{APPLY, Author};

use super::*;

/// Serves a release of OpenTofu 9.9.9 that only says that it ran. Gives the mirror's address.
async fn mirror() -> Result<String> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    zip.start_file("tofu", zip::write::SimpleFileOptions::default())?;
    zip.write_all(b"#!/bin/sh\necho 'the fetched tool ran' >&2\nexit 7\n")?;
    let archive = Arc::new(zip.finish()?.into_inner());
    let serve = move |uri: Uri| async move {
        let digits = hex::encode(Sha256::digest(&*archive));
        let line = |machine| format!("{digits}  tofu_9.9.9_linux_{machine}.zip\n");
        match uri.path().ends_with(".zip") {
            true => archive.to_vec(),
            false => ["amd64", "arm64"].map(line).concat().into_bytes(),
        }
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let address = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(serve)).into_future());
    Ok(address)
}

#[tokio::test]
async fn a_missing_tool_image_network_or_secret_says_so() -> Result<()> {
    let repo = World::quick().await?.repository("lacking").await?;
    let mirror = format!("env: {{ STACKHOOK_TOOL_MIRROR: '{}' }}", mirror().await?);
    let wrong_sum = format!("version_sha256: '{}'", "0".repeat(64));
    let entries = [
        entry("fetched", &["version: 9.9.9", &mirror]),
        entry("tampered", &["version: 9.9.9", &wrong_sum, &mirror]),
        entry("unlisted", &["version: 9.9.8", &mirror]),
        entry("image", &["image: registry.invalid/tools:1"]),
        entry("setup", &["setup: [no-such-program]"]),
        entry("secret", &["env: { A: '${{ secrets.ssm./stackhook/secrets/$REPO/none }}' }"]),
    ];
    let entries = entries.map(|entry| entry + "    targets: [open]\n");
    let hidden = entry("network", &[]) + "    targets: [hidden]\n";
    let targets = "targets: { open: {}, hidden: { network: nowhere } }\n";
    let commit = repo
        .push(MAIN, &[("stackhook.yaml", &(config(&entries) + &hidden + targets)), MODULE])
        .await?;
    repo.status_ends(&commit, APPLY, State::Failure).await?;
    assert_has(
        &repo.issue_with("Apply failed").await?.body,
        &[
            "the fetched tool ran",
            &format!("and should be {}", "0".repeat(64)),
            "does not list tofu_9.9.8_linux",
            "The image registry.invalid/tools:1 could not be pulled",
            "The `setup` command `no-such-program` failed",
            "/none` has no value",
            "The installation has no network `nowhere`",
        ],
    );
    Ok(())
}

#[tokio::test]
async fn a_job_starts_once_is_interrupted_by_a_cancel_and_is_missed_when_it_vanishes() -> Result<()>
{
    let world = World::quick().await?;
    let (repo, aws) = (world.repository("ends").await?, world.proxy()?);
    let folder = tempfile::tempdir()?;
    let [gate, begun, saved] = ["gate", "begun", "saved"].map(|name| folder.path().join(name));
    let waits = format!(
        r#"setup: ['cd "{}"; trap "touch saved; exit 1" INT; touch begun; until [ -e gate ]; do sleep 0.1; done']"#,
        folder.path().display()
    );
    let has_begun = || async {
        repo.wait_until("the job to begin", || async { Ok(begun.exists()) }).await?;
        anyhow::Ok(std::fs::remove_file(&begun)?)
    };
    let starts = CallFilter::service("codebuild").action("StartBuild").prefix(repo.path());
    let lost = aws.inject(Fault::new(Effect::LoseAnswer, starts).times(3)).await?;
    let waiting = config(&[entry("app", &[&waits])]);
    let commit = repo.push(MAIN, &[("stackhook.yaml", &waiting), MODULE]).await?;

    has_begun().await?;
    assert_eq!(aws.remove(lost).await?, 3);
    let builds = aws.all_builds_of(repo.name()).await?;
    assert_eq!(builds.len(), 1);
    aws.kill_build(&builds[0].id).await?;
    repo.status_ends(&commit, APPLY, State::Failure).await?;
    let issue = repo.issue_with("ended as FAULT").await?;
    assert!(!saved.exists());

    issue.ask(Author, "stackhook apply").await?;
    has_begun().await?;
    issue.ask(Author, "stackhook cancel").await?;
    repo.wait_until("the tool to be interrupted", || async { Ok(saved.exists()) }).await?;
    repo.wait_until("the build to end", || async {
        Ok(aws.builds_of(repo.name()).await?.is_empty())
    })
    .await?;

    std::fs::write(gate, "")?;
    repo.deploy(&[("app/more.tf", "output \"answer\" { value = 42 }\n")]).await?;
    Ok(())
}
