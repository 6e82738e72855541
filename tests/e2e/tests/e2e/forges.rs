//! The whole installation on GitHub and GitLab, public or behind a firewall.

use std::path::Path;

use anyhow::{Context, Result};
use reqwest::Method;
use serde_json::json;
use stackhook_world::harness::samples::{CONFIG, config, queue};
use stackhook_world::harness::{
    APPLY, Author, ForgeKind, MAIN, PLAN, Person, Repo, Request, Reviewer, State, Task, World,
    WorldOptions,
};
use stackhook_world::installation::store_secret;
use stackhook_world::standin::{Faults, Permission, RateLimit, Refusal};

const STAND_INS: [ForgeKind; 2] = [ForgeKind::Github, ForgeKind::Gitlab];

async fn propose_queue(repo: &Repo) -> Result<Request> {
    repo.propose(&[("stackhook.yaml", CONFIG), ("queue.yaml", &queue(30))]).await
}

async fn assert_no_status_hangs(repo: &Repo) -> Result<()> {
    let hanging = repo.world().stand_in()?.hanging_pipelines(&repo.path()).await?;
    assert!(hanging.is_empty(), "{hanging:?}");
    Ok(())
}

/// Waits until dispatch has logged the metric of the alarm, with `cause`.
async fn alarm(repo: &Repo, cause: &str) -> Result<()> {
    let raises =
        |line: &String| ["ForgeRefused", repo.name(), cause].iter().all(|it| line.contains(it));
    repo.wait_until("the alarm", || async { Ok(repo.world().logs().iter().any(raises)) }).await
}

/// Request, plan, command, merge and apply. `tick` follows each thing that a person does.
async fn play(repo: &Repo, tick: impl AsyncFn() -> Result<()>) -> Result<()> {
    let (world, stack) = (repo.world(), repo.stack("queue"));
    let request = propose_queue(repo).await?;
    tick().await?;
    request.planned().await?;
    let plan = request.comment_with("AWS::SQS::Queue").await?;

    request.approve(Reviewer).await?;
    request.say(Author, "/stackhook apply").await?;
    tick().await?;
    request.status_ends(APPLY, State::Success).await?;
    assert_eq!(world.queue_timeout(&stack).await?, 30);

    request.push(&[("queue.yaml", &queue(4711))]).await?;
    tick().await?;
    request.planned().await?;
    request.comment_with("4711").await?;
    request.say(Author, "stackhook apply").await?;
    tick().await?;
    request.comment_with("needs 1 approval").await?;
    assert_eq!(world.queue_timeout(&stack).await?, 30);

    let merged = request.merge().await?;
    tick().await?;
    repo.applied(&merged).await?;
    assert_eq!(world.queue_timeout(&stack).await?, 4711);
    assert_eq!(request.comment_with("### Applied").await?.id, plan.id);
    assert_no_status_hangs(repo).await
}

#[tokio::test]
async fn from_request_to_apply_on_github() -> Result<()> {
    let world = World::shared_on(ForgeKind::Github).await?;
    play(&world.repository("play").await?, async || Ok(())).await
}

#[tokio::test]
async fn from_request_to_apply_on_gitlab() -> Result<()> {
    let world = World::shared_on(ForgeKind::Gitlab).await?;
    play(&world.repository("play").await?, async || Ok(())).await
}

#[tokio::test]
async fn from_request_to_apply_by_polling_gitlab_13_12_under_a_private_authority() -> Result<()> {
    let options = WorldOptions {
        legacy: true,
        polling: true,
        tls: true,
        base_path: "/git".into(),
        ..WorldOptions::new(ForgeKind::Gitlab)
    };
    let world = World::start(options).await?;
    assert!(
        world.installed("WebhookUrl").await.is_err() && world.forge().url.starts_with("https:")
    );
    play(&world.repository("polled").await?, async || world.schedule(Task::CatchUp).await).await
}

#[tokio::test]
async fn a_github_app_raises_the_alarm_for_a_bad_key_and_goes_on_with_a_good_one() -> Result<()> {
    let world =
        World::start(WorldOptions { app: true, ..WorldOptions::new(ForgeKind::Github) }).await?;
    let stored =
        world.ssm().get_parameter().name("/stackhook/system/forge-token").with_decryption(true);
    let key = stored.send().await?.parameter.and_then(|it| it.value).context("no key is stored")?;
    store_secret(world.sdk_config(), "forge-token", "mislaid").await?;
    let repo = world.repository("key").await?;
    let request = propose_queue(&repo).await?;
    alarm(&repo, ".pem").await?;

    store_secret(world.sdk_config(), "forge-token", &key).await?;
    request.planned().await?;
    assert_eq!(request.comment_with("AWS::SQS::Queue").await?.author, "stackhook[bot]");

    world.stand_in()?.expire_installation_tokens().await?;
    repo.applied(&request.merge().await?).await?;
    let in_the_key = key.lines().nth(1).context("the key has one line")?;
    assert!(world.logs().iter().all(|line| !line.contains(in_the_key)));
    Ok(())
}

#[tokio::test]
async fn work_resumes_once_a_token_or_a_permission_is_mended() -> Result<()> {
    let expired = Faults { expired_token: true, ..Faults::default() };
    let lacking = Faults { missing: vec![Permission::Statuses], ..Faults::default() };
    for (forge, faults, cause) in [
        (ForgeKind::Gitlab, expired, "expired"),
        (ForgeKind::Github, lacking, "Commit statuses: write"),
    ] {
        let world = World::shared_on(forge).await?;
        let (repo, control) = (world.repository("mended").await?, world.stand_in()?);
        control.set_faults(&repo.path(), &faults).await?;
        let request = propose_queue(&repo).await?;
        alarm(&repo, cause).await?;

        control.set_faults(&repo.path(), &Faults::default()).await?;
        request.planned().await?;
        request.comment_with("AWS::SQS::Queue").await?;
        assert_eq!(request.bot_comments().await?.len(), 1);
        assert!(world.logs().iter().all(|line| !line.contains(&world.forge().tokens.bot)));
    }
    Ok(())
}

#[tokio::test]
async fn a_forge_that_is_down_or_busy_delays_a_run_and_loses_none() -> Result<()> {
    for forge in STAND_INS {
        let world = World::shared_on(forge).await?;
        let (repo, control) = (world.repository("down").await?, world.stand_in()?);
        let path = repo.path();
        control.set_faults(&path, &Faults { down: true, ..Faults::default() }).await?;
        let request = propose_queue(&repo).await?;
        let gave_up = |line: &String| line.contains(repo.name()) && line.contains("answered 50");
        repo.wait_until("a step to fail", || async { Ok(world.logs().iter().any(gave_up)) })
            .await?;

        // It comes back unwell: it asks for a pause, and then loses the answers to some writes.
        let rate_limit = Some(RateLimit { calls: 1, retry_after: 1, style: Refusal::RetryAfter });
        control
            .set_faults(&path, &Faults { rate_limit, lost_answers: 3, ..Faults::default() })
            .await?;
        request.planned().await?;
        repo.applied(&request.merge().await?).await?;
        request.comment_with("### Applied").await?;
        assert_eq!(request.bot_comments().await?.len(), 1);
        assert_no_status_hangs(&repo).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_merge_queues_commit_gets_its_status() -> Result<()> {
    let world = World::shared_on(ForgeKind::Github).await?;
    let repo = world.repository("queued").await?;
    let good = propose_queue(&repo).await?;
    let broken = repo.propose(&[("stackhook.yaml", "version: 1\nstaks: {}\n")]).await?;
    for (request, state) in [(good, State::Success), (broken, State::Failure)] {
        let commit = world.stand_in()?.enqueue(&repo.path(), request.number).await?;
        assert_ne!(commit, request.head().await?);
        repo.status_ends(&commit, PLAN, state).await?;
    }
    assert_eq!(world.stack_status(&repo.stack("queue")).await?, "absent");
    Ok(())
}

#[tokio::test]
async fn the_one_template_among_3500_changed_files_is_planned() -> Result<()> {
    for forge in STAND_INS {
        let world = World::shared_on(forge).await?;
        let repo = world.repository("wide").await?;
        let config = CONFIG.replace("queue.yaml", "zz/queue.yaml");
        repo.deploy(&[("stackhook.yaml", &config), ("zz/queue.yaml", &queue(30))]).await?;
        let (template, paths) = (queue(4711), (1..3500).map(|n| format!("docs/{n}.md")));
        let paths: Vec<_> = paths.collect();
        let mut files: Vec<_> = paths.iter().map(|path| (path.as_str(), "Words")).collect();
        files.push(("zz/queue.yaml", &template));
        let request = repo.propose(&files).await?;
        request.planned().await?;
        request.comment_with("4711").await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_plan_over_githubs_limit_keeps_its_totals_and_risks_and_points_to_the_rest() -> Result<()>
{
    let world = World::shared_on(ForgeKind::Github).await?;
    let repo = world.repository("long").await?;
    let stacks = ["a", "b", "c", "d", "e"];
    let write = |folder: &Path, word: &str, queue: &str| {
        repo.write(folder, &[("stackhook.yaml", &config(&stacks))])?;
        for stack in stacks {
            let properties = format!("{{Type: String, Value: {}}}", word.repeat(100));
            let parameter = |n| {
                format!("  {stack}{n}: {{Type: AWS::SSM::Parameter, Properties: {properties}}}\n")
            };
            let template =
                format!("Resources:\n{queue}{}", (0..30).map(parameter).collect::<String>());
            repo.write(folder, &[(&format!("{stack}.yaml"), &template)])?;
        }
        Ok(())
    };
    let orders = "  Orders: {Type: AWS::SQS::Queue}\n";
    repo.applied(&repo.edit(MAIN, |folder| write(folder, "old", orders)).await?).await?;
    repo.edit("change", |folder| write(folder, "new", "")).await?;
    let request = repo.open("change", MAIN).await?;
    request.planned().await?;

    let plan = request.comment_with("150 updates, 5 deletes").await?.body;
    assert_eq!(request.bot_comments().await?.len(), 1);
    assert_eq!(plan.matches("**delete** `Orders`").count(), 5, "{plan}");
    let full = stored(&world, &plan, "For the full plan").await?;
    assert!(full.len() > 65_536);
    // Each stack has more values than a report takes, too.
    let one_stack = stored(&world, &full, "more differences are in").await?;
    assert_eq!(one_stack.matches(&"new".repeat(100)).count(), 30);
    Ok(())
}

/// The object whose address follows `words` in `text`.
async fn stored(world: &World, text: &str, words: &str) -> Result<String> {
    let address = || {
        let (_, rest) = text.split_once(words)?.1.split_once("s3://")?;
        rest.split_whitespace().next()?.split_once('/')
    };
    let (bucket, key) =
        address().with_context(|| format!("no address after {words:?} in {text}"))?;
    let s3 = aws_sdk_s3::config::Builder::from(world.sdk_config()).force_path_style(true).build();
    let get = aws_sdk_s3::Client::from_conf(s3).get_object().bucket(bucket).key(key);
    Ok(String::from_utf8(get.send().await?.body.collect().await?.to_vec())?)
}

#[tokio::test]
async fn a_status_that_gitlab_has_as_running_still_ends() -> Result<()> {
    let world = World::shared_on(ForgeKind::Gitlab).await?;
    let repo = world.repository("running").await?;
    let head =
        repo.push("change", &[("stackhook.yaml", CONFIG), ("queue.yaml", &queue(30))]).await?;
    let running = json!({ "state": "running", "name": PLAN, "ref": "change" });
    world
        .api()
        .call(Person::Bot, Method::POST, &repo.api_path(&format!("statuses/{head}")), running)
        .await?;
    world.stand_in()?.start_pipeline(&repo.path(), "change").await?;

    repo.open("change", MAIN).await?.planned().await?;
    assert_no_status_hangs(&repo).await
}

#[tokio::test]
async fn names_and_values_stay_text() -> Result<()> {
    const HAZARDS: [&str; 3] = ["@all", "/merge", "</details>"];
    let values = r#"      Tags:
        - { Key: a, Value: "@all @reviewer #1" }
        - { Key: b, Value: "x\n/merge\n```\n/close\n@all" }
        - { Key: c, Value: "</details>" }
Outputs:"#;
    let names = HAZARDS.map(|name| format!("  \"{name}\": {{ Type: AWS::SQS::Queue }}\n")).concat();
    for forge in STAND_INS {
        let world = World::shared_on(forge).await?;
        let repo = world.repository("text").await?;
        repo.deploy(&[("stackhook.yaml", CONFIG), ("queue.yaml", &queue(30))]).await?;
        for (template, hazards) in [
            (queue(30).replace("Outputs:", values), &HAZARDS[..]),
            (format!("Resources:\n{names}"), &[]),
        ] {
            let request = repo.propose(&[("queue.yaml", &template)]).await?;
            request.status(PLAN).await?;
            let shown = request.bot_comments().await?.remove(0).body;
            let quoted = |hazard: &&str| shown.contains(*hazard);
            assert!(hazards.iter().all(quoted) && HAZARDS.iter().any(quoted), "{shown}");
            let prose: String =
                shown.split("\n```").step_by(2).flat_map(|it| it.split('`').step_by(2)).collect();
            assert_eq!(
                prose.matches("</details>").count(),
                prose.matches("<details>").count(),
                "{shown}"
            );
            assert!(request.state().await?.open);
        }
        let mut effects = world.stand_in()?.side_effects(&repo.path()).await?;
        effects.retain(|effect| effect.user.starts_with("stackhook"));
        assert_eq!(effects, []);
    }
    Ok(())
}
