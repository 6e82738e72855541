//! `verify`: a release is watched after its apply.

use std::net::Ipv4Addr;

use anyhow::Result;
use aws_sdk_cloudwatch::types::StateValue;
use axum::extract::Path;
use axum::http::StatusCode;
use stackhook_world::harness::{APPLY, MAIN, State, World};
use tokio::net::TcpListener;

const SICK: u32 = 66;

fn template(timeout: u32) -> String {
    format!(
        "\
Resources:
  Queue:
    Type: AWS::SQS::Queue
    Properties: {{ VisibilityTimeout: {timeout} }}
  Errors:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: $REPO-errors
      Namespace: Shop
      MetricName: Errors
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 1
      Threshold: 1
      ComparisonOperator: GreaterThanThreshold
Outputs:
  Release: {{ Value: '{timeout}' }}
"
    )
}

fn config(port: u16, period: &str) -> String {
    format!(
        "\
version: 1
stacks:
  queue:
    cloudformation: {{ name: $REPO-queue, template: queue.yaml }}
    verify:
      alarms: [$REPO-errors]
      url: http://127.0.0.1:{port}/${{{{ stacks.queue.outputs.Release }}}}
      for: {period}
      on_failure: rollback
"
    )
}

#[tokio::test]
async fn an_unhealthy_release_fails_and_is_rolled_back_by_itself() -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let port = listener.local_addr()?.port();
    let health = async |Path(release): Path<u32>| match release {
        SICK => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::OK,
    };
    let shop = axum::Router::new().route("/{release}", axum::routing::get(health));
    let _server = tokio::spawn(axum::serve(listener, shop).into_future());

    let world = World::quick().await?;
    let repo = world.repository("verify").await?;
    let stack = repo.stack("queue");
    let becomes = async |wanted| {
        let is_live = || async { Ok(world.queue_timeout(&stack).await? == wanted) };
        repo.wait_until(&format!("the time-out {wanted}"), is_live).await
    };
    repo.deploy(&[("stackhook.yaml", &config(port, "1s")), ("queue.yaml", &template(30))]).await?;

    let commit = repo.push(MAIN, &[("queue.yaml", &template(SICK))]).await?;
    repo.status_ends(&commit, APPLY, State::Failure).await?;
    repo.issue_with("never became healthy: it answers 503").await?;
    becomes(30).await?;

    let files = [("stackhook.yaml", &*config(port, "1h")), ("queue.yaml", &template(40))];
    let commit = repo.push(MAIN, &files).await?;
    becomes(40).await?;
    let alarm = aws_sdk_cloudwatch::Client::new(world.sdk_config()).set_alarm_state();
    let alarm = alarm.alarm_name(repo.stack("errors")).state_value(StateValue::Alarm);
    alarm.state_reason("Too many errors").send().await?;
    repo.status_ends(&commit, APPLY, State::Failure).await?;
    repo.issue_with("went off: Too many errors").await?;
    becomes(30).await
}
