//! What the clients make of a forge that misbehaves, and of what only some forges do.

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use async_trait::async_trait;
use stackhook_domain::ids::{Sha, Thread};
use stackhook_domain::time::Timestamp;
use stackhook_driver::ports::forge::{self, ForgeError, State};
use stackhook_forge::{Credentials, Settings, connect};
use stackhook_world::harness::{self, Author, MAIN, Reviewer};
use stackhook_world::standin::{Faults, Kind, Options, Permission, RateLimit, Refusal};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};

use super::conformance::quiet_cursor;
use super::rig::{Rig, plan_status};

const KINDS: [Kind; 2] = [Kind::GitHub, Kind::GitLab];

/// A secret that an operator can replace.
#[derive(Clone)]
struct Stored(Arc<Mutex<String>>);

#[async_trait]
impl Credentials for Stored {
    async fn secret(&self) -> forge::Result<String> {
        Ok(self.0.lock().unwrap().clone())
    }
}

fn refusal<T: std::fmt::Debug>(result: forge::Result<T>) -> String {
    match result {
        Err(ForgeError::Refused(text)) => text,
        other => panic!("expected a refusal, got {other:?}"),
    }
}

fn wait<T: std::fmt::Debug>(result: forge::Result<T>) -> Option<Duration> {
    match result {
        Err(ForgeError::Later { after, .. }) => after,
        other => panic!("expected a delay, got {other:?}"),
    }
}

#[tokio::test]
async fn a_bad_secret_is_refused_unquoted_and_its_successor_is_used() -> Result<()> {
    let app = Options { app: true, ..Options::new(Kind::GitHub) };
    for options in [Options::new(Kind::GitHub), app, Options::new(Kind::GitLab)] {
        let rig = Rig::on(options).await?;
        let (_, id) = rig.repository("token").await?;
        let stored = Stored(Arc::default());
        let forge = connect(&rig.settings, stored.clone())?;
        for bad in ["", "s3cr3t\nmore", "revoked-s3cr3t"] {
            *stored.0.lock().unwrap() = bad.into();
            let text = refusal(forge.branch_head(&id, MAIN).await);
            assert!(text.contains("store") && !text.contains("s3cr3t"), "{text}");
        }
        *stored.0.lock().unwrap() = format!("\u{feff}{}\r\n", rig.secret.replace('\n', " "));
        assert!(forge.branch_head(&id, MAIN).await?.is_some());
    }
    Ok(())
}

#[tokio::test]
async fn an_app_keeps_its_token_and_renews_it_when_it_expires() -> Result<()> {
    let rig = Rig::on(Options { app: true, ..Options::new(Kind::GitHub) }).await?;
    let ((repo, id), (_, other)) = (rig.repository("app").await?, rig.repository("app").await?);
    let proposed = repo.propose(&[("a", "a")]).await?;
    let grants =
        |calls: Vec<String>| calls.iter().filter(|call| call.contains("access_tokens")).count();

    let reads =
        futures::future::try_join_all([&id, &other, &id].map(|id| rig.forge.branch_head(id, MAIN)));
    let (heads, calls) = rig.counting(reads).await?;
    assert_eq!((heads?.len(), grants(calls)), (3, 1));

    rig.stand_in().control().expire_installation_tokens().await?;
    let write = rig.forge.create_comment(&id, Thread::Request(proposed.number), "Once");
    let (posted, calls) = rig.counting(write).await?;
    posted?;
    assert_eq!((grants(calls), proposed.bot_comments().await?.len()), (1, 1));
    Ok(())
}

#[tokio::test]
async fn a_missing_permission_is_named() -> Result<()> {
    use Permission::{Contents, Issues, Members, Requests, Statuses};
    let on_github = [
        "Contents: read",
        "Pull requests: write",
        "Issues: write",
        "Commit statuses: write",
        "Members: read",
    ];
    let on_gitlab = ["Developer", "Developer", "Developer", "right to merge", "role in the group"];
    for (kind, names) in KINDS.into_iter().zip([on_github, on_gitlab]) {
        let rig = Rig::on(Options::new(kind)).await?;
        let (repo, id) = rig.repository("rights").await?;
        let proposed = repo.propose(&[("a", "a")]).await?;
        let (head, number) = (Sha::new(proposed.head().await?), proposed.number);
        let (forge, user) = (&rig.forge, rig.user(Reviewer).await?);
        for (permission, name) in
            [Contents, Requests, Issues, Statuses, Members].into_iter().zip(names)
        {
            let call = async || match permission {
                Contents => forge.tree(&id, &head, None).await.map(drop),
                Requests => {
                    forge.create_comment(&id, Thread::Request(number), "Text").await.map(drop)
                }
                Issues => forge.create_issue(&id, "Title", "Text").await.map(drop),
                Statuses => forge
                    .set_status(&id, &plan_status(&head, number, State::Success, ""))
                    .await
                    .map(drop),
                Members => forge.in_team("acme/platform", &user).await.map(drop),
            };
            rig.set_faults(Faults { missing: vec![permission], ..Faults::default() }).await?;
            let text = refusal(call().await);
            assert!(text.contains(name), "{text}");
            rig.set_faults(Faults::default()).await?;
            call().await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_rate_limit_is_a_delay_during_which_nothing_is_sent() -> Result<()> {
    for (kind, style, seconds) in [
        (Kind::GitHub, Refusal::RetryAfter, 600),
        (Kind::GitHub, Refusal::Reset, 600),
        (Kind::GitHub, Refusal::Bare, 60),
        (Kind::GitLab, Refusal::RetryAfter, 600),
    ] {
        let rig = Rig::on(Options::new(kind)).await?;
        let (_, id) = rig.repository("limit").await?;
        let limit = |retry_after| Faults {
            rate_limit: Some(RateLimit { calls: 1, retry_after, style }),
            ..Faults::default()
        };
        rig.set_faults(limit(600)).await?;
        let asked = wait(rig.forge.branch_head(&id, MAIN).await).context("no wait")?;
        assert!(asked.as_secs().abs_diff(seconds) <= 30, "{style:?}: {asked:?}");
        let (again, calls) = rig.counting(rig.forge.create_issue(&id, "Title", "Text")).await?;
        assert!(wait(again).is_some_and(|left| left <= asked) && calls.is_empty(), "{calls:?}");

        if style != Refusal::Bare {
            rig.set_faults(limit(1)).await?;
            let forge = connect(&rig.settings, rig.secret.clone())?;
            wait(forge.branch_head(&id, MAIN).await);
            let read = || async { Ok(forge.branch_head(&id, MAIN).await.ok()) };
            rig.world.wait_for("the limit to pass", read).await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn only_safe_calls_are_repeated_when_the_forge_is_down() -> Result<()> {
    for kind in KINDS {
        let rig = Rig::on(Options::new(kind)).await?;
        let (repo, id) = rig.repository("down").await?;
        let proposed = repo.propose(&[("a", "a")]).await?;
        let thread = Thread::Request(proposed.number);
        let lose_one = || rig.set_faults(Faults { lost_answers: 1, ..Faults::default() });

        lose_one().await?;
        wait(rig.forge.create_comment(&id, thread, "Once").await);
        let written = proposed.bot_comments().await?;
        assert_eq!(written.len(), 1);
        lose_one().await?;
        rig.forge.edit_comment(&id, thread, written[0].id, "Edited").await?;

        rig.set_faults(Faults { down: true, ..Faults::default() }).await?;
        let (head, calls) = rig.counting(rig.forge.branch_head(&id, MAIN)).await?;
        wait(head);
        assert!((1..=3).contains(&calls.len()), "{calls:?}");
    }
    Ok(())
}

#[tokio::test]
async fn truncated_trees_and_short_pages_lose_nothing() -> Result<()> {
    for (kind, legacy) in [(Kind::GitHub, false), (Kind::GitLab, false), (Kind::GitLab, true)] {
        let rig = Rig::on(Options { legacy, ..Options::new(kind) }).await?;
        let (repo, id) = rig.repository("caps").await?;
        let paths: Vec<_> = (0..27).map(|n| format!("{}/{}/{}", n / 9, n / 3 % 3, n % 3)).collect();
        let files: Vec<_> = paths.iter().map(|path| (path.as_str(), path.as_str())).collect();
        let proposed = repo.propose(&files).await?;
        let head = Sha::new(proposed.head().await?);
        for _ in 0..5 {
            proposed.say(Author, "Text").await?;
        }
        let whole = rig.forge.tree(&id, &head, None).await?;
        assert_eq!(whole.files().len(), 28);

        rig.set_faults(Faults { tree_cap: Some(5), page_cap: Some(2), ..Faults::default() })
            .await?;
        assert_eq!(rig.forge.tree(&id, &head, None).await?, whole);
        assert_eq!(rig.forge.comments(&id, Thread::Request(proposed.number), None).await?.len(), 5);
    }
    Ok(())
}

#[tokio::test]
async fn an_idle_poll_is_conditional() -> Result<()> {
    for kind in KINDS {
        let rig = Rig::on(Options::new(kind)).await?;
        let (repo, id) = rig.repository("idle").await?;
        repo.propose(&[("a", "a")]).await?.say(Author, "stackhook plan").await?;
        let cursor = quiet_cursor(&rig, &repo, &id).await?;
        let (idle, calls) = rig.counting(rig.forge.activity(&id, Some(&cursor))).await?;
        assert_eq!(idle?.cursor, cursor);
        assert!(calls.len() == 2 && calls.iter().all(|call| call.ends_with(" 304")), "{calls:#?}");
    }
    Ok(())
}

#[tokio::test]
async fn a_review_that_github_moved_to_a_new_head_does_not_count() -> Result<()> {
    let rig = Rig::on(Options::new(Kind::GitHub)).await?;
    rig.set_faults(Faults { move_reviews: true, ..Faults::default() }).await?;
    let (repo, id) = rig.repository("moved").await?;
    let proposed = repo.propose(&[("a", "a")]).await?;
    let now = || anyhow::Ok(Timestamp(SystemTime::UNIX_EPOCH.elapsed()?.as_millis().try_into()?));
    let approvers = async |head_seen| {
        let request = rig.forge.request(&id, proposed.number).await?;
        anyhow::Ok(rig.forge.approvers(&id, &request, head_seen).await?.len())
    };
    let first_seen = now()?;
    proposed.approve(Reviewer).await?;
    assert_eq!(approvers(first_seen).await?, 1);
    proposed.force_push(&[("a", "b")]).await?;
    assert_eq!(approvers(now()? + Duration::from_secs(1)).await?, 0);
    Ok(())
}

#[tokio::test]
async fn githubs_check_runs_count_with_its_statuses() -> Result<()> {
    let rig = Rig::on(Options::new(Kind::GitHub)).await?;
    let (repo, id) = rig.repository("checks").await?;
    let tip = repo.head(MAIN).await?;
    repo.post_status(&tip, "both", harness::State::Success).await?;
    for (name, end) in [
        ("both", None),
        ("build", Some("failure")),
        ("build", Some("success")),
        ("lint", Some("timed_out")),
    ] {
        rig.stand_in().control().add_check_run(&repo.path(), &tip, name, end).await?;
    }
    let expected = [("both", State::Pending), ("build", State::Success), ("lint", State::Failure)];
    assert_eq!(
        rig.forge.checks(&id, &Sha::new(tip)).await?,
        expected.map(|(name, state)| (name.into(), state))
    );
    Ok(())
}

#[tokio::test]
async fn a_private_authority_must_be_given_and_a_proxy_is_used() -> Result<()> {
    let rig = Rig::on(Options { tls: true, ..Options::new(Kind::GitLab) }).await?;
    let (_, id) = rig.repository("private").await?;
    let read = async |settings: Settings| {
        connect(&settings, rig.secret.clone()).unwrap().branch_head(&id, MAIN).await
    };
    let text = refusal(read(Settings { authority: None, ..rig.settings.clone() }).await);
    assert!(text.contains("private authority"), "{text}");
    let from_windows =
        rig.settings.authority.as_ref().map(|pem| format!("\u{feff}{}", pem.replace('\n', "\r\n")));
    assert!(read(Settings { authority: from_windows, ..rig.settings.clone() }).await?.is_some());

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let through = |user| {
        let proxy = format!("http://{user}@{}", listener.local_addr().unwrap());
        Settings { proxy: Some(proxy), ..rig.settings.clone() }
    };
    let port = reqwest::Url::parse(&rig.settings.url)?.port().context("no port")?;
    let (refused, heard) = tokio::join!(read(through("me:wrong")), tunnel(&listener, port));
    heard?;
    let text = refusal(refused);
    assert!(text.contains("proxy") && !text.contains("wrong"), "{text}");
    let (head, heard) = tokio::join!(read(through("me:right")), tunnel(&listener, port));
    let heard = heard?;
    assert!(
        head?.is_some() && heard.starts_with("CONNECT ") && !heard.contains(&rig.secret),
        "{heard}"
    );
    Ok(())
}

/// Serves one connection as a proxy to `port` on loopback, and gives what it was asked.
async fn tunnel(listener: &TcpListener, port: u16) -> Result<String> {
    let mut client = BufReader::new(listener.accept().await?.0);
    let mut asked = String::new();
    while client.read_line(&mut asked).await? > "\r\n".len() {}
    // `me:right`
    if !asked.contains("Basic bWU6cmlnaHQ=") {
        client.write_all(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n").await?;
        return Ok(asked);
    }
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    let mut forge = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
    tokio::spawn(async move { copy_bidirectional(&mut client, &mut forge).await });
    Ok(asked)
}
