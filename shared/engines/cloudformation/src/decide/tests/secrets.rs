use insta::assert_snapshot;

use super::*;

pub(super) const TEMPLATE: &str = "
Parameters: {Password: {Type: String, NoEcho: true}}
Resources:
  Function:
    Type: AWS::Lambda::Function
    Properties:
      Environment: {Variables: {LEVEL: info, db.url: !Sub 'db://u:${Password}@host'}}
  Stored:
    Type: AWS::SSM::Parameter
    Properties: {Value: !Ref Password}
  Copy:
    Type: AWS::SSM::Parameter
    Properties: {Value: !GetAtt Stored.Value}
  Child:
    Type: AWS::CloudFormation::Stack
    Properties: {Parameters: {Word: !Ref Password}}
";

pub(super) fn deployed() -> Case {
    Case::new(TEMPLATE).live("Password", "****").give("Password", secret()).applied()
}

#[test]
fn the_same_secret_is_no_difference_and_a_new_version_is_a_hidden_one() {
    assert_eq!(deployed().plan(Evidence::NoChanges), "Nothing");
    let rotated = Case { secret: ("2", "battery staple"), ..deployed() };
    assert_eq!(rotated.plan(listed(&[])), "Update\nParameters.Password: (Hidden) -> (Hidden)");
}

#[test]
fn the_memo_does_not_depend_on_the_value_of_a_secret() {
    let other = Case { secret: ("1", "battery staple"), ..deployed() }.applied();
    assert_eq!(other.memo, deployed().memo);
}

#[test]
fn adopting_counts_as_a_change_unless_the_value_is_kept() {
    let mut case = Case { memo: None, ..deployed() };
    let plan = case.plan(Evidence::NoChanges);
    assert!(plan.starts_with("Update\nParameters.Password: (Hidden) -> (Hidden)\n! "), "{plan}");
    case.spec.keep_parameters.insert("Password".to_owned());
    assert_eq!(case.plan(Evidence::NoChanges), "Nothing");
}

#[test]
fn what_a_secret_feeds_is_hidden_even_if_its_value_is_unknown() {
    let update = |name, details: &[Detail]| with(change("Modify/False", name, "X::Y"), details);
    let old = |path| detail(path, &["an earlier one", "correct horse"]);
    let inner = Changes { valued: vec![update("Inner", &[old("Value")])], ..Changes::default() };
    let level = detail("Environment.Variables.LEVEL", &["info", "say correct horse"]);
    let changes = Changes {
        valued: vec![
            update("Function", &[old("Environment.Variables.db.url"), level]),
            update("Copy", &[old("Value")]),
            update("Child", &[old("Parameters")]),
        ],
        nested: [("Child".to_owned(), inner)].into(),
        ..Changes::default()
    };
    assert_snapshot!(deployed().plan(evidence(changes)), @r"
    Update
    Update Child
      Parameters: (Hidden) -> (Hidden)
    Update Child/Inner
      Value: (Hidden) -> (Hidden)
    Update Copy
      Value: (Hidden) -> (Hidden)
    Update Function
      Environment.Variables.LEVEL: info -> say ****
      Environment.Variables.db.url: (Hidden) -> (Hidden)
    ");
}

#[test]
fn a_property_stays_hidden_in_the_change_that_stops_feeding_it() {
    let case = deployed().edit("{Value: !Ref Password}", "{Value: plain}");
    let update = change("Modify/False", "Stored", "SSM::Parameter");
    let plan = case.plan(listed(&[with(update, &[detail("Value", &["an earlier one", "plain"])])]));
    assert!(!plan.contains("an earlier one"), "{plan}");
}

#[test]
fn under_a_transform_only_what_is_spelled_out_is_shown() {
    let case = deployed().edit("Resources:", "Transform: AWS::Serverless-2016-10-31\nResources:");
    let details = ["Environment.Variables.LEVEL", "Environment.Variables.FROM_GLOBALS"]
        .map(|path| detail(path, &["a", "b"]));
    assert_snapshot!(case.plan(listed(&[with(change("Modify/False", "Function", "X::Y"), &details)])), @r"
    Update
    Update Function
      Environment.Variables.FROM_GLOBALS: (Hidden) -> (Hidden)
      Environment.Variables.LEVEL: a -> b
    ");
}

#[test]
fn outputs_that_hold_a_secret_are_left_out_rather_than_masked() {
    let outputs = "Outputs:
  Cut: {Value: !Select [0, !Split [' ', !Ref Password]]}
  Relayed: {Value: !GetAtt Child.Outputs.Word}
  Name: {Value: !Ref Stored}
Resources:";
    let case = (deployed().edit("Resources:", outputs))
        .output("Cut", "correct", None)
        .output("Relayed", "correct horse", None)
        .output("Name", "/stored", None);
    let secret = case.draw(listed(&[])).secret_outputs;
    let (stored, warnings) = secret.sift(&case.stack, Some(&case.masker()));
    assert_eq!(
        (stored.into_keys().collect::<Vec<_>>(), warnings.len()),
        (vec!["Name".to_owned()], 2)
    );
    assert!(secret.sift(&case.stack, None).0.is_empty());

    let mut kept = case.output("Relayed", "never read", None);
    kept.spec.keep_parameters.insert("Password".to_owned());
    let (stored, _) = kept.draw(listed(&[])).secret_outputs.sift(&kept.stack, Some(&kept.masker()));
    assert_eq!(stored.into_keys().collect::<Vec<_>>(), ["Name"]);
}
