//! `stackhook history`, `logs` and `unlock`, and what people are told.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use aws_sdk_s3::error::ProvideErrorMetadata;
use aws_sdk_sqs::types::QueueAttributeName;
use serde_json::{Value, json};
use stackhook_world::harness::samples::{CONFIG, TOO_LONG, queue};
use stackhook_world::harness::{APPLY, Author, MAIN, Repo, Reviewer, State, World};

use crate::roles::function_keys;

/// A queue that gets the topic's messages about one repository.
struct Subscriber {
    repo: Repo,
    url: String,
    heard: Mutex<Vec<Value>>,
}

impl Subscriber {
    async fn of(repo: &Repo) -> Result<Self> {
        let (world, sqs) = (repo.world(), repo.world().sqs());
        let allow = json!({ "Effect": "Allow", "Principal": "*", "Action": "sqs:SendMessage", "Resource": "*" });
        let policy = json!({ "Version": "2012-10-17", "Statement": [allow] }).to_string();
        let create = sqs.create_queue().queue_name(repo.name());
        let created = create.attributes(QueueAttributeName::Policy, policy).send().await?;
        let url = created.queue_url.context("no URL")?;
        let get = sqs.get_queue_attributes().queue_url(&url);
        let attributes = get.attribute_names(QueueAttributeName::QueueArn).send().await?.attributes;
        aws_sdk_sns::Client::new(world.sdk_config())
            .subscribe()
            .topic_arn(world.installed("NotificationTopicArn").await?)
            .protocol("sqs")
            .endpoint(&attributes.context("no ARN")?[&QueueAttributeName::QueueArn])
            .attributes("RawMessageDelivery", "true")
            .attributes("FilterPolicy", json!({ "repository": [repo.path()] }).to_string())
            .send()
            .await?;
        Ok(Self { repo: repo.clone(), url, heard: Mutex::default() })
    }

    /// Everything so far, once the last of it is `event`.
    async fn until(&self, event: &str) -> Result<Vec<Value>> {
        let receive = self.repo.world().sqs().receive_message().queue_url(&self.url);
        let probe = || async {
            let answer = receive.clone().visibility_timeout(3600).send().await?;
            let mut heard = self.heard.lock().unwrap();
            for message in answer.messages() {
                heard.push(message.body().context("no body")?.parse()?);
            }
            Ok(heard.last().is_some_and(|last| last["event"] == event).then(|| heard.clone()))
        };
        self.repo.wait_for(event, probe).await
    }
}

#[tokio::test]
async fn what_was_done_is_on_record_and_trouble_is_told_once() -> Result<()> {
    let world = World::quick().await?;
    let repo = world.repository("history").await?;
    let subscriber = Subscriber::of(&repo).await?;
    let request = repo.propose(&[("stackhook.yaml", CONFIG), ("queue.yaml", &queue(30))]).await?;
    request.planned().await?;
    request.approve(Reviewer).await?;
    let merged = request.merge().await?;
    repo.applied(&merged).await?;
    let failing = repo.push(MAIN, &[("queue.yaml", &queue(TOO_LONG))]).await?;
    repo.status_ends(&failing, APPLY, State::Failure).await?;

    let rows = repo.cli(&["history", "--json"]).await?.json()?;
    let facts = |row: &Value| {
        json!(["kind", "result", "commit", "request", "approved_by"].map(|key| &row[key]))
    };
    assert_eq!(facts(&rows[0]), json!(["apply", "failed", failing, null, []]));
    assert_eq!(
        facts(&rows[1]),
        json!(["apply", "succeeded", merged, request.number, ["reviewer"]])
    );
    assert_eq!((&rows[1]["asked_by"], &rows[2]), (&json!("author"), &Value::Null));
    assert_eq!(rows[1]["plan"]["actions"][0]["name"], "Queue");
    assert!(rows[1]["started_at"].as_str() <= rows[1]["ended_at"].as_str());
    assert_eq!(repo.cli(&["history", "other", "--json"]).await?.json()?, json!([]));

    let (run, session) = (rows[0]["run"].as_str().context("no run")?, &rows[0]["role_session"]);
    let shown = repo.cli(&["history", "--run", session.as_str().context("no session")?]).await?;
    assert!(shown.succeeded()?.contains("VisibilityTimeout: 30 -> 999999"));
    assert!(world.logs().iter().any(|line| line.starts_with("applier") && line.contains(run)));
    let log = repo.cli(&["logs", "queue", "--follow"]).await?;
    assert!(log.code == Some(3) && log.stdout.contains("UPDATE_FAILED"), "{log:?}");
    assert_eq!(repo.cli(&["logs", &run[..8]]).await?.succeeded()?, log.stdout);
    let told = subscriber.until("failure").await?;
    let facts = json!(["version", "stack", "commit", "run"].map(|key| &told[0][key]));
    assert_eq!(facts, json!([1, "queue", failing, run]));

    // A request applies early and is forgotten, so its hold keeps the branch's fix waiting.
    let holder = repo.propose(&[("queue.yaml", &queue(40))]).await?;
    holder.planned().await?;
    holder.approve(Reviewer).await?;
    holder.say(Author, "stackhook apply").await?;
    holder.status_ends(APPLY, State::Success).await?;
    let fix = repo.push(MAIN, &[("queue.yaml", &queue(50))]).await?;
    subscriber.until("wait").await?;
    let freed = repo.cli(&["unlock", "queue", "--reason", "on leave"]).await?.succeeded()?;
    assert_eq!(freed, format!("queue: ended the hold of request {}.\n", holder.number));
    repo.applied(&fix).await?;
    assert_eq!(world.queue_timeout(&repo.stack("queue")).await?, 50);
    let told = subscriber.until("unlock").await?;
    assert_eq!(Vec::from_iter(told.iter().map(|it| &it["event"])), ["failure", "wait", "unlock"]);
    let rows = repo.cli(&["history", "--json", "-n", "3"]).await?.json()?;
    assert_eq!([&rows[1]["kind"], &rows[1]["reason"]], ["unlock", "on leave"]);
    assert!(rows[1]["asked_by"].as_str().is_some_and(|by| by.starts_with("arn:")), "{rows}");
    let early = json!(["request", "asked_by", "approved_by"].map(|key| &rows[2][key]));
    assert_eq!(early, json!([holder.number, "author", ["reviewer"]]));
    Ok(())
}

#[tokio::test]
async fn no_function_can_replace_or_delete_an_entry() -> Result<()> {
    let world = World::quick().await?;
    let bucket = world.installed("BucketName").await?;
    for function in ["Dispatch", "Applier", "Planner"] {
        let name = aws_config::AppName::new(function.to_lowercase())?;
        let keys = function_keys(&world, function).await?.into_builder().app_name(name).build();
        let (s3, key) = (aws_sdk_s3::Client::new(&keys), format!("history/{}", fastrand::u64(..)));
        let put = || s3.put_object().bucket(&bucket).key(&key);
        let created = put().if_none_match("*").send().await;
        assert_eq!(created.is_ok(), function != "Planner", "{function}: {created:?}");
        assert_eq!(put().send().await.unwrap_err().code(), Some("AccessDenied"));
        let delete = s3.delete_object().bucket(&bucket).key(&key).send().await;
        assert_eq!(delete.unwrap_err().code(), Some("AccessDenied"));
    }
    Ok(())
}

mod slow_tools {
    use axum::http::StatusCode;
    use stackhook_world::harness::{ForgeKind, WorldOptions};
    use stackhook_world::installation::{STACK, store_secret};

    use super::*;

    /// A chat on loopback that turns the first message away, and keeps the texts of the others.
    async fn chat() -> Result<(String, Arc<Mutex<Vec<Option<String>>>>)> {
        let posts = Arc::<Mutex<Vec<_>>>::default();
        let kept = posts.clone();
        let take = async move |axum::Json(body): axum::Json<Value>| {
            let mut posts = kept.lock().unwrap();
            let busy = posts.is_empty();
            posts.push(body["text"].as_str().filter(|_| !busy).map(str::to_owned));
            if busy { StatusCode::TOO_MANY_REQUESTS } else { StatusCode::OK }
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}/hooks/s3cr3t", listener.local_addr()?);
        let routes = axum::Router::new().route("/hooks/s3cr3t", axum::routing::post(take));
        tokio::spawn(axum::serve(listener, routes).into_future());
        Ok((url, posts))
    }

    #[tokio::test]
    async fn a_running_apply_is_followed_and_abandoned_and_a_busy_chat_hears_of_it() -> Result<()> {
        let options = WorldOptions::new(ForgeKind::Github)
            .parameter("SlackUrlParameter", "/stackhook/system/slack-url")
            .parameter("CreateDashboard", "true");
        let world = World::start(options).await?;
        world.physical_id(STACK, "Dashboard").await?;
        let (url, posts) = chat().await?;
        store_secret(world.sdk_config(), "slack-url", &format!("{url}\n")).await?;
        let repo = world.repository("abandon").await?;
        let endless = "Resources:\n  Handle: { Type: AWS::CloudFormation::WaitConditionHandle }\n  \
            Wait:\n    Type: AWS::CloudFormation::WaitCondition\n    \
            Properties: { Handle: !Ref Handle, Timeout: '3600' }\n";
        let commit =
            repo.push(MAIN, &[("stackhook.yaml", CONFIG), ("queue.yaml", endless)]).await?;
        let busy = || async {
            Ok(world.stack_status(&repo.stack("queue")).await? == "CREATE_IN_PROGRESS")
        };
        repo.wait_until("the deployment", busy).await?;

        let unlock = async {
            let unlock = ["unlock", "queue", "--reason", "<!channel> it hangs", "--force"];
            let refused = repo.cli(&unlock[..4]).await?;
            assert!(refused.code == Some(1) && refused.stderr.contains("--force"), "{refused:?}");
            assert!(repo.cli(&["logs", "queue"]).await?.stderr.contains("applying"));
            repo.cli(&unlock).await?.succeeded()
        };
        let (log, freed) = tokio::try_join!(repo.cli(&["logs", "queue", "-f"]), unlock)?;
        assert!(freed.contains("took the lock"), "{freed}");
        assert!(log.code == Some(3) && log.stderr.contains("by force"), "{log:?}");
        repo.status_ends(&commit, APPLY, State::Failure).await?;
        assert_eq!(repo.cli(&["status", "--json"]).await?.json()?[0]["locked"], false);

        let heard = || async {
            let text: String = posts.lock().unwrap().iter().flatten().cloned().collect();
            Ok((text.contains("*unlock*") && text.contains("*failure*")).then_some(text))
        };
        let text = repo.wait_for("the chat's messages", heard).await?;
        assert!(text.contains("&lt;!channel&gt;") && !text.contains('<'), "{text}");
        assert_eq!(text.lines().count(), 2, "{text}");
        assert!(!world.logs().iter().any(|line| line.contains("s3cr3t")));
        Ok(())
    }
}
