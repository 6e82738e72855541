//! What the two stand-ins share: access, faults and counts.

use anyhow::Result;
use serde_json::{Value, json};
use stackhook_world::standin::{
    EVERYWHERE, Effect, Faults, Hook, Kind, Options, Permission, RateLimit, Refusal,
};

use super::{Bench, REPO, column, send};

const BOTH: [Kind; 2] = [Kind::GitHub, Kind::GitLab];

#[tokio::test]
async fn git_lets_readers_fetch_and_only_writers_push() -> Result<()> {
    for kind in BOTH {
        let bench = Bench::start(Options::new(kind)).await?;
        let head = bench.propose("topic").await?;
        let request = bench.either("refs/pull/1/head", "refs/merge-requests/1/head");
        let (reader, outsider) =
            (bench.remote(&bench.tokens.reader), bench.remote(&bench.tokens.outsider));

        bench.git(&["clone", &reader, "copy"])?;
        assert_eq!(bench.git(&["-C", "copy", "rev-parse", "origin/topic"])?, head);
        assert!(bench.git(&["ls-remote", &reader, request])?.starts_with(&head));
        for (arguments, refusal) in [
            (["push", &reader, "HEAD:refs/heads/mine"], "403"),
            (["push", "origin", &format!("+HEAD~:{request}")], "hidden ref"),
            (["fetch", &outsider, "main"], "not found"),
            (["fetch", &bench.remote("wrong"), "main"], "Authentication failed"),
        ] {
            let error = bench.git(&arguments).unwrap_err().to_string();
            assert!(error.contains(refusal), "{error}");
        }
        assert_eq!(bench.call(&bench.tokens.outsider, "GET", "", Value::Null).await?.status, 404);
    }
    Ok(())
}

#[tokio::test]
async fn pushes_close_and_merge_requests() -> Result<()> {
    for kind in BOTH {
        let bench = Bench::start(Options::new(kind)).await?;
        bench.propose("first").await?;
        bench.git(&["push", "origin", "HEAD:main"])?;
        bench.propose("second").await?;
        bench.git(&["push", "origin", ":second"])?;

        let requests = bench.get(bench.either("pulls?state=all", "merge_requests")).await?.json;
        let states = bench.either(json!(["closed", "closed"]), json!(["closed", "merged"]));
        assert_eq!(column(&requests, "state"), states);
        assert!(requests[0]["merged_at"].is_null() && requests[1]["merged_at"].is_string());
    }
    Ok(())
}

#[tokio::test]
async fn faults_meet_the_bot_alone_and_its_calls_are_counted() -> Result<()> {
    for kind in BOTH {
        let bench = Bench::start(Options::new(kind)).await?;
        let (control, head) = (bench.forge.control(), bench.propose("topic").await?);
        let (status, success) = (format!("statuses/{head}"), json!({ "state": "success" }));
        let none = Faults::default;
        let rate_limit = Some(RateLimit { calls: 1, retry_after: 7, style: Refusal::RetryAfter });
        for (faults, refusal) in [
            (Faults { down: true, ..none() }, 502),
            (Faults { expired_token: true, ..none() }, 401),
            (Faults { missing: vec![Permission::Statuses], ..none() }, 403),
            (Faults { rate_limit, ..none() }, 429),
        ] {
            bench.set(faults).await?;
            bench.must(&bench.tokens.author, "POST", &status, success.clone()).await?;
            let answer = bench.post(&status, success.clone()).await?;
            assert_eq!(answer.status, refusal);
            assert_eq!(answer.header("retry-after"), if refusal == 429 { "7" } else { "" });
        }

        let comments = bench.either("issues/1/comments", "merge_requests/1/notes");
        let tag = bench.get(comments).await?.header("etag").to_owned();
        let again = || {
            bench.request(&bench.tokens.bot, "GET", comments).unwrap().header("if-none-match", &tag)
        };
        assert_eq!(send(again()).await?.status, 304);
        bench.set(Faults { lost_answers: 1, ..none() }).await?;
        assert_eq!(bench.comment("Lost").await?.status, 502);
        assert_eq!(column(&send(again()).await?.json, "body"), json!(["Lost"]));
        bench.get("/user").await?;

        let calls = control.calls(REPO).await?;
        assert_eq!((calls.refused, calls.reads, calls.not_modified, calls.writes), (4, 2, 1, 1));
        control.reset_calls(REPO).await?;
        assert_eq!(
            control.calls(EVERYWHERE).await?.log,
            [format!("GET {}/user 200", kind.api_path())]
        );
    }
    Ok(())
}

#[tokio::test]
async fn lists_are_paged_and_mentions_are_noticed() -> Result<()> {
    for kind in BOTH {
        let bench = Bench::start(Options::new(kind)).await?;
        bench.propose("topic").await?;
        for index in 0..100 {
            bench.comment(&format!("`@all` {index}")).await?;
        }
        bench.comment("Ask @all").await?;

        let comments = bench.either("issues/1/comments", "merge_requests/1/notes");
        assert_eq!(bench.pages(comments).await?[0].len(), bench.either(30, 20));
        let pages = bench.pages(&format!("{comments}?per_page=1000")).await?;
        assert_eq!(pages.iter().map(Vec::len).collect::<Vec<_>>(), [100, 1]);
        assert_eq!(pages[1][0]["body"], bench.either("Ask @all", "`@all` 0"));

        let effects = bench.forge.control().side_effects(REPO).await?;
        let effects: Vec<_> = effects.iter().map(|e| (e.kind, &*e.user, &*e.text)).collect();
        assert_eq!(effects, [(Effect::Mention, "stackhook-bot", "@all")]);
    }
    Ok(())
}

#[tokio::test]
async fn archives_obey_export_ignore_and_trees_do_not() -> Result<()> {
    for kind in BOTH {
        let bench = Bench::start(Options::new(kind)).await?;
        let head =
            bench.push("main", &[(".gitattributes", "hidden export-ignore\n"), ("hidden", "x")])?;
        let (archive, tree) = bench.either(
            (format!("tarball/{head}"), format!("git/trees/{head}")),
            (
                format!("repository/archive.tar.gz?sha={head}"),
                format!("repository/tree?ref={head}"),
            ),
        );
        let mut answer = bench.get(&archive).await?;
        if kind == Kind::GitHub {
            let link = answer.header("location").to_owned();
            assert!(
                answer.status == 302
                    && !link.starts_with(&format!("{}/", bench.forge.access().url))
            );
            assert_eq!(send(bench.client.get(format!("{link}0"))).await?.status, 404);
            answer = send(bench.client.get(link)).await?;
        }
        assert_eq!(bench.unpack(&answer.bytes)?, [".gitattributes", "README.md"]);
        let tree = bench.get(&tree).await?.json;
        let paths = column(bench.either(&tree["tree"], &tree), "path");
        assert_eq!(paths, json!([".gitattributes", "README.md", "hidden"]));
    }
    Ok(())
}

#[tokio::test]
async fn hooks_may_go_to_loopback_only() -> Result<()> {
    let bench = Bench::start(Options::new(Kind::GitLab)).await?;
    let hook = Hook { url: "file:///hooks".into(), secret: String::new() };
    let error = bench.forge.control().add_org_hook(&hook).await.unwrap_err();
    assert!(error.to_string().contains("loopback only"), "{error}");
    Ok(())
}
