//! Comments, issues, statuses and polls.

use std::sync::Mutex;

use anyhow::Result;
use reqwest::Method;
use serde_json::json;
use stackhook_domain::ids::{Repo as RepoId, Sha, Thread};
use stackhook_driver::ports::forge::{Activity, ForgeError, State, Status};
use stackhook_world::harness::{self, APPLY, Author, MAIN, PLAN, Reader, Repo};

use crate::forge_clients::rig::{Rig, plan_status};

/// More than a page on any forge.
const MANY: usize = 102;

pub async fn comments(rig: &Rig) -> Result<()> {
    let forge = &rig.forge;
    let (repo, id) = rig.repository("comments").await?;
    let proposed = repo.propose(&[("a", "a")]).await?;
    let thread = Thread::Request(proposed.number);
    let characters = "é…🎉\"\\ab".chars().cycle();
    let longest: String = characters.take(forge.dialect().comment_limit).collect();
    let own = forge.create_comment(&id, thread, &longest).await?;
    let theirs = proposed.say(Reader, "stackhook plan").await?;
    // Makes a note of the forge's own, which is no comment.
    proposed.push(&[("a", "b")]).await?;

    let listed = forge.comments(&id, thread, None).await?;
    let facts: Vec<_> = listed.iter().map(|it| (it.id, it.own, it.edited)).collect();
    assert_eq!(facts, [(own.id, true, false), (theirs.id, false, false)]);
    assert!(listed[0].body == longest, "the longest comment came back altered");
    assert_eq!(listed[0].created, own.at);
    assert_eq!(listed[1].author, rig.user(Reader).await?);
    let asked = listed[1].created;

    // Forges that count whole seconds show an edit only in a later one.
    let edits = Mutex::new(0..);
    let edit = || async {
        let text = format!("Edit {:?}", edits.lock().unwrap().next());
        let edited = forge.edit_comment(&id, thread, own.id, &text).await?;
        Ok((edited.at > asked).then_some(text))
    };
    let text = repo.wait_for("an edit dated after the command", edit).await?;
    proposed.edit(Reader, &theirs, "stackhook apply").await?;
    let listed = forge.comments(&id, thread, None).await?;
    let facts: Vec<_> = listed.iter().map(|it| (it.body.as_str(), it.edited)).collect();
    assert_eq!(facts, [(text.as_str(), true), ("stackhook apply", true)]);
    let gone = forge.edit_comment(&id, thread, 987_654, "text").await;
    assert!(matches!(gone, Err(ForgeError::NotFound(_))), "{gone:?}");

    // Read after each of the last few, as a kept page must not hide the one that follows it.
    for count in 3..=MANY {
        let last = proposed.say(Author, "More").await?;
        if count >= 99 {
            let listed = forge.comments(&id, thread, None).await?;
            assert_eq!((listed.len(), listed[count - 1].id), (count, last.id));
            let since = forge.comments(&id, thread, Some(listed[count - 1].created)).await?;
            assert_eq!(since.last(), listed.last());
        }
    }
    Ok(())
}

pub async fn issues(rig: &Rig) -> Result<()> {
    let forge = &rig.forge;
    let (repo, id) = rig.repository("issues").await?;
    let marker = "<!-- stackhook drift -->";
    let forged = json!({ "title": "Forged", "body": marker, "description": marker });
    rig.world.api().call(Author, Method::POST, &repo.api_path("issues"), forged).await?;
    forge.create_issue(&id, "Other", &format!("Quoting {marker}")).await?;
    assert_eq!(forge.find_issue(&id, marker).await?, None);

    let number = forge.create_issue(&id, "Drift", &format!("{marker}\nOne")).await?.id;
    assert_eq!(forge.find_issue(&id, marker).await?, Some(number));
    let thread = Thread::Issue(number);
    let comment = forge.create_comment(&id, thread, "First").await?;
    forge.edit_comment(&id, thread, comment.id, "Second").await?;
    assert_eq!(forge.comments(&id, thread, None).await?[0].body, "Second");

    for (step, open) in [true, false, false, true].into_iter().enumerate() {
        let body = format!("{marker}\nStep {step}");
        assert_eq!(forge.edit_issue(&id, number, &body, open).await?.id, number);
        let issue = repo.issues().await?.pop().unwrap();
        assert_eq!((issue.title.as_str(), issue.body, issue.open), ("Drift", body, open));
        assert_eq!(forge.find_issue(&id, marker).await?, open.then_some(number));
    }
    Ok(())
}

pub async fn statuses_go_from_any_state_to_any(rig: &Rig) -> Result<()> {
    use State::{Failure, Pending, Success};
    let forge = &rig.forge;
    let (repo, id) = rig.repository("statuses").await?;
    let proposed = repo.propose(&[("a", "a")]).await?;
    let head = Sha::new(proposed.head().await?);
    assert_eq!(forge.checks(&id, &head).await?, []);

    let mut receipt = None;
    let steps =
        [Pending, Pending, Pending, Pending, Failure, Success, Success, Pending, Success, Failure];
    for (step, state) in steps.into_iter().enumerate() {
        let text = format!("Step {step}");
        let status = plan_status(&head, proposed.number, state, &text);
        // Once more without the receipt, as after a crash.
        forge.set_status(&id, &Status { receipt: receipt.as_deref(), ..status }).await?;
        receipt = forge.set_status(&id, &status).await?;
        assert_eq!(forge.checks(&id, &head).await?, [(PLAN.into(), state)], "{text}");
        assert_eq!(repo.statuses(head.as_str()).await?[0].description, text);
    }

    let tip = Sha::new(repo.head(MAIN).await?);
    let long = format!("Done\n🎉 {}", "é".repeat(300));
    let status = Status { request: None, name: APPLY, ..plan_status(&tip, 0, Success, &long) };
    forge.set_status(&id, &status).await?;
    repo.post_status(tip.as_str(), "build", harness::State::Pending).await?;
    assert_eq!(
        forge.checks(&id, &tip).await?,
        [("build".into(), Pending), (APPLY.into(), Success)]
    );
    let shown = repo.statuses(tip.as_str()).await?.pop().unwrap().description;
    assert!(shown.starts_with("Done ") && shown.ends_with("é…"), "{shown}");
    Ok(())
}

pub async fn polls_miss_nothing_and_idle_cheaply(rig: &Rig) -> Result<()> {
    let forge = &rig.forge;
    let (repo, id) = rig.repository("polls").await?;
    let (open, closed) = (repo.propose(&[("a", "a")]).await?, repo.propose(&[("b", "b")]).await?);
    closed.close().await?;
    let first = forge.activity(&id, None).await?;
    assert_eq!((first.requests, first.commented), (vec![open.number], vec![]));
    assert_eq!(forge.activity(&id, Some("of another version")).await?.requests, [open.number]);

    // Polled at once each time, so mostly within the second of the poll before.
    let mut cursor = first.cursor;
    forge.create_issue(&id, "Drift", "Text").await?;
    let issue = repo.issues().await?.remove(0);
    let threads = [(&*open, Thread::Request(open.number)), (&*issue, Thread::Issue(issue.number))];
    for (place, thread) in threads.iter().cycle().take(4) {
        place.say(Author, "/stackhook plan").await?;
        let found = forge.activity(&id, Some(&cursor)).await?;
        assert_eq!(found.commented, [*thread]);
        cursor = found.cursor;
    }

    // A command behind pages of chatter, and a change behind a page of others.
    issue.say(Author, "stackhook apply").await?;
    for _ in 0..MANY {
        open.say(Author, "Chatter").await?;
    }
    closed.reopen().await?;
    let branches: Vec<_> = (0..22).map(|number| format!("HEAD:refs/heads/b{number}")).collect();
    let push = ["push", "origin"].into_iter().chain(branches.iter().map(String::as_str));
    repo.git(&push.collect::<Vec<_>>()).await?;
    let mut changed = vec![closed.number];
    for number in 0..branches.len() {
        changed.push(repo.open(&format!("b{number}"), MAIN).await?.number);
    }
    let found = forge.activity(&id, Some(&cursor)).await?;
    assert_eq!(found.commented, [Thread::Issue(issue.number)]);
    assert!(changed.iter().all(|number| found.requests.contains(number)), "{found:?}");

    let (repo, id) = rig.repository("idle").await?;
    let proposed = repo.propose(&[("a", "a")]).await?;
    proposed.say(Author, "stackhook plan").await?;
    let cursor = quiet_cursor(rig, &repo, &id).await?;
    let (idle, calls) = rig.counting(forge.activity(&id, Some(&cursor))).await?;
    assert_eq!(idle?, Activity { cursor: cursor.clone(), ..Activity::default() });
    assert_eq!(calls.len(), 2, "{calls:#?}");

    proposed.push(&[("a", "b")]).await?;
    repo.wait_until("a poll to find the push", || async {
        Ok(forge.activity(&id, Some(&cursor)).await?.requests == [proposed.number])
    })
    .await
}

/// Polls until a poll finds nothing.
pub async fn quiet_cursor(rig: &Rig, repo: &Repo, id: &RepoId) -> Result<String> {
    let cursor = Mutex::new(rig.forge.activity(id, None).await?.cursor);
    let poll = || async {
        let before = cursor.lock().unwrap().clone();
        let found = rig.forge.activity(id, Some(&before)).await?;
        let quiet = found.requests.is_empty() && found.cursor == before;
        *cursor.lock().unwrap() = found.cursor;
        Ok(quiet.then_some(before))
    };
    repo.wait_for("a poll that finds nothing", poll).await
}
