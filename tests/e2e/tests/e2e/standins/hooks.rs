//! The hooks that the stand-ins send.

use anyhow::Result;
use serde_json::{Value, json};
use stackhook_domain::served::Served;
use stackhook_hooks::{Dropped, Receiver, Secrets, Sender, UrlRequest};
use stackhook_world::standin::{Delivery, Faults, Kind, Options, Sent};

use super::{Bench, REPO, SECRET, cloud, legacy, receiver};

fn body(sent: &Sent) -> Value {
    serde_json::from_str(&sent.body).unwrap()
}

/// Each hook's event and action, sorted: those of different calls may overtake each other.
fn summary(sent: &[Sent]) -> Vec<String> {
    let line = |sent: &Sent| {
        let body = body(sent);
        let action = body["action"].as_str().or(body["object_attributes"]["action"].as_str());
        format!("{} {}", sent.event, action.unwrap_or_default()).trim().into()
    };
    let mut lines: Vec<_> = sent.iter().map(line).collect();
    lines.sort();
    lines
}

/// How many of the hooks stackhook acts on. It must verify and understand the others too.
fn acted_on(sent: &[Sent], sender: Sender, secret: &str) -> Result<usize> {
    let receiver = Receiver { sender, served: Served::parse("acme/*"), name: Default::default() };
    let mut count = 0;
    for Sent { event, headers, body, .. } in sent {
        let request: UrlRequest =
            serde_json::from_value(json!({ "headers": headers, "body": body }))?;
        match receiver.receive(&request.try_into()?, &Secrets::parse(secret)) {
            Ok(_) => count += 1,
            Err(Dropped::Ignored(_)) => {}
            Err(dropped) => anyhow::bail!("{event}: {dropped}"),
        }
    }
    Ok(count)
}

#[tokio::test]
async fn gitlab_signs_hooks_that_have_a_signing_token() -> Result<()> {
    let bench = Bench::start(Options::new(Kind::GitLab)).await?;
    let hook = json!({ "url": receiver(200).await?, "signing_token": "whsec_a2V5" });
    bench.must(&bench.tokens.admin, "POST", "hooks", hook).await?;
    bench.push("main", &[])?;

    let sent = bench.delivered(1).await?;
    assert_eq!(acted_on(&sent, Sender::GitLab, "whsec_a2V5")?, 1);
    assert!(acted_on(&sent, Sender::GitLab, "whsec_b3RoZXI=").is_err());
    Ok(())
}

#[tokio::test]
async fn github_announces_a_requests_life() -> Result<()> {
    let bench = Bench::with_hook(Options::new(Kind::GitHub), 200).await?;
    bench.propose("topic").await?;
    let head = bench.push("topic", &[])?;
    let comment = format!("issues/comments/{}", bench.comment("Plan").await?.json["id"]);
    bench.must(&bench.tokens.author, "PATCH", &comment, json!({ "body": "Edited" })).await?;
    bench
        .must(&bench.tokens.reviewer, "POST", "pulls/1/reviews", json!({ "event": "APPROVE" }))
        .await?;
    let queued = bench.forge.control().enqueue(REPO, 1).await?;
    let merged = bench.must(&bench.tokens.author, "PUT", "pulls/1/merge", Value::Null).await?;
    assert_eq!(merged["sha"], queued);

    let sent = bench.delivered(11).await?;
    let expected = "issue_comment created, issue_comment edited, merge_group checks_requested, \
        pull_request closed, pull_request opened, pull_request synchronize, \
        pull_request_review submitted, push, push, push, push";
    assert_eq!(summary(&sent).join(", "), expected);
    assert!(acted_on(&sent, Sender::GitHub, SECRET)? > 0);
    let find = |action: &str| sent.iter().map(body).find(|body| body["action"] == action).unwrap();
    assert_eq!(find("synchronize")["pull_request"]["head"]["sha"], head);
    assert_eq!(find("edited")["comment"]["user"]["login"], "stackhook-bot");
    assert_eq!(find("submitted")["review"]["state"], "approved");
    assert_eq!(find("checks_requested")["merge_group"]["head_sha"], queued);
    assert_eq!(find("closed")["pull_request"]["merged"], true);
    Ok(())
}

#[tokio::test]
async fn gitlab_announces_edits_and_delivery_ids_only_in_recent_versions() -> Result<()> {
    let requests = "Merge Request Hook approved, Merge Request Hook merge, Merge Request Hook open";
    for (options, notes, count) in [
        (Options::new(Kind::GitLab), "Note Hook create, Note Hook update", 7),
        (legacy(), "Note Hook", 6),
    ] {
        let is_old = options.legacy;
        let bench = Bench::with_hook(options, 200).await?;
        bench.propose("topic").await?;
        let note = format!("merge_requests/1/notes/{}", bench.comment("Plan").await?.json["id"]);
        bench.must(&bench.tokens.admin, "PUT", &note, json!({ "body": "Edited" })).await?;
        // A push to four branches sends nothing.
        bench.git(&["push", "origin", "HEAD:a", "HEAD:b", "HEAD:c", "HEAD:d"])?;
        bench.must(&bench.tokens.reviewer, "POST", "merge_requests/1/approve", Value::Null).await?;
        bench.must(&bench.tokens.author, "PUT", "merge_requests/1/merge", Value::Null).await?;

        let sent = bench.delivered(count).await?;
        assert_eq!(summary(&sent).join(", "), format!("{requests}, {notes}, Push Hook, Push Hook"));
        assert!(acted_on(&sent, Sender::GitLab, SECRET)? > 0);
        for sent in &sent {
            assert_eq!(sent.headers["x-gitlab-token"], SECRET);
            assert_eq!(sent.headers.contains_key("idempotency-key"), !is_old);
            assert!(sent.event != "Note Hook" || body(sent)["user"]["username"] == "stackhook-bot");
        }
    }
    Ok(())
}

#[tokio::test]
async fn gitlab_group_hooks_are_paid_and_system_hooks_carry_no_notes() -> Result<()> {
    for (paid, group, notes) in [(false, 404, 0), (true, 201, 1)] {
        let bench = Bench::start(Options { paid, ..legacy() }).await?;
        let hook = json!({ "url": receiver(200).await?, "note_events": true, "push_events": paid });
        assert_eq!(
            bench.call(&bench.tokens.admin, "POST", "/groups/acme/hooks", hook).await?.status,
            group
        );
        let hook = json!({
            "url": receiver(200).await?, "note_events": true, "merge_requests_events": true,
        });
        bench.must(&bench.tokens.admin, "POST", "/hooks", hook).await?;
        bench.propose("topic").await?;
        bench.comment("Plan").await?;
        bench
            .must(
                &bench.tokens.author,
                "PUT",
                "merge_requests/1",
                json!({ "state_event": "close" }),
            )
            .await?;

        let mut expected = ["Note Hook", "Push Hook"].repeat(notes);
        expected.extend(["System Hook close", "System Hook open"]);
        assert_eq!(summary(&bench.delivered(expected.len()).await?), expected);
    }
    Ok(())
}

#[tokio::test]
async fn hooks_can_be_lost_repeated_and_reordered() -> Result<()> {
    let bench = Bench::with_hook(Options::new(Kind::GitHub), 200).await?;
    let mode = |hooks| bench.set(Faults { hooks, ..Faults::default() });
    mode(Delivery::Lose).await?;
    bench.push("main", &[])?;
    mode(Delivery::Repeat).await?;
    let twice = bench.push("main", &[])?;
    bench.delivered(2).await?;
    mode(Delivery::Hold).await?;
    let (older, newer) = (bench.push("main", &[])?, bench.push("main", &[])?);
    mode(Delivery::Normal).await?;

    let sent = bench.delivered(4).await?;
    let heads: Value = sent.iter().map(|sent| body(sent)["after"].clone()).collect();
    assert_eq!(heads, json!([twice, twice, newer, older]));
    assert_eq!(sent[0].headers, sent[1].headers);
    Ok(())
}

#[tokio::test]
async fn the_gitlab_cloud_turns_a_hook_off_after_four_failures() -> Result<()> {
    let bench = Bench::with_hook(cloud(Kind::GitLab), 500).await?;
    for count in 1..=4 {
        bench.push("main", &[])?;
        bench.delivered(count).await?;
    }
    // One event's hooks go in the order of their making, so this one's comes last.
    bench
        .must(&bench.tokens.admin, "POST", "hooks", json!({ "url": receiver(200).await? }))
        .await?;
    bench.push("main", &[])?;

    let answers: Vec<_> = bench.delivered(5).await?.iter().map(|sent| sent.status).collect();
    assert_eq!(answers, [500, 500, 500, 500, 200].map(Some));
    Ok(())
}
