//! What a scan finds, a heal puts back, and a redeploy picks up.

use anyhow::{Context, bail};
use aws_sdk_cloudformation::types::{Parameter, RollbackConfiguration};
use aws_sdk_sqs::types::QueueAttributeName;
use stackhook_domain::drift::Change;
use stackhook_domain::plan::{Plan, Value};
use stackhook_driver::ports::engine::{Mode, Opaque, Outcome, Purpose};
use stackhook_world::installation::physical_id;

use super::rig::Rig;
use super::*;

const ROOT: &str = "\
Parameters:
  Size: { Type: 'AWS::SSM::Parameter::Value<String>', Default: /size }
  Label: { Type: String, Default: plain }
  Password: { Type: String, NoEcho: true }
Resources:
  Stored:
    Type: AWS::SSM::Parameter
    Properties: { Name: /stored, Type: String, Value: !Ref Password }
  Sized:
    Type: AWS::SSM::Parameter
    Properties: { Name: /sized, Type: String, Value: !Sub '${Size} ${Label}' }
  Spare: { Type: AWS::SQS::Queue, Properties: { DelaySeconds: 5 } }
  Handle: { Type: AWS::CloudFormation::WaitConditionHandle }
  Jobs: { Type: AWS::CloudFormation::Stack, Properties: { TemplateURL: jobs.yaml } }
";
const SECRET: &str = "/stackhook/secrets/password";

/// The stack `any-app`, and what its last apply left.
struct Deployed {
    rig: Rig,
    memo: Option<Opaque>,
}

impl Deployed {
    async fn run(&mut self, purpose: Purpose, mode: Mode) -> Result<(Outcome, Vec<Plan>)> {
        let password = format!("  Password: ${{{{ secrets.ssm.{SECRET} }}}}");
        let yaml = config(&["parameters:", &password]).replace("$REPO", "any");
        let jobs = stackhook_world::harness::samples::queue(30);
        let files = [(YAML, &*yaml), (TEMPLATE, ROOT), ("jobs.yaml", &jobs)];
        let mut operation = crate::rig::Rig::operation(&self.rig, purpose, &files)?;
        (operation.mode, operation.memo) = (mode, self.memo.clone());
        Ok((operation.finish().await?, operation.plans))
    }

    /// Applies, and gives the plan as lines of `resource path: live, desired`.
    async fn apply(&mut self, mode: Mode) -> Result<Vec<String>> {
        let (outcome, mut plans) = self.run(Purpose::Apply, mode).await?;
        let Outcome::Live(live) = outcome else { bail!("{outcome:?}") };
        self.memo = Some(live.memo);
        let plan = plans.pop().context("no plan")?;
        let mut lines = plan.warnings;
        for action in &plan.actions {
            lines.push(format!("{:?} {}", action.verb, action.name));
            let differences = action.differences.iter();
            lines.extend(differences.map(|it| line(&action.name, &it.path, &it.before, &it.after)));
        }
        Ok(lines)
    }

    /// The drift, in the same lines.
    async fn scan(&mut self) -> Result<Vec<String>> {
        let (outcome, _) = self.run(Purpose::CheckDrift, Mode::Change).await?;
        let Outcome::Checked(drift) = outcome else { bail!("{outcome:?}") };
        assert!(drift.unchecked.contains(&"Handle".to_owned()), "{drift:?}");
        let lines = drift.resources.iter().flat_map(|one| match &one.change {
            Change::Deleted => vec![format!("{} deleted", one.name)],
            Change::Modified(all) => {
                all.iter().map(|it| line(&one.name, &it.path, &it.actual, &it.expected)).collect()
            }
        });
        let mut lines: Vec<_> = lines.collect();
        lines.sort();
        Ok(lines)
    }

    async fn put(&self, name: &str, value: &str) -> Result<()> {
        let put = aws_sdk_ssm::Client::new(&self.rig.config).put_parameter().name(name);
        put.value(value).r#type("String".into()).overwrite(true).send().await?;
        Ok(())
    }

    async fn get(&self, name: &str) -> Result<String> {
        let get = aws_sdk_ssm::Client::new(&self.rig.config).get_parameter().name(name);
        get.send().await?.parameter.and_then(|parameter| parameter.value).context("no value")
    }
}

fn line(name: &str, path: &str, live: &Value, desired: &Value) -> String {
    let [live, desired] = [live, desired].map(|value| match value {
        Value::Text(text) => text.clone(),
        other => format!("({other:?})"),
    });
    format!("{name} {path}: {live}, {desired}")
}

#[tokio::test]
async fn each_kind_of_drift_is_found_and_put_right() -> Result<()> {
    let mut app = Deployed { rig: Rig::start().await?, memo: None };
    let aws = app.rig.config.clone();
    app.rig.make_bucket().await?;
    app.put("/size", "small").await?;
    app.put(SECRET, "first-word").await?;
    app.apply(Mode::Change).await?;
    assert_eq!(app.scan().await?, [""; 0]);

    // Resources changed by hand: only a heal puts them back.
    let sqs = aws_sdk_sqs::Client::new(&aws);
    let queue = physical_id(&aws, &physical_id(&aws, "any-app", "Jobs").await?, "Queue").await?;
    let set = sqs.set_queue_attributes().queue_url(queue);
    set.attributes(QueueAttributeName::VisibilityTimeout, "99").send().await?;
    sqs.delete_queue().queue_url(physical_id(&aws, "any-app", "Spare").await?).send().await?;
    app.put("/stored", "by-hand").await?;
    let (timeout, value) =
        ("Jobs/Queue VisibilityTimeout: 99, 30", "Stored Value: (Hidden), (Hidden)");
    assert_eq!(app.scan().await?, [timeout, "Spare deleted", value]);
    assert_has(&app.apply(Mode::Redeploy).await?.join("\n"), &["finds nothing to deploy"]);
    let heal = app.apply(Mode::Heal).await?.join("\n");
    assert_has(&heal, &[timeout, "Create Spare", value]);
    assert_lacks(&heal, &["Sized", "by-hand", "first-word"]);
    assert_eq!((app.scan().await?, &*app.get("/stored").await?), (vec![], "first-word"));

    // New values outside Git: a redeploy picks them up.
    app.put("/size", "large").await?;
    app.put(SECRET, "second-word").await?;
    let rotated = format!("any-app secrets.ssm.{SECRET}: (Hidden), (Hidden)");
    assert_eq!(app.scan().await?, ["any-app Parameters.Size: large, small", &rotated]);
    app.apply(Mode::Redeploy).await?;
    assert_eq!(
        [app.get("/sized").await?, app.get("/stored").await?],
        ["large plain", "second-word"]
    );
    assert_eq!(app.scan().await?, [""; 0]);

    // Someone else's update.
    let client = app.rig.client.clone();
    let template = client.get_template().stack_name("any-app").send().await?.template_body;
    let parameter = |key: &str| Parameter::builder().parameter_key(key);
    (client.update_stack().stack_name("any-app"))
        .template_body(
            template.context("no template")?.replace("DelaySeconds: 5", "DelaySeconds: 6"),
        )
        .parameters(parameter("Label").parameter_value("fancy").build())
        .parameters(parameter("Password").use_previous_value(true).build())
        .rollback_configuration(
            RollbackConfiguration::builder().monitoring_time_in_minutes(3).build(),
        )
        .send()
        .await?;
    app.rig.at_rest("any-app").await?;
    let delay = "Spare DelaySeconds: 6, 5";
    assert_eq!(
        app.scan().await?,
        [
            delay,
            "any-app Parameters.Label: fancy, plain",
            "any-app RollbackMonitoringMinutes: 3, (Absent)",
            "any-app Template: as someone else deployed it, as in the repository",
        ]
    );
    assert_has(&app.apply(Mode::Heal).await?.join("\n"), &[delay]);
    assert_eq!(app.scan().await?, [""; 0]);
    app.rig.assert_tidy("any-app").await
}
