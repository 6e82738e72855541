//! Bad input to an installation gets a clear answer, and harms nothing.

use anyhow::{Context, Result};
use aws_sdk_sqs::types::SendMessageBatchRequestEntry;
use serde_json::json;
use stackhook_domain::message::Message;
use stackhook_world::aws::CallFilter;
use stackhook_world::harness::samples::{CONFIG, queue};
use stackhook_world::harness::{APPLY, Delivery, MAIN, PLAN, State, World, WorldOptions};
use stackhook_world::process::http_client;

#[tokio::test]
async fn a_wrong_signature_gets_401_and_enqueues_nothing() -> Result<()> {
    let world = World::start(WorldOptions::new(World::test_forge()?)).await?;
    let webhook = world.description().webhook.clone().context("no webhook")?;
    let push = json!({ "ref": "refs/heads/main", "repository": { "full_name": "acme/infra" } });
    let wrong = "0".repeat(64);
    let event =
        [("x-gitea-event", "push"), ("x-github-event", "push"), ("x-gitlab-event", "Push Hook")];
    let signature = [
        ("x-gitea-signature", wrong.clone()),
        ("x-hub-signature-256", format!("sha256={wrong}")),
        ("x-gitlab-token", wrong),
    ];

    for signature in [&signature[..], &[]] {
        let mut hook = http_client()?.post(&webhook.url).json(&push);
        hook = event.iter().fold(hook, |hook, (name, value)| hook.header(*name, *value));
        hook = signature.iter().fold(hook, |hook, (name, value)| hook.header(*name, value));
        assert_eq!(hook.send().await?.status(), 401);
    }

    let mut calls = world.proxy()?.calls(CallFilter::all()).await?;
    calls.retain(|call| call.function.as_deref() == Some("webhook"));
    assert!(!calls.is_empty() && calls.iter().all(|call| call.service == "ssm"), "{calls:?}");
    Ok(())
}

#[tokio::test]
async fn a_broken_config_or_template_fails_with_its_place_and_touches_no_stack() -> Result<()> {
    let world = World::shared().await?;
    let repo = world.repository("broken").await?;
    repo.deploy(&[("stackhook.yaml", CONFIG), ("queue.yaml", &queue(30))]).await?;
    let mark = world.proxy()?.mark().await?;
    let misspelt = CONFIG.replace("template:", "tempalte:");

    let request = repo.propose(&[("stackhook.yaml", &misspelt)]).await?;
    request.status_ends(PLAN, State::Failure).await?;
    let report = request.comment_with("stackhook.yaml:6").await?;
    assert!(report.body.contains("tempalte"), "{}", report.body);

    let unclosed = "Resources:\n  Queue:\n    Type: \"AWS::SQS::Queue\n";
    request.push(&[("stackhook.yaml", CONFIG), ("queue.yaml", unclosed)]).await?;
    request.status_ends(PLAN, State::Failure).await?;
    request.comment_with("queue.yaml:3").await?;

    let commit = repo.push(MAIN, &[("stackhook.yaml", &misspelt)]).await?;
    let status = repo.status_ends(&commit, APPLY, State::Failure).await?;
    assert!(status.description.starts_with("stackhook.yaml:"), "{status:?}");

    assert_eq!(world.proxy()?.count(CallFilter::stacks(repo.name()).since(mark)).await?, 0);
    assert_eq!(world.stack_status(&repo.stack("queue")).await?, "CREATE_COMPLETE");
    Ok(())
}

#[tokio::test]
async fn a_repository_that_is_not_served_or_has_no_config_is_left_in_silence() -> Result<()> {
    let options =
        WorldOptions::new(World::test_forge()?).parameter("Repositories", "acme/served-*");
    let world = World::start(options).await?;
    let template = queue(30);
    let files = [("queue.yaml", &*template), ("stackhook.yaml", CONFIG)];

    for (name, files) in [("other", &files[..]), ("served-bare", &files[..1])] {
        let repo = world.repository(name).await?;
        let request = repo.propose(files).await?;
        let (head, merged) = (request.head().await?, request.merge().await?);
        let answers = repo.hook_for(&merged).await?.answers;
        assert!(matches!(answers[..], [200..300]), "{answers:?}");
        world.settle().await?;

        assert_eq!(request.comments().await?, []);
        assert_eq!((repo.statuses(&head).await?, repo.statuses(&merged).await?), (vec![], vec![]));
        assert!(repo.issues().await?.is_empty());
        assert_eq!(repo.forge_calls().await?.is_empty(), name == "other");
    }
    world.repository("served").await?.deploy(&files).await.map(drop)
}

#[tokio::test]
async fn an_unreadable_message_is_dead_lettered_without_holding_up_its_batch() -> Result<()> {
    let options = WorldOptions { retry_seconds: 2, ..WorldOptions::new(World::test_forge()?) };
    let world = World::start(options).await?;
    let repo = world.repository("dead-letter").await?;
    repo.deliver_hooks(Delivery::Lose).await?;
    let commit = repo.push(MAIN, &[("stackhook.yaml", CONFIG), ("queue.yaml", &queue(30))]).await?;

    let hint =
        Message::CatchUp { repo: Some(serde_json::from_value(json!(repo.path()))?) }.encode();
    let mut batch =
        world.sqs().send_message_batch().queue_url(world.installed("EventsQueueUrl").await?);
    for (id, body) in [("bad", "not a message"), ("good", &hint)] {
        batch = batch
            .entries(SendMessageBatchRequestEntry::builder().id(id).message_body(body).build()?);
    }
    batch.send().await?;

    repo.applied(&commit).await?;
    let dead_letters = world.installed("EventsDeadLettersUrl").await?;
    let receive = world.sqs().receive_message().queue_url(dead_letters).max_number_of_messages(10);
    let dead = repo.wait_for("a dead letter", || async {
        Ok(receive.clone().send().await?.messages.filter(|messages| !messages.is_empty()))
    });
    let bodies: Vec<_> = dead.await?.into_iter().filter_map(|message| message.body).collect();
    assert_eq!(bodies, ["not a message"]);
    Ok(())
}
