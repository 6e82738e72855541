//! One service's life, as its team sees it.

use anyhow::Result;
use serde_json::{Value, json};
use stackhook_world::aws::{CallFilter, EcsClient, Effect, Fault, RolloutRules};
use stackhook_world::harness::{APPLY, Author, Files, MAIN, PLAN, Repo, Request, State, World};

use super::{BREAKER, SERVICE, SERVICE_FILE, TASK, TASK_FILE, YAML, assert_has, config};

/// A repository whose cluster and service have its name.
struct App {
    repo: Repo,
    ecs: EcsClient,
}

impl App {
    async fn new(purpose: &str) -> Result<Self> {
        let world = World::quick().await?;
        let ecs = EcsClient::new(&world.description().aws_endpoint)?;
        Ok(Self { repo: world.repository(purpose).await?, ecs })
    }

    async fn create_cluster(&self) -> Result<()> {
        self.ecs.call("CreateCluster", json!({ "clusterName": self.repo.name() })).await.map(drop)
    }

    async fn service(&self) -> Result<Value> {
        self.ecs.service(self.repo.name(), self.repo.name()).await
    }

    async fn image(&self) -> Result<String> {
        self.ecs.image(self.repo.name(), self.repo.name()).await
    }

    /// Changes the service by hand, and lets it settle.
    async fn meddle(&self, mut fields: Value) -> Result<()> {
        let name = self.repo.name();
        (fields["cluster"], fields["service"]) = (name.into(), name.into());
        self.ecs.call("UpdateService", fields).await?;
        self.ecs.settled(name, name).await.map(drop)
    }

    async fn plan(&self, files: Files<'_>) -> Result<(Request, String)> {
        let request = self.repo.propose(files).await?;
        request.planned().await?;
        let comment = report(&request).await?;
        Ok((request, comment))
    }

    fn calls(&self, action: &str) -> CallFilter {
        CallFilter::service("ecs").action(action).prefix(self.repo.name())
    }

    async fn count(&self, action: &str) -> Result<usize> {
        self.repo.world().proxy()?.count(self.calls(action)).await
    }
}

async fn report(request: &Request) -> Result<String> {
    Ok(request.comment_with("<!-- stackhook").await?.body)
}

fn entry(image: &str, keys: &[&str]) -> String {
    config("$REPO", "$REPO", image, keys)
}

#[tokio::test]
async fn a_service_is_created_scaled_rolled_back_and_healed() -> Result<()> {
    let app = App::new("ecs").await?;
    let (repo, name) = (&app.repo, app.repo.name());
    let service = format!("{SERVICE}{BREAKER}");
    let request = repo
        .propose(&[(YAML, &entry("app:1", &[])), (TASK_FILE, TASK), (SERVICE_FILE, &service)])
        .await?;
    request.status_ends(PLAN, State::Failure).await?;
    assert_has(
        &report(&request).await?,
        &[&format!("stackhook.yaml:5: there is no cluster `{name}`")],
    );

    app.create_cluster().await?;
    request.ask(Author, "stackhook plan").await?;
    request.comment_with("containerDefinitions.app.image: app:1").await?;
    repo.applied(&request.merge().await?).await?;
    assert_eq!(app.service().await?["runningCount"], 2);

    // The same definition as ECS describes it, defaults and all, is no change.
    let described = json!({ "taskDefinition": name, "include": ["TAGS"] });
    let saved = app.ecs.call("DescribeTaskDefinition", described).await?.to_string();
    let (request, plan) = app.plan(&[(TASK_FILE, &saved)]).await?;
    assert!(plan.to_lowercase().contains("no change") && !plan.contains("AWS::ECS"), "{plan}");
    repo.applied(&request.merge().await?).await?;
    assert_eq!(app.count("RegisterTaskDefinition").await?, 1);

    // Auto scaling moves the count. A release crashes, and the circuit breaker rolls it back.
    app.meddle(json!({ "desiredCount": 3 })).await?;
    let (request, plan) = app.plan(&[(YAML, &entry("app:crash", &[]))]).await?;
    assert!(plan.contains("image: app:1 → app:crash") && !plan.contains("desiredCount"), "{plan}");
    repo.status_ends(&request.merge().await?, APPLY, State::Failure).await?;
    let back = format!("The service is back on {name}:1.");
    let cause =
        ["circuit breaker", &back, "Essential container in task exited", "app exited with code 1"];
    assert_has(&report(&request).await?, &cause);
    assert_has(&report(&request).await?, &["fatal: cannot open the database"]);

    let healing = format!("{}rules: [{{ drift: heal }}]\n", entry("app:2", &[]));
    repo.deploy(&[(YAML, &healing)]).await?;
    assert_eq!(app.service().await?["desiredCount"], 3);
    assert_has(&repo.cli(&["drift"]).await?.succeeded()?, &["no drift"]);

    app.meddle(json!({ "taskDefinition": format!("{name}:1"), "enableExecuteCommand": true }))
        .await?;
    assert_has(&repo.cli(&["drift"]).await?.succeeded()?, &["1 healed"]);
    let healed = app.service().await?;
    assert_eq!(
        (&healed["enableExecuteCommand"], &healed["desiredCount"]),
        (&json!(false), &json!(3))
    );
    assert_eq!((&*app.image().await?, app.count("RegisterTaskDefinition").await?), ("app:2", 3));
    Ok(())
}

mod slow_tools {
    use super::*;

    #[tokio::test]
    async fn an_image_from_ci_is_followed_cancelled_checked_and_deleted() -> Result<()> {
        let app = App::new("ecs-ci").await?;
        let (repo, name, proxy) = (&app.repo, app.repo.name(), app.repo.world().proxy()?);
        app.create_cluster().await?;
        let stack = entry("app:${{ commit.sha }}", &["before_deploy: { command: [migrate] }"]);
        let rules = "rules: [{ removed: delete }]\n";
        let config =
            format!("{stack}    watch: [main.go]\n    wait_for: {{ checks: [build] }}\n{rules}");
        let files =
            [(YAML, &*config), (TASK_FILE, TASK), (SERVICE_FILE, SERVICE), ("main.go", "1")];
        let first = repo.push(MAIN, &files).await?;
        repo.status_where(&first, APPLY, |it| it.description.contains("build")).await?;
        assert!(app.service().await?.is_null());
        repo.post_status(&first, "build", State::Success).await?;
        repo.applied(&first).await?;
        assert_eq!(app.image().await?, format!("app:{first}"));

        // Each call that changes something loses its answer, and the rollout takes its time.
        for action in ["RegisterTaskDefinition", "RunTask", "UpdateService"] {
            proxy.inject(Fault::new(Effect::LoseAnswer, app.calls(action)).times(1)).await?;
        }
        app.ecs.set_rules(name, RolloutRules { hold: true, ..Default::default() }).await?;
        let (request, plan) = app.plan(&[("main.go", "2")]).await?;
        assert_has(&plan, &["create before_deploy (AWS::ECS::Task)"]);
        let second = request.merge().await?;
        repo.post_status(&second, "build", State::Success).await?;
        request.comment_with("1 starting, 2 old").await?;
        assert_eq!(
            (app.count("RegisterTaskDefinition").await?, app.count("UpdateService").await?),
            (2, 1)
        );

        request.ask(Author, "stackhook cancel").await?;
        request.comment_with("going back").await?;
        app.ecs.set_rules(name, RolloutRules::default()).await?;
        repo.status_ends(&second, APPLY, State::Failure).await?;
        assert_eq!(app.image().await?, format!("app:{first}"));
        let stopped = json!({ "cluster": name, "desiredStatus": "STOPPED" });
        assert_eq!(
            app.ecs.call("ListTasks", stopped).await?["taskArns"].as_array().map(Vec::len),
            Some(2)
        );

        request.ask(Author, "stackhook apply").await?;
        repo.status_where(&second, APPLY, |it| it.state == State::Success).await?;
        app.meddle(
            json!({ "taskDefinition": format!("{name}:1"), "healthCheckGracePeriodSeconds": 77 }),
        )
        .await?;
        repo.cli(&["drift"]).await?;
        let issue = repo.issue_with("healthCheckGracePeriodSeconds").await?.body;
        assert_has(&issue, &["77", "containerDefinitions.app.image", &first, &second]);

        let (request, plan) =
            app.plan(&[(YAML, &format!("version: 1\nstacks: {{}}\n{rules}"))]).await?;
        assert_has(&plan, &["(AWS::ECS::Service)"]);
        repo.applied(&request.merge().await?).await?;
        assert_eq!(app.service().await?["status"], "INACTIVE");
        Ok(())
    }
}
