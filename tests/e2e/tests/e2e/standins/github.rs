//! GitHub's own limits and quirks. Each test's traffic must also fit the OpenAPI description.

use anyhow::Result;
use serde_json::{Value, json};
use stackhook_world::standin::{Faults, Kind, Options, Permission, RateLimit, Refusal};

use super::{Bench, REPO, check_openapi, cloud, column, send};

async fn start() -> Result<Bench> {
    Bench::start(Options::new(Kind::GitHub)).await
}

#[tokio::test]
async fn trees_are_truncated_and_file_lists_are_capped() -> Result<()> {
    let bench = start().await?;
    let names: Vec<_> = (0..310).map(|index| format!("många filer/{index}.txt")).collect();
    let head =
        bench.push("topic", &names.iter().map(|name| (&**name, "same\n")).collect::<Vec<_>>())?;

    let compared = bench.get("compare/main...topic").await?.json;
    assert_eq!(
        (&compared["status"], compared["files"].as_array().unwrap().len()),
        (&json!("ahead"), 300)
    );
    assert_eq!(compared["merge_base_commit"]["sha"], bench.git(&["rev-parse", "HEAD~"])?);

    let recursive = format!("git/trees/{head}?recursive=1");
    for (tree_cap, entries) in [(None, 312), (Some(5), 5)] {
        bench.set(Faults { tree_cap, ..Faults::default() }).await?;
        let tree = bench.get(&recursive).await?.json;
        assert_eq!(tree["tree"].as_array().unwrap().len(), entries);
        assert_eq!(tree["truncated"], tree_cap.is_some());
    }
    let folder = bench.git(&["rev-parse", "HEAD:många filer"])?;
    let file = &bench.get(&format!("git/trees/{folder}")).await?.json["tree"][309];
    assert_eq!((&file["mode"], &file["size"]), (&json!("100644"), &json!(5)));

    let blob = format!("git/blobs/{}", file["sha"].as_str().unwrap());
    assert_eq!(bench.get(&blob).await?.json["content"], "c2FtZQo=\n");
    let raw = bench
        .request(&bench.tokens.bot, "GET", &blob)?
        .header("accept", "application/vnd.github.raw+json");
    assert_eq!(send(raw).await?.bytes, b"same\n");
    check_openapi(&bench.forge)
}

#[tokio::test]
async fn a_large_push_arrives_whole_and_its_request_lists_3000_files() -> Result<()> {
    let bench = start().await?;
    let names: Vec<_> = (0..3_500).map(|index| format!("{}/{index}", index % 50)).collect();
    bench.push("topic", &names.iter().map(|name| (&**name, "")).collect::<Vec<_>>())?;
    // Past this size git probes first, and then sends its pack in chunks.
    let large = "filler\n".repeat(300_000);
    bench.git(&["config", "core.compression", "0"])?;
    bench.push("topic", &[("large", &large)])?;
    bench.propose("topic").await?;

    assert_eq!(bench.get("pulls/1").await?.json["changed_files"], 3_502);
    let last = bench.pages("pulls/1/files?per_page=100&page=30").await?;
    assert_eq!(last.iter().map(Vec::len).collect::<Vec<_>>(), [100]);
    assert_eq!(bench.get("contents/large?ref=topic").await?.json["size"], large.len());
    Ok(())
}

#[tokio::test]
async fn comments_and_statuses_have_limits() -> Result<()> {
    let bench = start().await?;
    let head = bench.propose("topic").await?;
    assert_eq!(bench.comment(&"é".repeat(65_536)).await?.status, 201);
    assert_eq!(bench.comment(&"é".repeat(65_537)).await?.status, 422);

    let status = format!("statuses/{head}");
    for (state, description, answer) in [
        ("success", "é".repeat(140), 201),
        ("pending", "again".into(), 201),
        ("success", "é".repeat(141), 422),
        ("success", "🚀".into(), 422),
        ("running", "GitLab's word".into(), 422),
    ] {
        let body = json!({ "state": state, "context": "plan", "description": description });
        assert_eq!(bench.post(&status, body).await?.status, answer, "{description}");
    }
    assert_eq!(bench.get(&format!("commits/{head}/status")).await?.json["state"], "pending");
    assert_eq!(
        bench.forge.control().hanging_pipelines(REPO).await?,
        [format!("plan is pending on {head}")]
    );

    for conclusion in [None, Some("failure")] {
        bench.forge.control().add_check_run(REPO, &head, "build", conclusion).await?;
    }
    let runs = bench.get(&format!("commits/{head}/check-runs")).await?.json;
    assert_eq!(column(&runs["check_runs"], "conclusion"), json!(["failure"]));
    check_openapi(&bench.forge)
}

#[tokio::test]
async fn a_review_keeps_its_commit_unless_it_is_made_to_move() -> Result<()> {
    for move_reviews in [false, true] {
        let bench = start().await?;
        let old = bench.propose("topic").await?;
        let approve =
            |token| bench.call(token, "POST", "pulls/1/reviews", json!({ "event": "APPROVE" }));
        assert_eq!(approve(&bench.tokens.author).await?.status, 422);
        assert_eq!(approve(&bench.tokens.reviewer).await?.status, 200);

        bench.set(Faults { move_reviews, ..Faults::default() }).await?;
        let new = bench.push("topic", &[])?;
        let reviews = bench.get("pulls/1/reviews").await?.json;
        assert_eq!(column(&reviews, "commit_id"), json!([if move_reviews { new } else { old }]));
    }
    Ok(())
}

#[tokio::test]
async fn a_merge_waits_for_the_head_and_for_required_statuses() -> Result<()> {
    let bench = start().await?;
    let head = bench.propose("topic").await?;
    let rules = json!({
        "required_status_checks": { "strict": false, "contexts": ["plan"] },
        "enforce_admins": null, "required_pull_request_reviews": null, "restrictions": null,
    });
    bench.must(&bench.tokens.admin, "PUT", "branches/main/protection", rules).await?;
    let merge =
        |sha: &str| bench.call(&bench.tokens.bot, "PUT", "pulls/1/merge", json!({ "sha": sha }));

    assert!(bench.git(&["push", "origin", "HEAD:main"]).is_err());
    assert_eq!(merge(&"1".repeat(40)).await?.status, 409);
    assert_eq!(merge(&head).await?.status, 405);
    let trial = bench.get("pulls/1").await?.json["merge_commit_sha"].clone();
    bench
        .post(&format!("statuses/{head}"), json!({ "state": "success", "context": "plan" }))
        .await?;
    let merged = merge(&head).await?.json["sha"].clone();
    assert!(trial.is_string() && trial != merged);
    assert_eq!(bench.get("branches/main").await?.json["commit"]["sha"], merged);
    assert_eq!(merge(&head).await?.status, 405);

    let listed = bench.get(&format!("commits/{}/pulls", merged.as_str().unwrap())).await?.json;
    assert_eq!((&listed[0]["merge_commit_sha"], listed[0].get("merged")), (&merged, None));
    assert_eq!(column(&bench.get("issues/1/events").await?.json, "event"), json!(["merged"]));
    check_openapi(&bench.forge)?;
    let newer = bench
        .request(&bench.tokens.bot, "GET", "pulls/1")?
        .header("x-github-api-version", "2026-03-10");
    assert_eq!(send(newer).await?.json.get("merge_commit_sha"), None);
    Ok(())
}

#[tokio::test]
async fn the_cloud_allows_eighty_writes_a_minute_and_free_conditional_reads() -> Result<()> {
    let bench = Bench::start(cloud(Kind::GitHub)).await?;
    let first = bench.get("branches/main").await?;
    let again = bench.request(&bench.tokens.bot, "GET", "branches/main")?;
    let again = send(again.header("if-none-match", first.header("etag"))).await?;
    assert_eq!((again.status, again.header("x-ratelimit-remaining")), (304, "4999"));

    bench.propose("topic").await?;
    for _ in 0..80 {
        assert_eq!(bench.comment("Progress").await?.status, 201);
    }
    let refused = bench.comment("Progress").await?;
    assert_eq!(refused.status, 429);
    assert!((1..=61).contains(&refused.header("retry-after").parse::<u32>()?));
    assert_eq!(bench.get("/rate_limit").await?.json["rate"]["limit"], 5_000);
    check_openapi(&bench.forge)
}

#[tokio::test]
async fn refusals_name_their_cause_as_github_does() -> Result<()> {
    let bench = start().await?;
    bench.propose("topic").await?;
    for (style, remaining) in [(Refusal::Reset, "0"), (Refusal::Bare, "")] {
        let rate_limit = Some(RateLimit { calls: 1, retry_after: 5, style });
        bench.set(Faults { rate_limit, ..Faults::default() }).await?;
        let answer = bench.get("pulls/1").await?;
        assert_eq!((answer.status, answer.header("retry-after")), (403, ""));
        assert_eq!(answer.header("x-ratelimit-remaining"), remaining);
    }
    bench.set(Faults { missing: vec![Permission::Requests], ..Faults::default() }).await?;
    assert_eq!(
        bench.comment("Plan").await?.header("x-accepted-github-permissions"),
        "pull_requests=write"
    );

    bench.must(&bench.tokens.admin, "PATCH", "", json!({ "has_issues": false })).await?;
    assert_eq!(bench.post("issues", json!({ "title": "Drift" })).await?.status, 410);
    Ok(())
}

#[tokio::test]
async fn traffic_that_departs_from_the_description_is_caught() -> Result<()> {
    let bench = start().await?;
    bench.get("pulls?limit=5&state=merged").await?;
    bench.post("issues", json!({ "title": "Drift", "labels": "one" })).await?;
    bench.call(&bench.tokens.bot, "GET", "merge_requests", Value::Null).await?;

    let report = check_openapi(&bench.forge).unwrap_err().to_string();
    for fault in
        ["no parameter `limit`", "pulls ?state", "request at `/labels`", "no such operation"]
    {
        assert!(report.contains(fault), "{report}");
    }
    Ok(())
}
