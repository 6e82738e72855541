use anyhow::Result;
use stackhook_domain::plan::{Effect, Plan};
use stackhook_driver::ports::engine::{Directive, Mode, Outcome, Purpose};
use stackhook_world::aws::{CallFilter, Effect as Disturbance, Fault};

use super::{assert_says, config, drift, failure, finish_dying, live, machines, until_it_says};
use crate::rig::{Operation, Rig};

const APPSPEC: &str = "\
version: 0.0
os: linux
files: [{ source: page, destination: /srv }]
hooks:
  ValidateService: [{ location: check.sh }]
";
const GROUP: &str = "application: web, deployment_group: live";

/// An operation on a bundle with this page and this check, and further `keys`.
fn release<'a>(
    rig: &'a Rig,
    purpose: Purpose,
    [page, check, keys]: [&str; 3],
) -> Result<Operation<'a>> {
    let config = config(&format!("codedeploy: {{{GROUP}, source: web, {keys}}}"));
    let files = [("web/appspec.yml", APPSPEC), ("web/page", page), ("web/check.sh", check)];
    rig.operation(purpose, &[&[("stackhook.yaml", &*config)], &files[..]].concat())
}

fn good<'a>(rig: &'a Rig, purpose: Purpose, page: &str) -> Result<Operation<'a>> {
    release(rig, purpose, [page, "true", ""])
}

async fn pages(rig: &Rig) -> Result<Vec<String>> {
    rig.control.instance_files("web", "/srv/page").await
}

fn paths(plan: &Plan) -> Vec<&str> {
    plan.actions.iter().flat_map(|it| &it.differences).map(|it| it.path.as_str()).collect()
}

#[tokio::test]
async fn one_operation_makes_one_deployment_whatever_dies_and_whoever_is_ahead() -> Result<()> {
    let rig = machines().await?;
    let mut first = good(&rig, Purpose::Apply, "1")?;
    assert!(matches!(finish_dying(&mut first).await?, Outcome::Live(_)));
    assert_eq!(first.plans[0].effect, Effect::Create);
    assert_eq!(rig.control.deployments("web").await?, ["user Succeeded"]);
    assert_eq!(pages(&rig).await?, ["1"; 3]);

    let mut same = good(&rig, Purpose::Apply, "1")?;
    live(&mut same).await?;
    assert!(!same.plans[0].changes());

    // The call works and its answer is lost.
    let create = CallFilter::service("codedeploy").action("CreateDeployment");
    let mark = rig.control.mark().await?;
    rig.control.inject(Fault::new(Disturbance::LoseAnswer, create.clone()).times(1)).await?;
    let mut second = good(&rig, Purpose::Apply, "2")?;
    assert!(second.finish().await.is_err());
    live(&mut second).await?;
    assert_eq!(paths(&second.plans[0]), ["Revision", "Files/page"]);
    assert_eq!(rig.control.count(create.since(mark)).await?, 1);

    // Someone else starts one between the plan and the deployment.
    let (mut ours, mut theirs) =
        (good(&rig, Purpose::Apply, "3")?, good(&rig, Purpose::Apply, "x")?);
    ours.prepare().await?;
    rig.control.hold_deployments("web", Some(1)).await?;
    until_it_says(&mut theirs, "1 of 3 instances done").await?;
    until_it_says(&mut ours, "is under way").await?;
    until_it_says(&mut good(&rig, Purpose::Plan, "3")?, "is under way").await?;
    assert_eq!(drift(&mut good(&rig, Purpose::CheckDrift, "2")?).await?, ["unchecked"]);
    rig.control.hold_deployments("web", None).await?;
    live(&mut ours).await?;
    assert_eq!(rig.control.deployments("web").await?, ["user Succeeded"; 4]);
    assert_eq!(pages(&rig).await?, ["3"; 3]);

    // A cancel takes back the instance that was done.
    rig.control.hold_deployments("web", Some(1)).await?;
    let mut cancelled = good(&rig, Purpose::Apply, "4")?;
    until_it_says(&mut cancelled, "1 of 3 instances done").await?;
    assert_eq!(pages(&rig).await?, ["4", "3", "3"]);
    cancelled.directive = Directive::Stop;
    assert_eq!(finish_dying(&mut cancelled).await?, Outcome::Stopped);
    assert_eq!(pages(&rig).await?, ["3"; 3]);
    rig.control.hold_deployments("web", None).await?;

    assert_eq!(drift(&mut good(&rig, Purpose::CheckDrift, "3")?).await?, [""; 0]);
    assert_eq!(drift(&mut good(&rig, Purpose::CheckDrift, "2")?).await?, ["Revision"]);
    for (mode, deployments) in [(Mode::Heal, 7), (Mode::Heal, 7), (Mode::Redeploy, 8)] {
        let mut again = good(&rig, Purpose::Apply, "2")?;
        again.mode = mode;
        live(&mut again).await?;
        assert_eq!(rig.control.deployments("web").await?.len(), deployments);
    }
    assert!(matches!(good(&rig, Purpose::Delete, "2")?.finish().await?, Outcome::Deleted { .. }));
    assert_eq!(pages(&rig).await?, ["2"; 3]);

    rig.client.delete_stack().stack_name("machines").send().await?;
    rig.at_rest("machines").await?;
    assert_eq!(drift(&mut good(&rig, Purpose::CheckDrift, "2")?).await?, ["deleted"]);
    let cause = failure(&mut good(&rig, Purpose::Plan, "2")?).await?;
    assert_says(&cause, &["There is no deployment group `web/live`"]);
    Ok(())
}

#[tokio::test]
async fn failures_name_instance_hook_and_output_and_archives_may_come_from_elsewhere() -> Result<()>
{
    let rig = machines().await?;
    let revision = live(&mut good(&rig, Purpose::Apply, "1")?).await?.outputs["Revision"].clone();

    let bad = "echo port 80 is closed >&2; exit 3";
    let cause = failure(&mut release(&rig, Purpose::Apply, ["2", bad, "rollback: true"])?).await?;
    let parts = ["It was rolled back by d-", "\ni-0", "failed in ValidateService, check.sh"];
    assert_says(&cause, &[&parts[..], &["exit code 3", "[stderr]port 80 is closed"]].concat());
    assert_eq!(pages(&rig).await?, ["1"; 3]);

    // With no rollback the fleet is mixed, so going back to the last good commit must deploy.
    let cause = failure(&mut release(&rig, Purpose::Apply, ["2", bad, ""])?).await?;
    assert_says(&cause, &["It was not rolled back"]);
    let mut revert = good(&rig, Purpose::Apply, "1")?;
    live(&mut revert).await?;
    assert_eq!(paths(&revert.plans[0]), ["LastDeployment"]);
    assert_eq!(pages(&rig).await?, ["1"; 3]);

    let denial = Disturbance::Fail { status: 400, code: "AccessDeniedException".into() };
    let create = CallFilter::service("codedeploy").action("CreateDeployment");
    rig.control.inject(Fault::new(denial, create).times(1)).await?;
    assert_says(&failure(&mut good(&rig, Purpose::Apply, "3")?).await?, &["`ApplyPolicyArns`"]);

    let first_fails = "if mkdir ../once; then exit 1; fi";
    let partly = ["3", first_fails, "deployment_config: CodeDeployDefault.AllAtOnce"];
    let warnings = live(&mut release(&rig, Purpose::Apply, partly)?).await?.warnings.join("\n");
    assert_says(&warnings, &["succeeded, but 1 of 3 instances failed", "in ValidateService"]);
    assert_eq!(drift(&mut release(&rig, Purpose::CheckDrift, partly)?).await?, ["FailedInstances"]);

    let named = config(&format!("codedeploy: {{{GROUP}, revision: 's3://bundles/ci/é 1.zip'}}"));
    let built = |purpose| rig.operation(purpose, &[("stackhook.yaml", &named)]);
    let mut early = built(Purpose::Plan)?;
    early.prepare().await?;
    assert_says(&early.plans[0].warnings.join("\n"), &["is not in S3 yet"]);
    assert_says(&failure(&mut built(Purpose::Apply)?).await?, &["`wait_for`"]);
    let s3 = aws_sdk_s3::Client::new(&rig.config);
    let archive =
        s3.get_object().bucket("unused").key(&revision["s3://unused/".len()..]).send().await?;
    let put = || s3.put_object().bucket("bundles").key("ci/é 1.zip");
    put().body(archive.body.collect().await?.to_vec().into()).send().await?;
    live(&mut built(Purpose::Apply)?).await?;
    assert_eq!(pages(&rig).await?, ["1"; 3]);
    put().body(b"other".to_vec().into()).send().await?;
    assert_eq!(drift(&mut built(Purpose::CheckDrift)?).await?, ["ETag"]);

    // GitLab's files, with a page that is read in pieces and pushed in parts.
    let page: String = (0..60_000).map(|line| format!("{line:099}\n")).collect();
    let config = config("codedeploy: {push_file: push.json, deployment_file: deployment.json}");
    let push =
        r#"{"applicationName": "web", "source": "web", "s3Location": "s3://bundles/app.zip"}"#;
    let deployment = r#"{"applicationName": "web", "deploymentGroupName": "live", "revision": {
        "revisionType": "S3", "s3Location": {"bucket": "bundles", "key": "app.zip", "bundleType": "zip"}}}"#;
    let files = [
        ("stackhook.yaml", &*config),
        ("push.json", push),
        ("deployment.json", deployment),
        ("web/appspec.yml", APPSPEC),
        ("web/check.sh", "cksum < srv/page > sum"),
        ("web/page", &page),
    ];
    let outputs = live(&mut rig.operation(Purpose::Apply, &files)?).await?.outputs;
    assert!(outputs["Revision"].starts_with("s3://bundles/app-"), "{outputs:?}");
    assert_eq!(rig.control.count(CallFilter::service("s3").action("UploadPart")).await?, 2);
    assert_eq!(rig.control.instance_files("web", "sum").await?, ["1873258003 6000000\n"; 3]);
    Ok(())
}
