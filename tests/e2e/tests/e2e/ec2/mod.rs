//! The EC2 engine on the stand-in, whose agents really unpack bundles and run hooks.

mod codedeploy;
mod example;
mod refresh;

use anyhow::{Result, bail, ensure};
use stackhook_domain::drift::{Change, Drift};
use stackhook_driver::ports::engine::{Live, Outcome};

use crate::rig::{Operation, Rig};

/// Three instances in the group `fleet`, which is also the deployment group `web/live`.
const MACHINES: &str = "\
Resources:
  Bundles: { Type: AWS::S3::Bucket, Properties: { BucketName: bundles } }
  Own: { Type: AWS::S3::Bucket, Properties: { BucketName: unused } }
  Template:
    Type: AWS::EC2::LaunchTemplate
    Properties: { LaunchTemplateName: web, LaunchTemplateData: { InstanceType: t3.micro } }
  Fleet:
    Type: AWS::AutoScaling::AutoScalingGroup
    Properties:
      AutoScalingGroupName: fleet
      MinSize: '3'
      MaxSize: '3'
      LaunchTemplate: { LaunchTemplateId: !Ref Template, Version: '1' }
  Application: { Type: AWS::CodeDeploy::Application, Properties: { ApplicationName: web } }
  Live:
    Type: AWS::CodeDeploy::DeploymentGroup
    Properties:
      ApplicationName: !Ref Application
      DeploymentGroupName: live
      ServiceRoleArn: arn:aws:iam::000000000000:role/target
      AutoScalingGroups: [!Ref Fleet]
";

async fn machines() -> Result<Rig> {
    let rig = Rig::start().await?;
    rig.client.create_stack().stack_name("machines").template_body(MACHINES).send().await?;
    assert_eq!(rig.at_rest("machines").await?, "CREATE_COMPLETE");
    Ok(rig)
}

fn config(block: &str) -> String {
    format!("version: 1\nstacks:\n  app:\n    ec2:\n      {block}\n")
}

async fn live(operation: &mut Operation<'_>) -> Result<Live> {
    match operation.finish().await? {
        Outcome::Live(live) => Ok(live),
        other => bail!("not live: {other:?}"),
    }
}

async fn failure(operation: &mut Operation<'_>) -> Result<String> {
    match operation.finish().await? {
        Outcome::Failed { cause, .. } => Ok(cause),
        other => bail!("no failure: {other:?}"),
    }
}

/// The drifted properties' paths, or `deleted`, or `unchecked`.
async fn drift(operation: &mut Operation<'_>) -> Result<Vec<String>> {
    let outcome = operation.finish().await?;
    let Outcome::Checked(Drift { resources, unchecked }) = outcome else { bail!("{outcome:?}") };
    let paths = resources.into_iter().flat_map(|resource| match resource.change {
        Change::Deleted => vec!["deleted".to_owned()],
        Change::Modified(properties) => properties.into_iter().map(|it| it.path).collect(),
    });
    Ok(paths.chain(unchecked.iter().map(|_| "unchecked".to_owned())).collect())
}

/// Steps until the operation says `note`.
async fn until_it_says(operation: &mut Operation<'_>, note: &str) -> Result<()> {
    for _ in 0..5000 {
        if operation.notes.last().is_some_and(|said| said.contains(note)) {
            return Ok(());
        }
        let outcome = operation.step().await?;
        ensure!(outcome.is_none(), "it ended without saying {note}: {outcome:?}");
    }
    bail!("it never said {note}, but {:?}", operation.notes.last())
}

/// Loses the result of every step once, as a worker does that is killed right after its call.
async fn finish_dying(operation: &mut Operation<'_>) -> Result<Outcome> {
    for _ in 0..5000 {
        operation.die().await?;
        if let Some(outcome) = operation.step().await? {
            return Ok(outcome);
        }
    }
    bail!("it stays at {:?}", operation.notes.last())
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part} is not in:\n{text}");
    }
}
