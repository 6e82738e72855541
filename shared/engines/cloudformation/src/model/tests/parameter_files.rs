use super::*;

fn reading(name: &str, content: &str, keys: &str) -> Repo {
    let template = declaring(
        "A: {Type: String, Default: ''}\nB: {Type: String, Default: ''}\n\
         Tags: {Type: String, Default: ''}",
    );
    let keys = if keys.contains("parameter_files") {
        keys.to_owned()
    } else {
        format!("parameter_files: [{name}]\n{keys}")
    };
    Repo::of(&template, &keys).with(name, content)
}

#[test]
fn every_format_is_told_by_its_content_however_it_was_saved() {
    for content in [
        r#"[{"ParameterKey":"A","ParameterValue":"010"},
            {"ParameterKey":"B","ParameterValue":"x y,z=1","UsePreviousValue":false}]"#,
        "- {ParameterKey: A, ParameterValue: 010}\n- {ParameterKey: B, ParameterValue: 'x y,z=1'}",
        r#"["A=010", "B=x y,z=1"]"#,
        "# sizes\nA=010\n\nB=x y,z=1\n",
        "export A=010\nB = \"x y,z=1\"\n",
        r#"{"Parameters":{"A":"010","B":"x y,z=1"},"Tags":{},"StackPolicy":{"Statement":[]}}"#,
        "A: 010\nB: [x y, z=1]",
        "parameters: {A: 010, B: 'x y,z=1'}\ntags:",
        "template-file-path: ./app.yaml\nparameters: {A: 010, B: 'x y,z=1'}",
        "version = 0.1\n[default.deploy.parameters]\nparameter_overrides = 'A=010 B=\"x y,z=1\"'",
        "[default.global.parameters]\nparameter_overrides = 'A=010 B=x\\ y,z=1'",
        "[default.deploy.parameters]\nparameter_overrides = [\n  \
         'A=1 ParameterKey=A,ParameterValue=\"010\"',\n  {B = ['x y', 'z=1']}]",
        "default:\n  deploy:\n    parameters:\n      parameter_overrides: {A: 010, B: 'x y,z=1'}",
    ] {
        for saved in [content.to_owned(), format!("\u{feff}{}", content.replace('\n', "\r\n"))] {
            assert_eq!(reading("values", &saved, "").parameters(), "A=010;B=x y,z=1", "{saved}");
        }
    }
}

#[test]
fn look_alikes_are_read_as_what_they_are() {
    for (content, read) in [
        ("A=x: y", "A=x: y"),
        ("A: x=y", "A=x=y"),
        ("A:\nTags: [a, b]", "A=;Tags=a,b"),
        ("# nothing yet\n", ""),
        ("[]", ""),
        ("Parameters:\n", ""),
        ("A=${{ commit.sha }}", "A=${{ commit.sha }}"),
        (
            "[default.deploy.parameters]\nparameter_overrides = 'A=${{ target.region }}'",
            "A=eu-west-1",
        ),
    ] {
        assert_eq!(reading("values", content, "").parameters(), read, "{content}");
    }
}

#[test]
fn an_unknown_or_ambiguous_file_says_so() {
    for (content, cause) in [
        ("A,B\n1,2", "values:1:1: `values` is in no known format"),
        ("A: 1\nB: {c: d}", "values:2:1: `values` is in no known format"),
        (r#"[{"Key":"A","Value":"1"}]"#, "this item has no `ParameterKey`"),
        (r#"["A"]"#, "this item is not `Name=value`"),
        (QUEUE, "it is a template"),
        ("Parameters: {A: 1}\nB: 2", "values:2:1: the format of `values` is ambiguous"),
        ("Parameters: {A: 1}\nparameters: {B: 2}", "ambiguous: it has both"),
        ("A=1 B=2", "ambiguous: a second parameter follows `A`"),
        ("A=1 # one", "ambiguous: a comment follows `A`"),
        ("A=1\nB: 2", "values:2:1: expected `Name=value`"),
        ("A=1\nA=2", "`A` is given twice"),
        (r#"["A=1", "A=2"]"#, "`A` is given twice"),
        (r#"[{"ParameterKey":"A"}]"#, "this item has no `ParameterValue`"),
        (r#"[{"ParameterKey":"A","ParameterVal":"1"}]"#, "Did you mean `ParameterValue`?"),
        ("A: !stack_output vpc.yaml::Id", "`!stack_output`"),
        ("\nC: 1", "values:2:1: `app.yaml` declares no parameter `C`"),
        ("[default.deploy.parameters]\nx = ", "values:2:5: not valid TOML"),
        ("[default.deploy.parameters]\nparameter_overrides = 'A=\"1'", "never closed"),
        ("[default.deploy.parameters]\nx =\u{a0}1", "values:2:4: this is a no-break space"),
        ("[default.deploy.parameters]\nparameter_overrides = 'A=“1”'", "a curly quote follows"),
        ("A=“1”", "starts with a curly quote"),
        ("A=1\n\u{200b}B=2", "values:2:1: this text starts with an invisible character"),
        ("[default.deploy.parameters]\n```", "this is a Markdown code fence"),
        ("[prod.deploy.parameters]", "has no environment `default`"),
        ("$include: values", "Check that no file includes itself"),
    ] {
        reading("values", content, "").refused(cause);
    }
}

#[test]
fn later_files_win_and_the_entry_wins_over_all() {
    let first = "Parameters: {A: 1, B: 1, Tags: 1}\nTags: {x: 1, y: 1}\n\
                 StackPolicy: {Statement: [{Effect: Allow}]}";
    let keys = "parameter_files: [first, second]\nparameters: {A: 3}\ntags: {y: 3}";
    let repo = reading("first", first, keys).with("second", "A=2\nB=2");
    assert_eq!(repo.parameters(), "A=3;B=2;Tags=1");
    let spec = repo.instance().spec;
    assert_eq!(spec["tags"], serde_json::json!({"x": "1", "y": "3"}));
    assert_eq!(spec["stack_policy"], r#"{"Statement":[{"Effect":"Allow"}]}"#);
}

#[test]
fn only_keep_parameters_carries_a_value_over() {
    let previous = r#"[{"ParameterKey":"A","UsePreviousValue":true}]"#;
    reading("values", previous, "").refused("is not in `keep_parameters`");
    assert_eq!(reading("values", previous, "parameters: {A: 1}").parameters(), "A=1");
    let kept = reading("values", previous, "keep_parameters: [A]").spec();
    assert_eq!((kept.parameters.len(), kept.keep_parameters), (0, ["A".to_owned()].into()));
}

#[test]
fn a_samconfig_has_environments_and_pulls_in_files() {
    let samconfig = "[prod.global.parameters]\nparameter_overrides = 'Tags=unused'\n\
                     [prod.deploy.parameters]\nparameter_overrides = 'file://env/prod.toml'\n\
                     tags = 'team=\"a b\"'";
    let keys = "parameter_files: [{path: sam/samconfig.toml, environment: prod}]";
    let repo = reading("sam/samconfig.toml", samconfig, keys)
        .with("sam/env/prod.toml", "'$include' = 'base.yaml'\nB = 1.10")
        .with("sam/env/base.yaml", "A: base\nB: base");
    assert_eq!(repo.parameters(), "A=base;B=1.10");
    assert_eq!(repo.spec().tags["team"].as_literal(), Some("a b"));
    let changed = repo.clone().with("sam/env/base.yaml", "A: other");
    assert_ne!(repo.instance().source, changed.instance().source);
    repo.with("sam/samconfig.toml", "A = 1").refused("is not a samconfig");
}
