use insta::assert_snapshot;

use super::*;
use crate::decide::change_set::{Progress, blamed, blames_name};
use crate::decide::hosts::{Address, admit};
use crate::decide::removal::deletion;
use crate::decide::schemas::replacing_properties;
use crate::decide::stack::Member;

const QUEUES: &str = "
Parameters:
  Name: {Type: String}
  Team: {Type: String, Default: a}
Resources:
  Queue:
    Type: AWS::SQS::Queue
    Properties: {QueueName: !Ref Name, DelaySeconds: 1}
  Tagged:
    Type: AWS::SQS::Queue
    Properties: {Tags: [{Key: team, Value: !Ref Team}]}
  Pointer:
    Type: AWS::SSM::Parameter
    Properties: {Value: !GetAtt Queue.Arn}
  Bystander:
    Type: AWS::SSM::Parameter
    Properties: {Value: !GetAtt Tagged.Arn}
";

fn queues() -> Case {
    let mut case = Case::new(QUEUES).live("Name", "n").live("Team", "a");
    let schema = |property: &str| {
        replacing_properties(&format!(r#"{{"createOnlyProperties": ["/properties/{property}"]}}"#))
    };
    case.schemas.0.insert("AWS::SQS::Queue".to_owned(), schema("QueueName").unwrap());
    case.schemas.0.insert("AWS::SSM::Parameter".to_owned(), schema("Name").unwrap());
    case.give("Name", Expr::literal("n"))
}

#[test]
fn both_descriptions_are_merged_and_the_worse_counts() {
    let rename = Detail { replaces: true, ..detail("QueueName", &[]) };
    let plain = vec![
        with(change("Modify/True", "Queue", "SQS::Queue"), &[rename, detail("DelaySeconds", &[])]),
        with(change("Modify/False", "Pointer", "SSM::Parameter"), &[detail("Value", &[])]),
    ];
    let values = [detail("QueueName", &["n", "m"]), detail("DelaySeconds", &["1", "2"])];
    let valued = vec![with(change("Modify/Conditional", "Queue", "SQS::Queue"), &values)];
    let case = queues().give("Name", Expr::literal("m"));
    assert_snapshot!(case.plan(evidence(Changes { plain, valued, ..Changes::default() })), @r"
    Update
    Update Pointer
      Value: (Unknown) -> (Unknown)
    Replace Queue Lost
      DelaySeconds: 1 -> 2
      QueueName: n -> m (replaces)
    Parameters.Name: n -> m
    ");
}

#[test]
fn retained_data_is_told_from_lost_data_and_access_is_flagged() {
    let case = Case::new("Resources:\n  Kept: {Type: AWS::S3::Bucket, DeletionPolicy: Retain}");
    let changes = [
        change("Remove", "Kept", "S3::Bucket"),
        change("Remove", "Gone", "S3::Bucket"),
        change("Remove", "Rule", "EC2::SecurityGroupIngress"),
        change("Dynamic", "Role", "IAM::Role"),
        change("SyncWithActual", "Noted", "SNS::Topic"),
        Change {
            policy: "ReplaceAndSnapshot".to_owned(),
            ..change("Modify/True", "Db", "RDS::DBInstance")
        },
    ];
    assert_snapshot!(case.plan(listed(&changes)), @r"
    Update
    Replace Db Snapshot
    Delete Gone Lost
    Delete Kept Retained
    MayReplace Role security
    Delete Rule security
    ");
}

#[test]
fn nested_stacks_are_opened_and_untouched_ones_left_out() {
    let automatic = [Detail { automatic: true, ..Detail::default() }];
    let stack = |name| with(change("Modify/False", name, "CloudFormation::Stack"), &automatic);
    let inner =
        Changes { plain: vec![change("Remove", "Log", "Logs::LogGroup")], ..Changes::default() };
    let changes = Changes {
        plain: vec![stack("Busy"), stack("Idle")],
        nested: [("Busy".to_owned(), inner), ("Idle".to_owned(), Changes::default())].into(),
        ..Changes::default()
    };
    assert_snapshot!(queues().plan(evidence(changes)), @r"
    Update
    Update Busy
    Delete Busy/Log Lost
    ");
}

#[test]
fn a_nested_stack_that_could_not_be_opened_may_lose_data() {
    let plain = vec![change("Modify/False", "Child", "CloudFormation::Stack")];
    let plan = queues().plan(evidence(Changes { plain, sealed: true, ..Changes::default() }));
    assert!(plan.starts_with("Update\nMayReplace Child Lost\n! "), "{plan}");
}

#[test]
fn a_new_stack_shows_its_real_name_and_the_applied_artifacts() {
    let context =
        format!(r#"{{"Properties": {{"Name": "{SCRATCH}-a", "Key": "artifacts/plan/x"}}}}"#);
    let added = Change { after: Some(context), ..change("Add", "Queue", "SQS::Queue") };
    assert_snapshot!(lines(&queues().draw_on(Ground::Vacant, listed(&[added])).plan), @r"
    Create
    Create Queue
      Key: (Absent) -> artifacts/apply/x
      Name: (Absent) -> app-a
    Parameters.Name: (Absent) -> n
    ");
}

#[test]
fn what_is_left_of_a_failed_stack_counts_as_lost() {
    let member = |name: &str| Member {
        name: name.to_owned(),
        kind: "AWS::SQS::Queue".to_owned(),
        ..Member::default()
    };
    let remains = ["Old", "Queue"].map(|name| deletion("", &member(name), None).0).into();
    let stack = Stack { status: Status::new("DELETE_FAILED"), ..Stack::default() };
    let added = listed(&[change("Add", "Queue", "SQS::Queue")]);
    assert_snapshot!(lines(&queues().draw_on(Ground::Wreck { stack, remains }, added).plan), @r"
    Recreate
    Delete Old Lost
    Replace Queue Lost
      DelaySeconds: (Absent) -> 1
      QueueName: (Absent) -> n
    Parameters.Name: (Absent) -> n
    ! The stack's deletion failed (DELETE_FAILED), so it cannot be updated. It is deleted and created again.
    ");
}

#[test]
fn a_value_that_may_change_marks_only_what_it_reaches() {
    let today = |value: &str| Supplied::MayChange(value.to_owned());
    assert_snapshot!(queues().upstream("Name", today("n")).plan(Evidence::NoChanges), @r"
    Update
    Update Pointer
      Value: (Unknown) -> (Unknown)
    MayReplace Queue Lost
      QueueName: n -> (Unknown) (replaces)
    Parameters.Name: n -> (Unknown)
    ");
    assert_snapshot!(queues().upstream("Team", today("a")).plan(Evidence::NoChanges), @r#"
    Update
    Update Tagged
      Tags: [{"Key":"team","Value":"a"}] -> (Unknown)
    Parameters.Team: a -> (Unknown)
    "#);
}

#[test]
fn a_value_that_may_change_is_followed_into_nested_stacks_and_conditions() {
    let parent = "
Parameters: {Size: {Type: String}}
Conditions: {Big: !Equals [!Ref Size, big]}
Resources:
  Extra: {Type: AWS::S3::Bucket, Condition: Big}
  Child:
    Type: AWS::CloudFormation::Stack
    Properties: {Parameters: {Name: !Ref Size}}
";
    let mut case = Case { schemas: queues().schemas, ..Case::new(parent).live("Size", "big") };
    case.nested.insert("Child".to_owned(), template(QUEUES));
    let case = case.upstream("Size", Supplied::MayChange("big".to_owned()));
    assert_snapshot!(case.plan(Evidence::NoChanges), @r#"
    Update
    Update Child
      Parameters: {"Name":"big"} -> (Unknown)
    Update Child/Pointer
      Value: (Unknown) -> (Unknown)
    MayReplace Child/Queue Lost
      QueueName: (Unknown) -> (Unknown) (replaces)
    MayReplace Extra Lost
      Condition: (Unknown) -> (Unknown) (replaces)
    Parameters.Size: big -> (Unknown)
    "#);
}

#[test]
fn without_a_value_the_templates_are_compared() {
    let case = (queues().upstream("Team", Supplied::Unknown))
        .edit("DelaySeconds: 1", "DelaySeconds: 2")
        .edit("Bystander", "Renamed");
    assert!(!case.wanted(None).is_complete());
    assert_snapshot!(case.plan(Evidence::SourcesOnly("why.".to_owned())), @r#"
    Update
    Delete Bystander
    Update Queue
      DelaySeconds: 1 -> 2
    Create Renamed
      Value: (Absent) -> (Unknown)
    Update Tagged
      Tags: [{"Key":"team","Value":"a"}] -> (Unknown)
    Parameters.Team: a -> (Unknown)
    ! Planned from the sources alone, without a change set: why. The apply plans again.
    "#);
}

#[test]
fn only_kept_parameters_carry_over() {
    let mut case = queues().live("Team", "by hand");
    assert!(case.plan(listed(&[])).contains("Parameters.Team: by hand -> a"));
    case.spec.keep_parameters.insert("Team".to_owned());
    assert_eq!(case.plan(Evidence::NoChanges), "Nothing");
    assert_eq!(case.wanted(Some(&case.stack)).sent_parameters().get("Team"), Some(&None));
    assert_eq!(case.wanted(None).sent_parameters().get("Team"), None);
}

#[test]
fn tags_and_options_are_compared() {
    let mut case = queues();
    case.stack.options.tags = [("old".to_owned(), "1".to_owned())].into();
    case.spec.tags.insert("new".to_owned(), Expr::literal("2"));
    case.spec.rollback_alarms.push(Expr::literal("errors"));
    case.spec.termination_protection = Some(true);
    case.spec.stack_policy = Some(r#"{ "Statement": [] }"#.to_owned());
    assert_snapshot!(case.plan(listed(&[])), @r#"
    Update
    Tags.new: (Absent) -> 2
    Tags.old: 1 -> (Absent)
    RollbackAlarms: (Absent) -> arn:aws:cloudwatch:eu-west-1:111111111111:alarm:errors
    StackPolicy: (Absent) -> {"Statement":[]}
    TerminationProtection: false -> true
    "#);
}

#[test]
fn a_change_set_is_read_by_both_of_its_statuses() {
    let empty = "The submitted information didn't contain changes.";
    assert_eq!(Progress::of("FAILED", "UNAVAILABLE", empty), Progress::Empty);
    assert_eq!(Progress::of("FAILED", "UNAVAILABLE", "x"), Progress::Failed("x".to_owned()));
    assert_eq!(Progress::of("CREATE_PENDING", "UNAVAILABLE", ""), Progress::Pending);
    assert_eq!(Progress::of("CREATE_COMPLETE", "OBSOLETE", ""), Progress::Void);
    assert_eq!(Progress::of("CREATE_COMPLETE", "EXECUTE_FAILED", ""), Progress::Executed);
    let arn = "arn:aws:cloudformation:r:1:changeSet/a/b";
    assert_eq!(blamed(&format!("Nested change set {arn} was not created")), Some(arn));
}

#[test]
fn only_a_value_made_from_the_scratch_name_is_blamed_on_it() {
    assert!(blames_name(&format!("No export named {SCRATCH}-vpc found"), SCRATCH));
    let denial = format!("not authorized on arn:aws:cloudformation:r:1:stack/{SCRATCH}/*");
    assert!(!blames_name(&denial, SCRATCH));
}

#[test]
fn templates_come_only_from_the_listed_places() {
    let allowed = ["".to_owned(), "Example.com".to_owned(), "s3://shared".to_owned()];
    let key = Address::S3 { bucket: "shared", key: "a b/é.yaml" };
    assert_eq!(admit("s3://shared/a b/é.yaml", &allowed), Ok(key));
    assert!(admit("https://example.com:443/a.yaml", &allowed).is_ok());
    for address in [
        "http://example.com/a",
        "https://example.com:8443/a",
        "https://example.com.example.org/a",
        "https://example.com@example.org/a",
        "https://sub.example.com/a",
        "https://shared/a",
        "s3://example.com/a",
        "s3://shared-too/a",
        "s3://shared",
    ] {
        assert!(admit(address, &allowed).is_err(), "{address}");
    }
}
