use super::*;
use crate::model::{Scope, Template};

const EXPORTER: &str = "
Parameters: {Env: {Type: String, Default: prod}}
Resources: {Queue: {Type: AWS::SQS::Queue}}
Outputs:
  Url: {Value: !Ref Queue, Export: {Name: !Sub '${AWS::StackName}-${Env}-${AWS::Region}'}}
";

/// A stack `net` that exports `net-prod-eu-west-1`, beside `app`.
fn beside(template: &str, keys: &str) -> Repo {
    Repo::config(&format!(
        "  net:\n    cloudformation: {{template: net.yaml}}\n  \
         app:\n    cloudformation: {{template: app.yaml, {keys}}}"
    ))
    .with("net.yaml", EXPORTER)
    .with("app.yaml", template)
}

fn importing(value: &str) -> String {
    format!(
        "Parameters:
  Net: {{Type: String, Default: net}}
  Parts: {{Type: CommaDelimitedList, Default: 'net, prod, eu-west-1'}}
  Stored: {{Type: 'AWS::SSM::Parameter::Value<String>', Default: net}}
Mappings: {{Names: {{eu-west-1: {{Queue: net-prod-eu-west-1}}}}}}
Conditions:
  Near: !And [!Equals [!Ref AWS::Region, eu-west-1], !Not [!Condition Far]]
  Far: !Equals [!Ref AWS::Partition, aws-cn]
  Old: !Equals [true, Yes]
  Loop: !Not [!Condition Loop]
Resources:
  Topic:
    Type: AWS::SNS::Topic
    Properties:
      DisplayName: {value}
"
    )
}

#[track_caller]
fn is_linked(repo: &Repo) -> bool {
    repo.resolve().unwrap().instances().iter().any(|instance| !instance.imports_from.is_empty())
}

#[test]
fn an_import_is_found_however_its_name_is_built() {
    for (value, linked) in [
        ("!ImportValue net-prod-eu-west-1", true),
        ("{Fn::ImportValue: !Sub '${Net}-prod-${AWS::Region}'}", true),
        ("{Fn::ImportValue: !Sub ['${N}-prod-eu-west-1', {N: !Ref Net}]}", true),
        ("{Fn::ImportValue: !Join ['-', !Ref Parts]}", true),
        ("{Fn::ImportValue: !Select [1, !Split [',', 'x,net-prod-eu-west-1']]}", true),
        ("{Fn::ImportValue: !FindInMap [Names, !Ref AWS::Region, Queue]}", true),
        ("!If [Near, !ImportValue net-prod-eu-west-1, x]", true),
        ("!If [Loop, !ImportValue net-prod-eu-west-1, x]", true),
        ("!If [Old, !ImportValue net-prod-eu-west-1, x]", true),
        ("!If [Far, !ImportValue net-prod-eu-west-1, x]", false),
        ("{Fn::ImportValue: !Sub '${Stored}-prod-eu-west-1'}", false),
        ("!ImportValue net-test-eu-west-1", false),
    ] {
        assert_eq!(is_linked(&beside(&importing(value), "")), linked, "{value}");
    }
    let by_parameter = importing("{Fn::ImportValue: !Sub '${Net}-prod-eu-west-1'}");
    assert!(!is_linked(&beside(&by_parameter, "parameters: {Net: other}")));
    assert!(!is_linked(&beside(&by_parameter, "keep_parameters: [Net]")));
}

#[test]
fn nested_templates_and_snippets_import_and_export_too() {
    let child = importing("{Fn::ImportValue: !Ref Net}");
    let parent = nesting("c.yaml", "Parameters: {Net: !Sub 'net-prod-${AWS::Region}'}");
    assert!(is_linked(&beside(&parent, "").with("c.yaml", child)));

    let include = "!Transform {Name: AWS::Include, Parameters: {Location: part.yaml}}";
    let snippet = "Fn::ImportValue: !Sub '${Net}-prod-eu-west-1'";
    assert!(is_linked(&beside(&importing(include), "").with("part.yaml", snippet)));

    let exporter = beside(&importing("!ImportValue inner-test"), "")
        .with("net.yaml", nesting("inner.yaml", "Parameters: {Env: test}"))
        .with(
            "inner.yaml",
            EXPORTER.replace("${AWS::StackName}-${Env}-${AWS::Region}", "inner-${Env}"),
        );
    assert!(is_linked(&exporter));
}

#[test]
fn outputs_are_known_unless_something_generates_them() {
    let using = |net: &str| {
        beside(QUEUE, "tags: {a: '${{ stacks.net.outputs.UrlB }}'}").with("net.yaml", net)
    };
    let looped = |list: &str| {
        format!(
            "Transform: AWS::LanguageExtensions\n{QUEUE}Outputs:\n  Fn::ForEach::Each:\n  \
             - Id\n  - {list}\n  - 'Url&{{Id}}': {{Value: !Ref Id}}"
        )
    };
    using(EXPORTER).refused("`Url`");
    using(&looped("[A]")).refused("`UrlA`");
    for net in [looped("[A, B.]"), looped("!Ref List"), format!("Transform: Count\n{QUEUE}")] {
        assert!(using(&net).warnings().is_empty(), "{net}");
    }
}

#[test]
fn users_are_followed_through_resources_and_conditions() {
    let text = "
Parameters: {Size: {Type: String}, Other: {Type: String}}
Conditions: {Big: !Equals [!Ref Size, big]}
Resources:
  Queue: {Type: A::B::C, Condition: Big, DeletionPolicy: Retain}
  Alarm: {Type: A::B::C, Properties: {On: !GetAtt Queue.Arn}}
  Apart: {Type: A::B::C, Properties: {Name: !Sub ['${Size}${Other}', {Size: own}]}}
Outputs:
  Name: {Value: !Sub '${Alarm.Name}'}
  Fixed: {Value: Size}";
    let template = Template::read("t", text.as_bytes()).unwrap();
    let users = template.users_of(&["Size".to_owned()].into());
    assert_eq!(Vec::from_iter(users.resources), ["Alarm", "Queue"]);
    assert_eq!(Vec::from_iter(users.outputs), ["Name"]);
    assert_eq!(template.resources["Queue"].deletion_policy.as_deref(), Some("Retain"));
}

#[test]
fn work_that_doubles_at_each_level_is_given_up() {
    let doubled =
        (0..30).fold("x".to_owned(), |inner, _| format!("!Sub ['${{A}}${{A}}', {{A: {inner}}}]"));
    let items = format!("[{}]", ["a"; 100].join(", "));
    let loops = (0..10).fold("{R: {Type: A::B::C}}".to_owned(), |inner, level| {
        format!("{{'Fn::ForEach::L{level}': [I{level}, {items}, {inner}]}}")
    });
    let text = format!("Resources: {loops}\nOutputs: {{A: {{Value: {doubled}}}}}");
    let template = Template::read("t", text.as_bytes()).unwrap();
    let scope = Scope { stack: None, account: None, region: "", parameters: &BTreeMap::new() };
    assert_eq!(template.evaluate(&template.outputs["A"].value, &scope), None);
}
