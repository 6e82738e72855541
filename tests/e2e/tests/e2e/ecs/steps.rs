//! Deaths, time-outs and other people's deployments, which no push can be timed to meet.

use anyhow::{Result, bail};
use serde_json::{Value, json};
use stackhook_driver::ports::engine::{Directive, Live, Mode, Outcome, Purpose};
use stackhook_world::aws::{CallFilter, EcsClient, RolloutRules};

use super::{BREAKER, SERVICE, SERVICE_FILE, TASK, TASK_FILE, YAML, assert_has, config};
use crate::rig::{Operation, Rig};

const CLUSTER: &str = "main";
const MIGRATE: &str = "before_deploy: { command: [migrate] }";

struct Cluster {
    rig: Rig,
    ecs: EcsClient,
}

impl Cluster {
    async fn start() -> Result<Self> {
        let rig = Rig::start().await?;
        let ecs = EcsClient::new(rig.config.endpoint_url().unwrap_or_default())?;
        ecs.call("CreateCluster", json!({ "clusterName": CLUSTER })).await?;
        Ok(Self { rig, ecs })
    }

    /// An apply of the service `name`, with more `keys` in its entry and `settings` in its file.
    fn apply(
        &self,
        name: &str,
        image: &str,
        keys: &[&str],
        settings: &str,
    ) -> Result<Operation<'_>> {
        self.operation(Purpose::Apply, &config(CLUSTER, name, image, keys), TASK, settings)
    }

    fn operation(
        &self,
        purpose: Purpose,
        config: &str,
        task: &str,
        settings: &str,
    ) -> Result<Operation<'_>> {
        let service = format!("{SERVICE}{settings}");
        self.rig.operation(purpose, &[(YAML, config), (TASK_FILE, task), (SERVICE_FILE, &service)])
    }

    async fn deployed(&self, name: &str, settings: &str) -> Result<Live> {
        live(self.apply(name, "app:1", &[], settings)?.finish().await?)
    }

    /// How many deployments, revisions and one-off tasks the service has had.
    async fn history(&self, name: &str) -> Result<[usize; 3]> {
        let count = |value: &Value| value.as_array().map_or(0, Vec::len);
        let ask = |action, input| self.ecs.call(action, input);
        let deployments =
            ask("ListServiceDeployments", json!({ "cluster": CLUSTER, "service": name })).await?;
        let revisions = ask("ListTaskDefinitions", json!({ "familyPrefix": name })).await?;
        let mut tasks = 0;
        for status in ["RUNNING", "STOPPED"] {
            let of = |key: &str| json!({ "cluster": CLUSTER, key: name, "desiredStatus": status });
            tasks += count(&ask("ListTasks", of("family")).await?["taskArns"]);
            tasks -= count(&ask("ListTasks", of("serviceName")).await?["taskArns"]);
        }
        Ok([
            count(&deployments["serviceDeployments"]),
            count(&revisions["taskDefinitionArns"]),
            tasks,
        ])
    }

    async fn update(&self, name: &str, mut fields: Value) -> Result<()> {
        (fields["cluster"], fields["service"]) = (CLUSTER.into(), name.into());
        self.ecs.call("UpdateService", fields).await.map(drop)
    }

    async fn assert_rests_on(&self, name: &str, image: &str) -> Result<()> {
        let deployments = self.ecs.service(CLUSTER, name).await?["deployments"].take();
        assert!(
            deployments[0]["runningCount"] == 2 && deployments[1].is_null(),
            "{name}: {deployments}"
        );
        assert_eq!(self.ecs.image(CLUSTER, name).await?, image, "{name}");
        Ok(())
    }
}

fn live(outcome: Outcome) -> Result<Live> {
    match outcome {
        Outcome::Live(live) => Ok(live),
        other => bail!("it ended as {other:?}"),
    }
}

async fn failure(mut operation: Operation<'_>) -> Result<String> {
    match operation.finish().await? {
        Outcome::Failed { cause, .. } => Ok(cause),
        other => bail!("it ended as {other:?}"),
    }
}

/// Steps until the operation has said `note`.
async fn until(operation: &mut Operation<'_>, note: &str) -> Result<()> {
    for _ in 0..100 {
        if operation.notes.iter().any(|said| said.contains(note)) {
            return Ok(());
        }
        assert_eq!(operation.step().await?, None, "before `{note}`");
    }
    bail!("it said {:?}, and never `{note}`", operation.notes)
}

/// The config's least is a second.
fn expire(timeout: &mut Value) {
    *timeout = json!({ "secs": 0, "nanos": 0 });
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Create,
    Update,
    Redeploy,
}

/// Lets an apply die at each of its steps in turn; then it goes on, or is stopped.
async fn sweep(cluster: &Cluster, kind: Kind, stops: bool) -> Result<()> {
    for death in 0.. {
        let name = format!("{kind:?}-{stops}-{death}");
        if kind != Kind::Create {
            cluster.deployed(&name, "").await?;
            cluster
                .ecs
                .set_rules(&name, RolloutRules { stale_reads: 1, ..Default::default() })
                .await?;
        }
        let image = if kind == Kind::Redeploy { "app:1" } else { "app:2" };
        let mut apply = cluster.apply(&name, image, &[MIGRATE], "")?;
        apply.mode = if kind == Kind::Redeploy { Mode::Redeploy } else { Mode::Change };
        for _ in 0..death {
            if apply.step().await?.is_some() {
                return Ok(());
            }
        }
        apply.die().await?;
        if stops {
            apply.directive = Directive::Stop;
        }

        match (apply.finish().await?, kind) {
            (Outcome::Live(_), _) => {
                cluster.assert_rests_on(&name, image).await?;
                let once = [
                    (Kind::Create, [1, 1, 1]),
                    (Kind::Update, [2, 2, 1]),
                    (Kind::Redeploy, [2, 1, 0]),
                ];
                assert!(once.contains(&(kind, cluster.history(&name).await?)), "{name}");
            }
            (Outcome::Stopped, Kind::Create) if stops => {
                let status = cluster.ecs.service(CLUSTER, &name).await?["status"].take();
                assert!(status.is_null() || status == "INACTIVE", "{name} is {status}");
            }
            (Outcome::Stopped, _) if stops => cluster.assert_rests_on(&name, "app:1").await?,
            (other, _) => bail!("{name} ended as {other:?}"),
        }
    }
    Ok(())
}

#[tokio::test]
async fn an_apply_registers_migrates_and_deploys_once_wherever_it_dies() -> Result<()> {
    let cluster = Cluster::start().await?;
    sweep(&cluster, Kind::Update, false).await?;

    // It dies just after the call, and ECS has rolled back by the time that it is tried again.
    cluster.deployed("away", BREAKER).await?;
    let mut apply = cluster.apply("away", "app:crash", &[], BREAKER)?;
    let updates = || CallFilter::service("ecs").action("UpdateService").prefix("away");
    apply.prepare().await?;
    apply.step().await?;
    apply.step().await?;
    apply.die().await?;
    assert_eq!(cluster.rig.control.count(updates()).await?, 1);
    cluster.ecs.settled(CLUSTER, "away").await?;
    assert_has(
        &failure(apply).await?,
        &["was rolled back", "back on away:1", "exited with code 1"],
    );
    assert_eq!(cluster.rig.control.count(updates()).await?, 1);
    Ok(())
}

#[tokio::test]
async fn every_way_to_fail_says_why_and_leaves_the_service_at_rest() -> Result<()> {
    let cluster = Cluster::start().await?;

    // A rollout that hangs goes back, also where ECS keeps no record of it.
    for (name, classic) in [("hangs", false), ("classic", true)] {
        cluster.ecs.set_rules(name, RolloutRules { classic, ..Default::default() }).await?;
        cluster.deployed(name, "").await?;
        let mut apply = cluster.apply(name, "app:hang", &[], "")?;
        until(&mut apply, &format!("0 of 2 tasks run {name}:2, 2 starting, 2 old")).await?;
        expire(&mut apply.desired.spec["timeout"]);
        assert_has(&failure(apply).await?, &["`timeout`", "unable to place a task"]);
        cluster.ecs.settled(CLUSTER, name).await?;
        assert_eq!(cluster.ecs.image(CLUSTER, name).await?, "app:1");
    }

    // A first deployment that fails is taken away, so that the fix starts afresh.
    let cause = failure(cluster.apply("first", "app:missing", &[], BREAKER)?).await?;
    assert_has(&cause, &["CannotPullContainerError", "The new service was deleted again."]);
    cluster.deployed("first", BREAKER).await?;

    // A migration that fails, or is stopped for taking too long, lets nothing deploy.
    let crash = ["before_deploy: { command: [migrate, crash] }", "log_lines: 2"];
    let cause = failure(cluster.apply("first", "app:2", &crash, "")?).await?;
    assert_has(
        &cause,
        &[
            "`before_deploy` task failed",
            "ends:\n    loading module 30 of 30\n    fatal: cannot open",
        ],
    );
    let mut apply = cluster.apply("first", "app:2", &["before_deploy: { command: [hang] }"], "")?;
    expire(&mut apply.desired.spec["before_deploy"]["timeout"]);
    assert_has(&failure(apply).await?, &["did not end within its `timeout`"]);
    cluster.assert_rests_on("first", "app:1").await?;

    // A breaker that does not roll back leaves the bad revision set. That is no success next time.
    let stays = BREAKER.replace("rollback: true", "rollback: false");
    for _ in 0..2 {
        let cause = failure(cluster.apply("first", "app:crash", &[], &stays)?).await?;
        assert_has(&cause, &["circuit breaker", "ECS did not roll back"]);
    }
    cluster.deployed("first", "").await?;

    let refused = "deploymentConfiguration: { maximumPercent: 100 }\n";
    let cause = failure(cluster.apply("first", "app:1", &[], refused)?).await?;
    assert_has(&cause, &["service.yaml: AWS refused UpdateService", "maximumPercent"]);

    // Someone else's deployment is waited for, and one that replaces ours is no success.
    let hold = |hold| cluster.ecs.set_rules("first", RolloutRules { hold, ..Default::default() });
    hold(true).await?;
    cluster.update("first", json!({ "forceNewDeployment": true })).await?;
    let before = cluster.history("first").await?;
    let mut apply = cluster.apply("first", "app:3", &[], "")?;
    until(&mut apply, "waiting for someone else's deployment (1 of 2 tasks run first:5").await?;
    assert_eq!((apply.plans.len(), cluster.history("first").await?), (0, before));
    hold(false).await?;
    until(&mut apply, "1 of 2 tasks run first:6").await?;
    cluster.update("first", json!({ "taskDefinition": "first:2" })).await?;
    assert_has(
        &failure(apply).await?,
        &["someone else started another", "The service runs first:2."],
    );
    Ok(())
}

#[tokio::test]
async fn a_failure_takes_back_its_own_count_and_leaves_someone_elses() -> Result<()> {
    let cluster = Cluster::start().await?;
    let service = SERVICE.replace("desiredCount: 2", "desiredCount: 3");
    for (name, theirs) in [("ours", None), ("theirs", Some(5))] {
        let memo = cluster.deployed(name, "").await?.memo;
        let config = config(CLUSTER, name, "app:hang", &[]);
        let files = [(YAML, config.as_str()), (TASK_FILE, TASK), (SERVICE_FILE, &service)];
        let mut apply = cluster.rig.operation(Purpose::Apply, &files)?;
        apply.memo = Some(memo);
        until(&mut apply, "0 of 3 tasks run").await?;
        if let Some(count) = theirs {
            let fields = json!({ "taskDefinition": format!("{name}:1"), "desiredCount": count });
            cluster.update(name, fields).await?;
        } else {
            expire(&mut apply.desired.spec["timeout"]);
        }
        failure(apply).await?;
        let count = cluster.ecs.service(CLUSTER, name).await?["desiredCount"].take();
        assert_eq!(count, theirs.unwrap_or(2), "{name}");
    }
    Ok(())
}

mod slow_tools {
    use stackhook_domain::drift::Change;
    use stackhook_domain::plan::Effect;

    use super::*;

    #[tokio::test]
    async fn a_creation_and_a_redeploy_happen_once_wherever_they_die() -> Result<()> {
        let cluster = Cluster::start().await?;
        sweep(&cluster, Kind::Create, false).await?;
        sweep(&cluster, Kind::Redeploy, false).await
    }

    #[tokio::test]
    async fn a_cancel_leaves_what_was_there_wherever_it_comes() -> Result<()> {
        let cluster = Cluster::start().await?;
        sweep(&cluster, Kind::Create, true).await?;
        sweep(&cluster, Kind::Update, true).await
    }

    #[tokio::test]
    async fn secrets_and_outside_values_are_watched_and_never_shown() -> Result<()> {
        let cluster = Cluster::start().await?;
        let ssm = aws_sdk_ssm::Client::new(&cluster.rig.config);
        let put = |name: &str, value: &str| {
            ssm.put_parameter()
                .name(name)
                .value(value)
                .r#type("String".into())
                .overwrite(true)
                .send()
        };
        put("/tag", "1").await?;
        put("/key", "first-secret").await?;
        let manager = aws_sdk_secretsmanager::Client::new(&cluster.rig.config);
        let secret =
            manager.create_secret().name("db").secret_string(r#"{"p":"one"}"#).send().await?;
        let task = format!(
            "{TASK}      - {{ name: LAST_WORDS, value: bad key second-secret }}\n    secrets:\n      \
             - {{ name: KEY, valueFrom: /key }}\n      - {{ name: DB, valueFrom: '{}:p::' }}\n      \
             - {{ name: GONE, valueFrom: /gone }}\n",
            secret.arn().unwrap_or_default()
        );
        let config = config(CLUSTER, "app", "app:${{ ssm./tag }}", &[MIGRATE]);
        let run = |purpose, memo: Option<&Value>| {
            let mut operation = cluster.operation(purpose, &config, &task, BREAKER)?;
            operation.memo = memo.cloned();
            anyhow::Ok(operation)
        };
        let drifted = async |memo: &Value| {
            let Outcome::Checked(drift) = run(Purpose::CheckDrift, Some(memo))?.finish().await?
            else {
                bail!("it was not checked")
            };
            let paths = drift.resources.into_iter().flat_map(|it| match it.change {
                Change::Modified(properties) => properties.into_iter().map(|it| it.path).collect(),
                Change::Deleted => vec!["deleted".to_owned()],
            });
            let unchecked = drift.unchecked.into_iter().map(|name| format!("{name}?"));
            anyhow::Ok(paths.chain(unchecked).collect::<Vec<_>>().join(" "))
        };
        let memo = live(run(Purpose::Apply, None)?.finish().await?)?.memo;
        assert_eq!(drifted(&memo).await?, "secrets.app.GONE?");

        put("/key", "second-secret").await?;
        manager.put_secret_value().secret_id("db").secret_string(r#"{"p":"two"}"#).send().await?;
        assert_eq!(drifted(&memo).await?, "secrets.app.DB secrets.app.KEY secrets.app.GONE?");
        let memo = live(run(Purpose::Apply, Some(&memo))?.finish().await?)?.memo;
        assert_eq!(cluster.history("app").await?, [2, 1, 1]);
        assert!(!memo.to_string().contains("-secret"));

        put("/tag", "crash").await?;
        assert_eq!(drifted(&memo).await?, "ssm./tag secrets.app.GONE?");
        assert_has(&failure(run(Purpose::Apply, Some(&memo))?).await?, &["fatal: bad key ****"]);

        let mut removal = run(Purpose::Delete, Some(&memo))?;
        removal.prepare().await?;
        removal.die().await?;
        assert!(matches!(removal.finish().await?, Outcome::Deleted { .. }));
        assert_eq!(drifted(&memo).await?, "deleted");
        Ok(())
    }

    #[tokio::test]
    async fn a_service_of_a_stack_is_deployed_to_and_never_deleted() -> Result<()> {
        let cluster = Cluster::start().await?;
        let template = "\
Resources:
  Task:
    Type: AWS::ECS::TaskDefinition
    Properties: { Family: theirs, Memory: '512', ContainerDefinitions: [{ Name: app, Image: placeholder }] }
  Service:
    Type: AWS::ECS::Service
    Properties: { Cluster: main, ServiceName: theirs, TaskDefinition: !Ref Task, DesiredCount: 2 }
";
        let config = config(CLUSTER, "theirs", "app:2", &[])
            .replace("      service_definition: service.yaml\n", "");
        let run = |purpose| {
            cluster.operation(
                purpose,
                &config,
                "{memory: 512, containerDefinitions: [{name: app}]}",
                "",
            )
        };
        assert_has(
            &failure(run(Purpose::Plan)?).await?,
            &["has no service `theirs`", "`service_definition`"],
        );
        cluster
            .rig
            .client
            .create_stack()
            .stack_name("owner")
            .template_body(template)
            .send()
            .await?;
        cluster.rig.at_rest("owner").await?;

        let outputs = live(run(Purpose::Apply)?.finish().await?)?.outputs;
        assert!(
            outputs["TaskDefinitionArn"].ends_with("/theirs:2")
                && outputs["ServiceArn"].ends_with("/main/theirs")
        );
        let mut removal = run(Purpose::Delete)?;
        assert!(matches!(removal.finish().await?, Outcome::Deleted { .. }));
        assert_eq!(removal.plans[0].effect, Effect::Nothing);
        cluster.assert_rests_on("theirs", "app:2").await
    }
}
