//! Counting, faults, the API model and IAM.

use std::time::Duration;

use aws_sdk_cloudformation::Client;
use aws_sdk_cloudformation::config::Credentials;
use aws_sdk_cloudformation::error::SdkError;
use aws_sdk_cloudformation::types::ChangeSetType;
use stackhook_world::aws::{AwsProxy, CallFilter, Effect, Fault, ProxyConfig, StackRules};
use stackhook_world::ministack::{sdk_config, sdk_config_as};
use tokio::time::timeout;

use super::{Aws, PATIENCE, QUEUE, assert_refused};

/// Posts a form as the administrator, whose signature the emulator does not check.
async fn post(aws: &Aws, service: &str, form: &[(&str, &str)]) -> String {
    let scope = format!("test/20260101/us-east-1/{service}/aws4_request");
    let authorization =
        format!("AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host, Signature=0");
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let request =
        client.post(aws.servers.proxy.url()).header("authorization", authorization).form(form);
    request.send().await.unwrap().text().await.unwrap()
}

#[tokio::test]
async fn only_loopback_is_forwarded_to() {
    // An address reserved for documentation. Starting the proxy makes no connection.
    let config = ProxyConfig { port: 0, upstream: ([192, 0, 2, 1], 80).into(), api_models: None };
    assert!(
        AwsProxy::start(config)
            .await
            .unwrap_err()
            .to_string()
            .contains("only forwards to loopback")
    );
}

#[tokio::test]
async fn faults_hit_only_the_selected_calls_and_all_are_counted() {
    let aws = Aws::start().await;
    let creations = || CallFilter::stacks("mine").action("CreateChangeSet");
    let throttle =
        aws.control.inject(Fault::new(Effect::Throttle, creations()).times(1)).await.unwrap();
    aws.control.inject(Fault::new(Effect::LoseAnswer, creations()).times(1)).await.unwrap();
    aws.plan(aws.create("theirs", QUEUE)).await;

    let mark = aws.control.mark().await.unwrap();
    let request = aws.create("mine", QUEUE).client_token("once");
    assert_refused(request.clone().send().await, "Throttling: Rate exceeded");
    assert_refused(
        aws.cloudformation.describe_stacks().stack_name("mine").send().await,
        "does not exist",
    );
    assert!(matches!(request.clone().send().await, Err(SdkError::DispatchFailure(_))));
    assert_eq!(aws.status("mine").await, "REVIEW_IN_PROGRESS");
    aws.describe(&aws.plan(request).await).await;
    assert_eq!(aws.control.remove(throttle).await.unwrap(), 1);
    let counts = aws.control.counts(CallFilter::stacks("mine").since(mark)).await.unwrap();
    assert_eq!(
        format!("{counts:?}"),
        r#"{"cloudformation:CreateChangeSet": 3, "cloudformation:DescribeChangeSet": 1, "cloudformation:DescribeStacks": 2}"#
    );

    let failure = Effect::Fail { status: 500, code: "InternalError".into() };
    aws.control
        .inject(Fault::new(failure, CallFilter::service("sqs").prefix("mine")).after(1).one_in(2))
        .await
        .unwrap();
    let mut succeeded = Vec::new();
    for _ in 0..4 {
        succeeded.push(aws.sqs.create_queue().queue_name("mine").send().await.is_ok());
    }
    assert_eq!(succeeded, [true, false, true, false]);
}

#[tokio::test]
async fn requests_must_fit_the_api_model() {
    let aws = Aws::start().await;
    let ask = async |field| post(&aws, "cloudformation", &[("Action", "ListStacks"), field]).await;
    assert!(
        ask(("StackStatusFilter.member.1", "CREATE_COMPLETE")).await.contains("ListStacksResult")
    );
    assert!(ask(("StackStatusFilter.member.1", "DONE")).await.contains("enum value set"));
    assert!(ask(("Colour", "blue")).await.contains("not in the API model"));
    assert_refused(
        aws.cloudformation.delete_stack().send().await,
        "'StackName' failed to satisfy constraint",
    );

    let ssm = aws_sdk_ssm::Client::new(&sdk_config(&aws.servers.proxy.url()).await);
    let names = (0..11).map(|number| format!("/name{number}")).collect();
    assert_refused(
        ssm.get_parameters().set_names(Some(names)).send().await,
        "less than or equal to 10",
    );
    let session = [
        ("Action", "AssumeRole"),
        ("RoleArn", "arn:aws:iam::000000000000:role/x"),
        ("RoleSessionName", "a/b"),
    ];
    assert!(post(&aws, "sts", &session).await.contains("regular expression pattern"));
}

const PLANNER: &str = "
Resources:
  Role:
    Type: AWS::IAM::Role
    Properties:
      RoleName: planner
      AssumeRolePolicyDocument:
        Statement: [{ Effect: Allow, Action: sts:AssumeRole, Principal: { AWS: '*' } }]
      Policies:
        - PolicyName: plan
          PolicyDocument:
            Statement:
              - Effect: Allow
                Action: [cloudformation:CreateChangeSet, cloudformation:Describe*, s3:GetObject]
                Resource: ['arn:aws:cloudformation:*:*:stack/mine*/*', 'arn:aws:s3:::templates/open/*']
";

#[tokio::test]
async fn the_callers_own_rights_decide() {
    let aws = Aws::start().await;
    aws.deploy(aws.create("roles", PLANNER)).await;
    aws.deploy(aws.create("mine", QUEUE)).await;
    let role = ("RoleArn", "arn:aws:iam::000000000000:role/planner");
    let session =
        post(&aws, "sts", &[("Action", "AssumeRole"), role, ("RoleSessionName", "test")]).await;
    let field = |name| {
        session.split(&format!("<{name}>")).nth(1).unwrap().split('<').next().unwrap().to_owned()
    };
    let keys = Credentials::new(
        field("AccessKeyId"),
        field("SecretAccessKey"),
        Some(field("SessionToken")),
        None,
        "test",
    );
    let planner = Client::new(&sdk_config_as(&aws.servers.proxy.url(), keys));

    let outputs = format!("{QUEUE}Outputs:\n  Out: {{ Value: new }}\n");
    let plan = |stack: &str, url| {
        planner.create_change_set().stack_name(stack).change_set_name("plan").template_url(url)
    };
    let (open, closed) = (
        aws.upload("open/a b.yaml", &outputs).await.replace(' ', "%20"),
        aws.upload("closed/a", &outputs).await,
    );
    assert_refused(plan("mine", &closed).send().await, "S3 error: Access Denied");
    assert_refused(plan("roles", &open).send().await, "AccessDenied");
    assert_refused(
        plan("other", &open).change_set_type(ChangeSetType::Create).send().await,
        "AccessDenied",
    );
    let set = plan("mine", &open).send().await.unwrap().id.unwrap();
    planner.describe_change_set().change_set_name(&set).send().await.unwrap();

    // The stand-in carries these out itself, and still asks the emulator's IAM first.
    assert_refused(planner.execute_change_set().change_set_name(&set).send().await, "AccessDenied");
    aws.control.set_status("mine", "UPDATE_IN_PROGRESS").await.unwrap();
    assert_refused(planner.cancel_update_stack().stack_name("mine").send().await, "AccessDenied");
    assert_refused(planner.delete_stack().stack_name("mine").send().await, "AccessDenied");
    assert!(aws.stack("mine").await.outputs().is_empty());
    assert_eq!(aws.control.count(CallFilter::stacks("mine").role("planner")).await.unwrap(), 6);
}

#[tokio::test]
async fn calls_can_be_slow_and_rationed() {
    let aws = Aws::start().await;
    aws.control
        .set_rules("slow", StackRules { pending_reads: 2, ..StackRules::default() })
        .await
        .unwrap();
    let set = aws.plan(aws.create("slow", QUEUE)).await;
    assert_refused(
        aws.cloudformation.execute_change_set().change_set_name(&set).send().await,
        "InvalidChangeSetStatus",
    );
    for status in ["CREATE_PENDING", "CREATE_IN_PROGRESS", "CREATE_COMPLETE"] {
        assert_eq!(aws.describe(&set).await.status.unwrap().as_str(), status);
    }

    let queues = |prefix| CallFilter::service("sqs").prefix(prefix);
    aws.control.inject(Fault::new(Effect::RateLimit(0), queues("rationed"))).await.unwrap();
    assert_refused(
        aws.sqs.create_queue().queue_name("rationed").send().await,
        "ThrottlingException",
    );

    // A delayed call holds up no other.
    let forever = Effect::Delay(Duration::from_secs(86_400));
    let delay = aws.control.inject(Fault::new(forever, queues("late")).times(1)).await.unwrap();
    let delayed = tokio::spawn(aws.sqs.create_queue().queue_name("late").send());
    timeout(PATIENCE, async { while aws.control.hits(delay).await.unwrap() == 0 {} })
        .await
        .unwrap();
    assert_refused(aws.sqs.get_queue_url().queue_name("late").send().await, "does not exist");
    assert!(!delayed.is_finished());
}
