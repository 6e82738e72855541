//! `stackhook connect`, on each forge.

use anyhow::{Context, Result};
use reqwest::Method;
use serde_json::json;
use stackhook_world::harness::samples::{CONFIG, queue};
use stackhook_world::harness::{Admin, Author, ForgeKind, Repo, WorldOptions};
use stackhook_world::standin::{Faults, Permission};

use super::{SECRET, TOKEN, connect, hooks, stored, unconnected};
use crate::install::{Diagnosis, as_admin, fed, stackhook};

/// Has the repository's hook sign with another secret. On Gitea, that takes a new hook.
async fn spoil_secret(repo: &Repo) -> Result<()> {
    let world = repo.world();
    let (api, url) = (world.api(), world.installed("WebhookUrl").await?);
    let hook = repo.api_path(&format!("hooks/{}", hooks(repo).await?[0]["id"]));
    let config = json!({ "url": url, "secret": "wrong", "content_type": "json" });
    match world.forge().kind {
        ForgeKind::Github => {
            api.call(Admin, Method::PATCH, &hook, json!({ "config": config })).await?
        }
        ForgeKind::Gitlab => {
            api.call(Admin, Method::PUT, &hook, json!({ "token": "wrong" })).await?
        }
        ForgeKind::Gitea => {
            let events = ["push", "pull_request", "issue_comment"];
            let new =
                json!({ "type": "gitea", "active": true, "events": events, "config": config });
            api.call(Admin, Method::POST, &repo.api_path("hooks"), new).await?;
            api.call(Admin, Method::DELETE, &hook, json!(null)).await?
        }
    };
    Ok(())
}

async fn connects_and_mends(forge: ForgeKind) -> Result<Repo> {
    let repo = unconnected(WorldOptions::new(forge)).await?;
    let world = repo.world();
    let early = repo.propose(&[("stackhook.yaml", CONFIG), ("queue.yaml", &queue(30))]).await?;

    let refused = fed(stackhook(&repo, "connect"), "not-a-token").await?;
    assert!(
        refused.code == Some(1) && refused.stderr.contains("nothing was stored"),
        "{refused:?}"
    );
    assert!(!refused.stderr.contains("not-a-token") && stored(world, TOKEN).await.is_none());

    let first = connect(&repo).await?;
    let secret = stored(world, SECRET).await.context("no secret")?;
    assert!(first.contains("Registered the hook") && !first.contains(&secret), "{first}");
    assert_eq!(stored(world, TOKEN).await.as_ref(), Some(&world.forge().tokens.bot));
    // No hook told of this request.
    early.planned().await?;
    assert!(early.ask(Author, "stackhook help").await?.body.contains("plans again"));
    early.push(&[("queue.yaml", &queue(40))]).await?;
    early.planned().await?;

    spoil_secret(&repo).await?;
    world.settle().await?;
    let found = Diagnosis::of(as_admin(&repo, "doctor --timeout 4")).await?;
    found.has("delivery", &["did not arrive", "`stackhook connect`"]);

    let again = fed(as_admin(&repo, "connect"), "").await?.succeeded()?;
    assert!(again.contains("Kept the token") && again.contains("Updated the hook"), "{again}");
    assert_eq!((hooks(&repo).await?.len(), stored(world, SECRET).await), (1, Some(secret)));
    world.settle().await?;
    let found = Diagnosis::of(as_admin(&repo, "doctor")).await?;
    assert_eq!(found.named("ok").len(), found.0.len(), "{found:#?}");
    assert!(repo.issues().await?.is_empty());
    Ok(repo)
}

/// The organisation's hook takes the place of the repository's, and serves a new repository.
async fn moves_to_the_organisation(repo: &Repo) -> Result<()> {
    let world = repo.world();
    let refused = fed(stackhook(repo, "connect --org"), "").await?;
    assert!(
        refused.code == Some(1) && refused.stderr.contains("STACKHOOK_ADMIN_TOKEN"),
        "{refused:?}"
    );
    for words in ["connect --org", "connect"] {
        let printed = fed(as_admin(repo, words), "").await?.succeeded()?;
        assert!(printed.contains("the hook of the organisation acme"), "{printed}");
    }
    assert_eq!(
        (hooks(repo).await?.len(), world.api().list("orgs/acme/hooks").await?.len()),
        (0, 1)
    );
    let other = world.repository("other").await?;
    other.propose(&[("stackhook.yaml", "version: 1\nstacks: {}")]).await?.planned().await.map(drop)
}

#[tokio::test]
async fn gitea_gets_one_hook_however_often_it_is_connected() -> Result<()> {
    moves_to_the_organisation(&connects_and_mends(ForgeKind::Gitea).await?).await
}

#[tokio::test]
async fn github_gets_one_hook_and_keeps_the_better_token() -> Result<()> {
    let repo = connects_and_mends(ForgeKind::Github).await?;
    let world = repo.world();
    let weaker =
        fed(as_admin(&repo, "connect --token-file -"), &world.forge().tokens.reader).await?;
    assert!(weaker.stderr.contains("the stored token stays: the token cannot"), "{weaker:?}");
    assert_eq!(stored(world, TOKEN).await.as_ref(), Some(&world.forge().tokens.bot));

    let missing =
        vec![Permission::Contents, Permission::Requests, Permission::Issues, Permission::Statuses];
    world.stand_in()?.set_faults(&repo.path(), &Faults { missing, ..Faults::default() }).await?;
    let found = Diagnosis::of(stackhook(&repo, "doctor")).await?;
    found.has(
        "token",
        &["Contents: read", "Pull requests: write", "Issues: write", "statuses: write"],
    );
    assert!(found.named("unknown").contains(&"hook".to_owned()), "{found:#?}");
    world.stand_in()?.set_faults(&repo.path(), &Faults::default()).await?;

    moves_to_the_organisation(&repo).await
}

#[tokio::test]
async fn gitlab_gets_one_hook_and_a_protected_branch_is_found() -> Result<()> {
    let repo = connects_and_mends(ForgeKind::Gitlab).await?;
    let (api, protected) = (repo.world().api(), repo.api_path("protected_branches"));
    api.call(Admin, Method::POST, &protected, json!({ "name": "main" })).await?;
    let found = Diagnosis::of(as_admin(&repo, "doctor")).await?;
    found.has("token", &["set statuses on main", "the right to merge"]);
    Ok(())
}

#[tokio::test]
async fn a_github_app_behind_a_private_authority_is_connected_from_saved_files() -> Result<()> {
    let options = WorldOptions { app: true, tls: true, ..WorldOptions::new(ForgeKind::Github) };
    let repo = unconnected(options).await?;
    let description = repo.world().description();
    let from_windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let key = description.app_key.as_deref().context("no key")?;
    let authority = description.forge.authority.as_deref().context("no authority")?;
    let files = [("clé.pem", &*from_windows(key)), ("ca.pem", &*from_windows(authority))];
    repo.write(&repo.work_tree(), &files)?;

    Diagnosis::of(stackhook(&repo, "doctor --timeout 0")).await?.has("token", &["--ca-file"]);
    let connect = as_admin(&repo, "connect --token-file clé.pem --ca-file ca.pem");
    fed(connect, "").await?.succeeded()?;

    repo.propose(&[("stackhook.yaml", "version: 1\nstacks: {}")]).await?.planned().await?;
    assert_eq!(hooks(&repo).await?.len(), 1);
    Ok(())
}
