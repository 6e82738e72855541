//! GitLab's own limits and quirks, today and in 13.12.

use anyhow::Result;
use serde_json::{Value, json};
use stackhook_world::standin::{Effect, Faults, Kind, Options};

use super::{Bench, REPO, cloud, column, legacy};

async fn start() -> Result<Bench> {
    Bench::start(Options::new(Kind::GitLab)).await
}

#[tokio::test]
async fn a_status_is_a_job_with_transitions() -> Result<()> {
    let bench = start().await?;
    let status = format!("statuses/{}", bench.propose("topic").await?);
    for (state, refusal) in [
        ("pending", ""),
        ("pending", "Cannot transition status via :enqueue from :pending"),
        ("running", ""),
        ("running", "Cannot transition status via :run from :running"),
        ("pending", "Cannot transition status via :enqueue from :running"),
        ("failed", ""),
        ("pending", ""),
    ] {
        let answer = bench.post(&status, json!({ "state": state, "name": "plan" })).await?;
        assert_eq!(answer.status, if refusal.is_empty() { 201 } else { 400 });
        assert!(answer.json["message"].as_str().unwrap_or_default().starts_with(refusal));
    }
    let jobs = bench.get("repository/commits/topic/statuses?all=true").await?.json;
    assert_eq!(column(&jobs, "status"), json!(["failed", "pending"]));
    let long = json!({ "state": "success", "description": "x".repeat(256) });
    assert_eq!(bench.post(&status, long).await?.status, 400);
    bench.set(Faults { status_conflicts: 1, ..Faults::default() }).await?;
    assert_eq!(bench.post(&status, json!({ "state": "success" })).await?.status, 409);
    Ok(())
}

#[tokio::test]
async fn a_job_hangs_when_ci_starts_a_newer_pipeline() -> Result<()> {
    let bench = start().await?;
    let (control, status) =
        (bench.forge.control(), format!("statuses/{}", bench.propose("topic").await?));
    let first =
        bench.post(&status, json!({ "state": "running" })).await?.json["pipeline_id"].clone();
    let newer = control.start_pipeline(REPO, "topic").await?;

    assert_eq!(
        bench.post(&status, json!({ "state": "success" })).await?.json["pipeline_id"],
        newer
    );
    assert_eq!(control.hanging_pipelines(REPO).await?.len(), 1);
    bench.post(&status, json!({ "state": "success", "pipeline_id": first })).await?;
    assert_eq!(control.hanging_pipelines(REPO).await?, Vec::<String>::new());
    Ok(())
}

#[tokio::test]
async fn a_status_needs_a_ref_that_the_bot_may_merge_into() -> Result<()> {
    let bench = start().await?;
    let status = format!("statuses/{}", bench.propose("topic").await?);
    bench.git(&["push", "origin", ":topic"])?;
    bench
        .must(&bench.tokens.admin, "POST", "protected_branches", json!({ "name": "main" }))
        .await?;
    for (branch, answer) in [(None, 404), (Some("main"), 403), (Some("topic"), 201)] {
        assert_eq!(
            bench.post(&status, json!({ "state": "success", "ref": branch })).await?.status,
            answer
        );
    }
    Ok(())
}

#[tokio::test]
async fn merges_are_refused_with_each_versions_codes() -> Result<()> {
    for (options, failed) in [(Options::new(Kind::GitLab), 422), (legacy(), 406)] {
        let bench = Bench::start(options).await?;
        let head = bench.propose("topic").await?;
        let settings =
            json!({ "merge_method": "ff", "only_allow_merge_if_pipeline_succeeds": true });
        bench.must(&bench.tokens.admin, "PUT", "", settings).await?;
        bench.git(&["reset", "--hard", "HEAD~"])?;
        bench.push("main", &[("other.txt", "x")])?;
        let merge = |token, body| bench.call(token, "PUT", "merge_requests/1/merge", body);

        assert_eq!(merge(&bench.tokens.reader, Value::Null).await?.status, 401);
        assert_eq!(merge(&bench.tokens.bot, Value::Null).await?.status, 405);
        bench.post(&format!("statuses/{head}"), json!({ "state": "success" })).await?;
        assert_eq!(merge(&bench.tokens.bot, json!({ "sha": "1".repeat(40) })).await?.status, 409);
        assert_eq!(merge(&bench.tokens.bot, Value::Null).await?.status, failed);
        let merged = merge(&bench.tokens.bot, json!({ "squash": true })).await?.json;
        let tip = &bench.get("repository/branches/main").await?.json["commit"]["id"];
        assert_eq!(
            (&merged["merge_commit_sha"], &merged["squash_commit_sha"]),
            (&Value::Null, tip)
        );
    }
    Ok(())
}

#[tokio::test]
async fn quick_actions_run_as_the_writer_and_older_fences_leak() -> Result<()> {
    for (options, state) in [(Options::new(Kind::GitLab), "opened"), (legacy(), "merged")] {
        let bench = Bench::start(options).await?;
        bench.propose("topic").await?;
        let note = bench.comment("/stackhook plan\n/Title Renamed").await?.json;
        assert_eq!(note["body"], "/stackhook plan");
        let edit = json!({ "body": "````\n```\n/merge\n````" });
        bench
            .must(&bench.tokens.bot, "PUT", &format!("merge_requests/1/notes/{}", note["id"]), edit)
            .await?;

        let request = bench.get("merge_requests/1").await?.json;
        assert_eq!((&request["title"], &request["state"]), (&json!("Renamed"), &json!(state)));
        let effects = bench.forge.control().side_effects(REPO).await?;
        assert!(effects.iter().all(|effect| effect.kind == Effect::QuickAction));
        assert_eq!(effects.len(), if state == "merged" { 2 } else { 1 });
    }
    Ok(())
}

#[tokio::test]
async fn only_the_paid_edition_bars_authors_and_resets_approvals() -> Result<()> {
    for paid in [false, true] {
        let bench = Bench::start(Options { paid, ..legacy() }).await?;
        bench.propose("topic").await?;
        let approve = |token| bench.call(token, "POST", "merge_requests/1/approve", Value::Null);
        assert_eq!(approve(&bench.tokens.reader).await?.status, 401);
        assert_eq!(approve(&bench.tokens.author).await?.status, if paid { 401 } else { 201 });
        let given = approve(&bench.tokens.reviewer).await?.json;
        assert_eq!(given["approved_by"][0].get("approved_at"), None);

        bench.push("topic", &[])?;
        let kept = &bench.get("merge_requests/1/approvals").await?.json["approved_by"];
        assert_eq!(kept.as_array().unwrap().len(), if paid { 0 } else { 2 });
    }
    Ok(())
}

#[tokio::test]
async fn a_requests_sha_can_lag_and_a_page_of_notes_can_be_short() -> Result<()> {
    let bench = start().await?;
    let old = bench.propose("topic").await?;
    bench.comment("stackhook plan").await?;
    bench
        .set(Faults { lag: true, short_pages: true, page_cap: Some(1), ..Faults::default() })
        .await?;
    let new = bench.push("topic", &[])?;

    assert_eq!(bench.get("merge_requests/1").await?.json["sha"], old);
    let pages = bench.pages("merge_requests/1/notes").await?;
    assert_eq!(pages.iter().map(Vec::len).collect::<Vec<_>>(), [0, 1]);
    bench.set(Faults::default()).await?;
    let versions = bench.get("merge_requests/1/versions").await?.json;
    assert_eq!(column(&versions, "head_commit_sha"), json!([new, old]));
    Ok(())
}

#[tokio::test]
async fn trees_page_by_key_only_in_recent_versions() -> Result<()> {
    for options in [Options::new(Kind::GitLab), legacy()] {
        let is_old = options.legacy;
        let bench = Bench::start(options).await?;
        bench.push("main", &[("a/same", "x"), ("b/same", "x")])?;
        let tree = "repository/tree?recursive=true&per_page=2&pagination=keyset";
        let first = bench.get(tree).await?;
        assert_eq!(first.next_page().unwrap().contains("page_token="), !is_old);
        let paths = column(&bench.pages(tree).await?.concat().into(), "path");
        assert_eq!(paths, json!(["a", "b", "README.md", "a/same", "b/same"]));
        let missing = bench.get("repository/tree?path=nowhere").await?;
        assert_eq!(missing.status, if is_old { 200 } else { 404 });
    }
    Ok(())
}

#[tokio::test]
async fn the_cloud_allows_five_archives_a_minute() -> Result<()> {
    let bench = Bench::start(cloud(Kind::GitLab)).await?;
    for _ in 0..5 {
        assert_eq!(bench.get("repository/archive.tar").await?.status, 200);
    }
    let refused = bench.get("repository/archive.tar").await?;
    assert_eq!((refused.status, refused.header("ratelimit-remaining")), (429, "1994"));
    assert_eq!(bench.get("repository/branches/main").await?.status, 200);
    Ok(())
}
