use insta::assert_snapshot;

use super::*;

const TEMPLATE: &str = "
Parameters: {Size: {Type: String, Default: small}}
Mappings: {Sizes: {small: {Port: 1}, big: {Port: 2}}}
Conditions: {Big: !Equals [!Ref Size, big]}
Resources:
  Queue: {Type: AWS::SQS::Queue}
  Setting: {Type: AWS::SSM::Parameter}
Outputs:
  Url: {Value: !Ref Queue, Export: {Name: !Sub '${AWS::StackName}-url'}}
  Arn: {Value: !GetAtt Queue.Arn}
  Text: {Value: !GetAtt Setting.Value}
  Port: {Value: !FindInMap [Sizes, !Ref Size, Port]}
  Mixed: {Value: !Sub '${Queue}/${Size}'}
  Extra: {Value: x, Condition: Big}
";

fn deployed() -> Case {
    let case = Case::new(TEMPLATE).live("Size", "small").output("Url", "u", Some("app-url"));
    [("Arn", "a"), ("Text", "t"), ("Port", "1"), ("Mixed", "u/small")]
        .into_iter()
        .fold(case, |case, (name, value)| case.output(name, value, None))
}

fn outputs(case: &Case, changes: &[Change]) -> String {
    let plan = case.plan(listed(changes));
    plan.lines().filter_map(|line| line.strip_prefix("Outputs.")).collect::<Vec<_>>().join("\n")
}

fn threats(case: &Case, changes: &[Change]) -> Vec<bool> {
    case.draw(listed(changes)).threats.iter().map(|threat| threat.certain).collect()
}

#[test]
fn an_update_in_place_keeps_ids_and_may_change_other_attributes() {
    let updates = ["Queue", "Setting"].map(|name| change("Modify/False", name, "SQS::Queue"));
    assert_eq!(outputs(&deployed(), &updates), "Text: t -> (Unknown)");
    assert!(threats(&deployed(), &updates).is_empty());
}

#[test]
fn a_replacement_reaches_all_that_names_the_resource() {
    let replace = [change("Modify/True", "Queue", "SQS::Queue")];
    assert_snapshot!(outputs(&deployed(), &replace), @r"
    Arn: a -> (Unknown)
    Mixed: u/small -> (Unknown)
    Url: u -> (Unknown)
    ");
    assert_eq!(threats(&deployed(), &replace), [true]);
    assert_eq!(
        threats(&deployed(), &[change("Modify/Conditional", "Queue", "SQS::Queue")]),
        [false]
    );
}

#[test]
fn a_parameter_reaches_outputs_through_mappings_text_and_conditions() {
    assert_snapshot!(outputs(&deployed().give("Size", Expr::literal("big")), &[]), @r"
    Extra: (Absent) -> x
    Mixed: u/small -> (Unknown)
    Port: 1 -> 2
    ");
    let uncertain = deployed().upstream("Size", Supplied::MayChange("small".to_owned()));
    assert_snapshot!(outputs(&uncertain, &[]), @r"
    Extra: (Absent) -> (Unknown)
    Mixed: u/small -> (Unknown)
    Port: 1 -> (Unknown)
    ");
}

#[test]
fn edits_to_the_template_alone_are_seen() {
    assert_eq!(outputs(&deployed(), &[]), "");
    assert_eq!(
        outputs(&deployed().edit("small: {Port: 1}", "small: {Port: 9}"), &[]),
        "Port: 1 -> 9"
    );
    assert_eq!(
        outputs(&deployed().edit("Queue.Arn", "Queue.QueueName"), &[]),
        "Arn: a -> (Unknown)"
    );
    let renamed = deployed().edit("  Url:", "  Address:");
    assert_eq!(outputs(&renamed, &[]), "Address: (Absent) -> (Unknown)\nUrl: u -> (Absent)");
}

#[test]
fn an_export_is_threatened_when_its_name_goes_and_not_when_it_moves() {
    let exported_anew = deployed().edit("-url", "-address");
    assert_eq!(
        (outputs(&exported_anew, &[]), threats(&exported_anew, &[])),
        (String::new(), vec![true])
    );
    assert_eq!(threats(&deployed().edit("  Url:", "  Address:"), &[]), [false]);
}
