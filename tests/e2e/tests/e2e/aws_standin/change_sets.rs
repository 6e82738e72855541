//! What change sets say.

use stackhook_world::aws::StackRules;

use super::{Aws, QUEUE, assert_refused, parameter, queue_with};

const BEFORE: &str = "
Parameters:
  Password: { Type: String, NoEcho: true }
Conditions:
  Never: !Equals [a, b]
Resources:
  Absent: { Type: AWS::SNS::Topic, Condition: Never }
  Bucket:
    Type: AWS::S3::Bucket
    UpdateReplacePolicy: Retain
    Properties: { BucketName: first-name }
  Gone: { Type: AWS::SNS::Topic, DeletionPolicy: Retain }
  Pointer:
    Type: AWS::SSM::Parameter
    Properties: { Type: String, Value: !Ref Bucket }
  Queue:
    Type: AWS::SQS::Queue
    Properties: { DelaySeconds: 1 }
  Reader:
    Type: AWS::SSM::Parameter
    Properties: { Type: String, Value: !GetAtt Queue.Arn }
  Secret:
    Type: AWS::SSM::Parameter
    Properties: { Type: String, Value: !Sub 'is ${Password}' }
";

#[tokio::test]
async fn changes_have_values_causes_and_pages_and_no_secret() {
    let aws = Aws::start().await;
    aws.deploy(aws.create("app", BEFORE).parameters(parameter("Password", "hunter2"))).await;

    let same =
        aws.plan(aws.update("app", BEFORE).parameters(parameter("Password", "hunter2"))).await;
    assert!(aws.describe(&same).await.status_reason.unwrap().contains("didn't contain changes"));
    assert_refused(
        aws.cloudformation.execute_change_set().change_set_name(&same).send().await,
        "InvalidChangeSetStatus",
    );

    let after = BEFORE
        .replace("first-name", "second-name")
        .replace("Seconds: 1", "Seconds: 2")
        .replace("Gone", "New");
    let set =
        aws.plan(aws.update("app", &after).parameters(parameter("Password", "hunter3"))).await;
    let with_values = [
        "Modify Bucket True ReplaceAndRetain",
        "- /Properties/BucketName Always Static first-name -> second-name",
        "Remove Gone Retain",
        "Add New",
        "Modify Pointer False",
        "- /Properties/Value Never Dynamic first-name -> {{changeSet:KNOWN_AFTER_APPLY}}",
        "- /Properties/Value Never Static Bucket first-name -> {{changeSet:KNOWN_AFTER_APPLY}}",
        "Modify Queue False",
        "- /Properties/DelaySeconds Never Static 1 -> 2",
        "Modify Secret False",
        "- /Properties/Value Never Dynamic is **** -> is ****",
        "- /Properties/Value Never Static Password is **** -> is ****",
    ];
    assert_eq!(aws.changes(&set, true).await, with_values);
    assert!(aws.changes(&set, false).await.contains(&"- Value Never Dynamic Queue.Arn".to_owned()));
    assert_eq!(aws.describe(&set).await.parameters()[0].parameter_value(), Some("****"));

    let drop_with_values = vec!["Secret".to_owned()];
    let rules =
        StackRules { page_size: 2, empty_pages: true, drop_with_values, ..StackRules::default() };
    aws.control.set_rules("app", rules).await.unwrap();
    assert!(aws.describe(&set).await.changes().is_empty());
    assert_eq!(aws.changes(&set, true).await, with_values[..9]);

    aws.execute(&set, "second").await;
    assert_eq!(aws.ending(&set).await, "EXECUTE_COMPLETE");
    assert_refused(
        aws.cloudformation.describe_change_set().change_set_name(same).send().await,
        "ChangeSetNotFound",
    );
    let events = aws.events("app", "second").await;
    assert!(events.contains(&"New CREATE_COMPLETE".to_owned()), "{events:?}");
    assert!(events.contains(&"app UPDATE_COMPLETE_CLEANUP_IN_PROGRESS".to_owned()), "{events:?}");
}

#[tokio::test]
async fn bad_requests_are_refused_and_repeats_are_not() {
    let aws = Aws::start().await;
    let sized = format!("Parameters:\n  Size: {{ Type: String, AllowedValues: [small] }}\n{QUEUE}");
    let role = "Resources:\n  Role: { Type: AWS::IAM::Role, Properties: { AssumeRolePolicyDocument: {} } }";
    let by_url = |url| aws.create("app", "").set_template_body(None).template_url(url);
    for (request, because) in [
        (aws.create("my_app", QUEUE), "regular expression pattern"),
        (aws.create("app", QUEUE).change_set_name("a.b"), "regular expression pattern"),
        (aws.create("app", QUEUE).client_token("a/b"), "regular expression pattern"),
        (aws.create("app", QUEUE).description("x".repeat(1025)), "less than or equal to 1024"),
        (
            aws.create("app", &format!("{QUEUE}#{}", "x".repeat(51_200))),
            "less than or equal to 51200",
        ),
        (aws.create("app", role).set_capabilities(None), "InsufficientCapabilities"),
        (aws.create("app", &sized), "[Size] must have values"),
        (aws.create("app", &sized).parameters(parameter("Size", "huge")), "AllowedValues"),
        (aws.create("app", QUEUE).parameters(parameter("Size", "small")), "[Size] do not exist"),
        (
            by_url(format!("{}/templates/app.yaml", aws.servers.proxy.url())),
            "must be a supported URL",
        ),
        (aws.update("app", QUEUE), "does not exist"),
    ] {
        assert_refused(request.send().await, because);
    }

    let request = aws.create("app", QUEUE).client_token("once");
    let first = request.clone().send().await.unwrap();
    assert_eq!(request.clone().send().await.unwrap().id, first.id);
    assert_refused(request.client_token("again").send().await, "AlreadyExistsException");

    // A stack in review keeps its id through further change sets, refused ones too.
    assert_refused(
        aws.create("app", role).set_capabilities(None).send().await,
        "InsufficientCapabilities",
    );
    assert_refused(aws.update("app", QUEUE).send().await, "does not exist");
    let large = aws.upload("a/large.yaml", &format!("{QUEUE}#{}", "x".repeat(60_000))).await;
    let second = by_url(large).send().await.unwrap();
    assert_eq!(second.stack_id, first.stack_id);
    let (set, stack) = (second.id.unwrap(), second.stack_id.unwrap());
    assert_eq!(aws.status(&stack).await, "REVIEW_IN_PROGRESS");
    aws.execute(&set, "run").await;
    let again =
        aws.cloudformation.execute_change_set().change_set_name(&set).client_request_token("run");
    assert_refused(again.send().await, "TokenAlreadyExistsException");
    assert_eq!(aws.ending(&set).await, "EXECUTE_COMPLETE");
    assert_eq!(aws.status(&stack).await, "CREATE_COMPLETE");
    assert!(
        aws.cloudformation
            .list_change_sets()
            .stack_name(stack)
            .send()
            .await
            .unwrap()
            .summaries()
            .is_empty()
    );
}

#[tokio::test]
async fn a_name_in_use_fails_validation_unless_it_is_imported() {
    let aws = Aws::start().await;
    aws.s3.create_bucket().bucket("taken").send().await.unwrap();
    let template = "Resources:\n  Data: { Type: AWS::S3::Bucket, DeletionPolicy: Retain, Properties: { BucketName: taken } }";

    let set = aws.plan(aws.create("app", template)).await;
    assert!(aws.describe(&set).await.status_reason.unwrap().contains("EarlyValidation"));
    let events = aws.cloudformation.describe_events().change_set_name(set).send().await.unwrap();
    assert!(
        events.operation_events()[0]
            .validation_status_reason()
            .unwrap()
            .contains("'taken' already exists")
    );

    let set = aws.plan(aws.create("app", template).import_existing_resources(true)).await;
    assert_eq!(aws.changes(&set, false).await, ["Import Data"]);
    aws.execute(&set, "import").await;
    assert_eq!(aws.ending(&set).await, "EXECUTE_COMPLETE");
}

#[tokio::test]
async fn nested_stacks_open_up_and_name_their_failures() {
    let aws = Aws::start().await;
    let nesting = |url: String| {
        format!(
            "Resources:\n  Child:\n    Type: AWS::CloudFormation::Stack\n    Properties:\n      TemplateURL: {url}\n"
        )
    };
    let tree = async |version: &str, property: &str| {
        let leaf = aws.upload(&format!("{version}/leaf.yaml"), &queue_with(property)).await;
        nesting(aws.upload(&format!("{version}/middle.yaml"), &nesting(leaf)).await)
    };
    let first = tree("one", "DelaySeconds: 1").await;
    aws.deploy(aws.create("app", &first).include_nested_stacks(true)).await;
    let stored = aws.cloudformation.get_template().stack_name("app").send().await.unwrap();
    assert_eq!(stored.template_body(), Some(first.as_str()));

    let unchanged = aws.plan(aws.update("app", &first).include_nested_stacks(true)).await;
    assert_eq!(aws.describe(&unchanged).await.status.unwrap().as_str(), "FAILED");
    let unopened = aws.plan(aws.update("app", &first)).await;
    assert_eq!(aws.changes(&unopened, false).await, ["Modify Child False", "- Never Dynamic"]);

    let root = aws
        .plan(
            aws.update("app", &tree("two", "VisibilityTimeout: 999999").await)
                .include_nested_stacks(true),
        )
        .await;
    let mut set = root.clone();
    for _ in 0..2 {
        set = aws.describe(&set).await.changes()[0]
            .resource_change()
            .unwrap()
            .change_set_id()
            .unwrap()
            .to_owned();
    }
    assert_eq!(
        aws.changes(&set, true).await,
        [
            "Modify Queue False",
            "- /Properties/DelaySeconds Never Static 1",
            "- /Properties/VisibilityTimeout Never Static -> 999999"
        ]
    );
    assert_refused(
        aws.cloudformation.execute_change_set().change_set_name(&set).send().await,
        "InvalidChangeSetStatus",
    );

    aws.execute(&root, "second").await;
    assert_eq!(aws.ending(&root).await, "EXECUTE_FAILED");
    let mut stack = "app".to_owned();
    for _ in 0..2 {
        let events = aws.events(&stack, "second").await;
        let failure = events
            .iter()
            .find_map(|event| event.strip_prefix("Child UPDATE_FAILED Embedded stack "));
        stack = failure.unwrap().split(' ').next().unwrap().to_owned();
    }
    assert!(
        aws.events(&stack, "second")
            .await
            .iter()
            .any(|event| event.starts_with("Queue UPDATE_FAILED"))
    );
}

#[tokio::test]
async fn transforms_and_ssm_parameters_are_planned_as_resolved() {
    let aws = Aws::start().await;
    let setting = |value| {
        format!(
            "Resources:\n  P: {{ Type: AWS::SSM::Parameter, Properties: {{ Name: /size, Type: String, Value: '{value}' }} }}"
        )
    };
    let template = "
Transform: AWS::Serverless-2016-10-31
Parameters:
  Size: { Type: 'AWS::SSM::Parameter::Value<String>', Default: /size }
Resources:
  Table:
    Type: AWS::Serverless::SimpleTable
    Properties: { Tags: { size: !Ref Size } }
";
    aws.deploy(aws.create("setting", &setting(1))).await;
    aws.deploy(aws.create("app", template)).await;
    let shown = aws.stack("app").await.parameters.unwrap().remove(0);
    assert_eq!((shown.parameter_value(), shown.resolved_value()), (Some("/size"), Some("1")));

    aws.apply(aws.update("setting", &setting(2)), "grow").await;
    let set = aws.plan(aws.update("app", template)).await;
    assert_eq!(
        aws.changes(&set, true).await[2],
        "- /Properties/Tags/0/Value Never Static Size 1 -> 2"
    );
}
