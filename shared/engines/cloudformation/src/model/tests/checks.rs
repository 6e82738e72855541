use super::*;

const SECRET: &str = "parameters:\n  P: x${{ secrets.ssm./stackhook/secrets/db }}";

fn given(declaration: &str, value: &str) -> Repo {
    Repo::of(&declaring(&format!("P: {{{declaration}}}")), &format!("parameters:\n  P: {value}"))
}

#[test]
fn missing_and_undeclared_parameters_are_placed() {
    let template = declaring("Size: {Type: String}");
    Repo::of(&template, "")
        .refused("stackhook.yaml:5:17: the parameter `Size` (app.yaml:2) has no");
    Repo::of(&template, "parameters: {Size: 1, Sise: 2}")
        .refused("6:29: `app.yaml` declares no parameter `Sise`. Did you mean `Size`?");
    Repo::of(QUEUE, "keep_parameters: [Size]").refused("declares no parameter `Size`");
    assert_eq!(Repo::of(&template, "keep_parameters: [Size]").parameters(), "");
}

#[test]
fn a_value_that_breaks_a_constraint_is_refused() {
    let long = "x".repeat(4097);
    for (declaration, value, cause) in [
        ("Type: String, AllowedValues: [a, b]", "c", "AllowedValues (`a`, `b`), but is `c`"),
        ("Type: String, AllowedValues: ['yes']", "true", "AllowedValues"),
        ("Type: CommaDelimitedList, AllowedValues: [a, b]", "[a, c]", "in each item"),
        ("Type: String, AllowedPattern: '[a-z]+|x1'", "ab1", "match its AllowedPattern"),
        (r"Type: String, AllowedPattern: '\w+'", "é", "match its AllowedPattern"),
        ("Type: String, MinLength: 2", "é", "a length of at least 2"),
        ("Type: String, MaxLength: '2'", "abc", "a length of at most 2"),
        ("Type: String, AllowedValues: [é]", "e\u{301}", "accents are encoded another way"),
        ("Type: Number", "ten", "must be a number"),
        ("Type: Number", "inf", "must be a number"),
        ("Type: Number, MinValue: 1", "0.5", "at least 1"),
        ("Type: List<Number>, MaxValue: 5", "[1, 6]", "at most 5 in each item"),
        ("Type: 'AWS::SSM::Parameter::Value<String>'", "''", "name of an SSM parameter"),
        ("Type: String", &long, "at most 4096 bytes"),
    ] {
        given(declaration, value).refused(cause);
    }
}

#[test]
fn what_cloudformation_takes_is_not_refused() {
    for (declaration, value, sent) in [
        ("Type: String, AllowedValues: [True, False]", "true", "true"),
        ("Type: String, AllowedValues: [yes, no]", "no", "no"),
        ("Type: String, AllowedValues: [yes, no]", "true", "true"),
        ("Type: Number, AllowedValues: [1.0]", "1", "1"),
        ("Type: CommaDelimitedList, AllowedValues: [a, b]", "'a, b'", "a, b"),
        ("Type: List<Number>", "[]", ""),
        ("Type: String, AllowedPattern: '(?!x).*'", "y", "y"),
        (r"Type: String, AllowedPattern: '[\w-.]+\<'", "a-b.c<", "a-b.c<"),
        (r"Type: String, AllowedPattern: '\d{12}'", "012345678901", "012345678901"),
        ("Type: 'AWS::SSM::Parameter::Value<String>', AllowedValues: [a]", "/p", "/p"),
        ("Type: Number", "'{{resolve:ssm:/size}}'", "{{resolve:ssm:/size}}"),
        ("Type: Number", "${{ ssm./size }}", "${{ ssm./size }}"),
    ] {
        assert_eq!(given(declaration, value).parameters(), format!("P={sent}"));
    }
}

#[test]
fn a_default_is_checked_only_when_it_is_used() {
    let template = declaring("P: {Type: Number, Default: none}");
    Repo::of(&template, "").refused("app.yaml:2:3: the default of the parameter `P` must be a");
    assert_eq!(Repo::of(&template, "parameters: {P: 1}").parameters(), "P=1");
}

#[test]
fn a_refusal_does_not_repeat_a_no_echo_value() {
    let problems = given("Type: String, NoEcho: true, MinLength: 9", "hunter2").resolve().err();
    assert_eq!(problems.unwrap()[0].message, "the parameter `P` must have a length of at least 9");
}

#[test]
fn a_secret_needs_no_echo_all_the_way_down() {
    let (open, hidden) = (declaring("P: {Type: String}"), "P: {Type: String, NoEcho: 'True'}");
    Repo::of(&open, SECRET).refused("`P` is given a secret but is not NoEcho");
    assert_eq!(Repo::of(&declaring(hidden), SECRET).instance().references.len(), 1);

    let nested = nesting("child.yaml", "Parameters: {P: !Sub 'a${P}'}");
    let parent = Repo::of(&format!("Parameters:\n  {hidden}\n{nested}"), SECRET);
    parent.clone().with("child.yaml", open).refused("app.yaml:6:");
    assert!(parent.with("child.yaml", declaring(hidden)).warnings().is_empty());

    let shown = declaring(hidden) + "Outputs:\n  Leak: {Value: !Ref P}\n";
    assert!(Repo::of(&shown, SECRET).warnings()[0].contains("`Leak` is made of the secret `P`"));
}

#[test]
fn capabilities_follow_the_resources() {
    let role = |rest: &str| format!("Resources:\n  R: {{Type: AWS::IAM::Role, {rest}}}\n");
    let (iam, named) = ("capabilities: CAPABILITY_IAM", "capabilities: [CAPABILITY_NAMED_IAM]");
    Repo::of(&role(""), "").refused("the AWS::IAM::Role `R` (app.yaml:2) needs CAPABILITY_IAM");
    assert!(Repo::of(&role(""), named).warnings().is_empty());
    Repo::of(&role("Properties: {RoleName: x}"), iam).refused("needs CAPABILITY_NAMED_IAM");
    Repo::of(QUEUE, "capabilities: [CAPABILITY_IMA]").refused("Did you mean `CAPABILITY_IAM`?");

    let unused = role("Condition: Never") + "Conditions: {Never: !Equals [a, b]}";
    assert!(Repo::of(&unused, "").warnings()[0].contains("may need CAPABILITY_IAM"));

    let sam = "Transform: AWS::Serverless-2016-10-31\nResources:\n  F:\n    \
               Type: AWS::Serverless::Function\n    Properties: {InlineCode: x}\n";
    Repo::of(sam, "").refused("needs CAPABILITY_IAM");
    assert!(Repo::of(sam, iam).warnings().is_empty());
    let parent = nesting("sam.yaml", "");
    Repo::of(&parent, iam).with("sam.yaml", sam).refused("needs CAPABILITY_AUTO_EXPAND");
    Repo::of(&parent, "").with("sam.yaml", role("")).refused("(sam.yaml:2) needs CAPABILITY_IAM");
}

#[test]
fn a_nested_stack_is_checked_against_what_it_is_passed() {
    let child = declaring("Size: {Type: Number}");
    let passing = |passed| Repo::of(&nesting("c.yaml", passed), "").with("c.yaml", &child);
    passing("").refused("app.yaml:2:3: the parameter `Size` (c.yaml:2) has no value");
    passing("Parameters: {Size: big}").refused("must be a number");
    passing("Parameters: {Size: 1, Other: 2}").refused("`c.yaml` declares no parameter `Other`");
    assert!(passing("Parameters: {Size: !ImportValue size}").warnings().is_empty());
}

#[test]
fn a_broken_template_is_refused_at_its_line() {
    let property = |value: &str| {
        format!(
            "Resources:\n  Queue:\n    Type: AWS::SQS::Queue\n    Properties:\n      A: {value}"
        )
    };
    let many: String = (0..501).map(|n| format!("  R{n}: {{Type: A::B::C}}\n")).collect();
    for (template, cause) in [
        (String::new(), "has no `Resources`"),
        ("- a".to_owned(), "has no `Resources`"),
        (property("[a"), "not valid YAML"),
        (property("!Reff Queue"), "Did you mean `!Ref`?"),
        (property("!Ref Qeue"), "app.yaml:5:10: the template has no parameter or resource `Qeue`"),
        (property("{Fn::GetAtt: Topic.Arn}"), "no parameter or resource `Topic`"),
        (property("!Sub ['${A}${!B}${C.Arn}', {A: x}]"), "no parameter or resource `C`"),
        (property("!If [Prod, a, b]"), "no condition `Prod`"),
        (property("a\n    DependsOn: Gone"), "no parameter or resource `Gone`"),
        (format!("{QUEUE}Output: {{}}"), "Did you mean `Outputs`?"),
        (format!("{QUEUE}Outputs: {{A: {{}}}}"), "`A` in `Outputs` has no `Value`"),
        (format!("{QUEUE}  my-topic: {{Type: AWS::SNS::Topic}}"), "`my-topic` cannot be a name"),
        (declaring("P: {Type: String, Default: [a]}"), "`Default` of `P` is not plain text"),
        (format!("Resources:\n{many}"), "has 501 members, over the limit of 500"),
        (format!("{QUEUE}#{}", "x".repeat(1 << 20)), "over the limit of 1 MB"),
    ] {
        Repo::of(&template, "").refused(cause);
    }
}

#[test]
fn a_repeated_key_in_a_template_is_only_a_warning() {
    let template = format!("{QUEUE}  Queue: {{Type: AWS::SQS::Queue}}\n");
    assert!(Repo::of(&template, "").warnings()[0].contains("the key `Queue` is repeated"));
}
