use std::io::{Cursor, Read};

use serde_json::{Value, json};

use super::*;
use crate::model::{Content, MAX_INLINE_BYTES, zip};

const SAM: &str = "Transform: AWS::Serverless-2016-10-31\n";

fn resource(kind: &str, properties: &str) -> String {
    format!("{SAM}Resources:\n  R:\n    Type: AWS::{kind}\n    Properties: {{{properties}}}\n")
}

fn function(properties: &str) -> Repo {
    Repo::of(&resource("Serverless::Function", &format!("Role: r, {properties}")), "")
}

/// The properties of `R`, with `KEY` for the key of the only artifact.
#[track_caller]
fn rewritten(package: &Package) -> Value {
    let [artifact] = &package.artifacts[..] else { panic!("{:?}", package.artifacts) };
    let properties = package.template.resources["R"].properties.to_string();
    serde_json::from_str(&properties.replace(&artifact.key, "KEY")).unwrap()
}

fn zipped(repo: &Repo) -> Vec<u8> {
    let Content::Zip(members) = &repo.package().artifacts[0].content else { panic!("no zip") };
    let contents: Vec<_> = members.iter().map(|(_, file)| repo.blobs[&file.hash].clone()).collect();
    zip(members, &contents).unwrap()
}

#[test]
fn a_template_with_nothing_local_is_sent_as_written() {
    let template = resource("Serverless::Function", "Role: r, CodeUri: 's3://b/k'") + "# é *\r\n";
    let package = Repo::of(&format!("\u{feff}{template}"), "").package();
    assert_eq!((package.body, package.artifacts, package.url), (template, vec![], None));
}

#[test]
fn a_template_over_the_inline_limit_goes_through_s3() {
    let sized = |bytes: usize| format!("{QUEUE}{}", "#".repeat(bytes - QUEUE.len()));
    assert_eq!(Repo::of(&sized(MAX_INLINE_BYTES), "").package().url, None);
    let package = Repo::of(&sized(MAX_INLINE_BYTES + 1), "").package();
    let url = format!("https://s3.eu-west-1.amazonaws.com/store/{}", package.artifacts[0].key);
    assert_eq!(package.url, Some(url));
    assert_eq!(package.artifacts[0].content, Content::Text(package.body));
}

#[test]
fn each_local_path_becomes_what_its_property_takes() {
    let uri = json!("s3://store/KEY");
    let url = json!("https://s3.eu-west-1.amazonaws.com/store/KEY");
    let fields = json!({"Bucket": "store", "Key": "KEY"});
    let s3_fields = json!({"S3Bucket": "store", "S3Key": "KEY"});
    for (kind, property, path, wanted) in [
        ("Lambda::Function", "Code", "src/", &s3_fields),
        ("Lambda::LayerVersion", "Content", "./src", &s3_fields),
        ("Serverless::LayerVersion", "ContentUri", "src", &uri),
        ("Serverless::HttpApi", "DefinitionUri", "src/a.yaml", &uri),
        ("Serverless::StateMachine", "DefinitionUri", "src/a.yaml", &fields),
        ("Serverless::Application", "Location", "src/a.yaml", &url),
        ("Serverless::GraphQLApi", "Resolvers/Query/get/CodeUri", "src/a.yaml", &uri),
        ("ApiGateway::RestApi", "BodyS3Location", "src/a.yaml", &fields),
        ("AppSync::Resolver", "CodeS3Location", "src/a.yaml", &uri),
        ("CloudFormation::StackSet", "TemplateURL", "src/a.yaml", &url),
        ("CodeCommit::Repository", "Code/S3", "src", &fields),
        ("ElasticBeanstalk::ApplicationVersion", "SourceBundle", "src", &s3_fields),
        ("Glue::Job", "Command/ScriptLocation", "src/a.yaml", &uri),
    ] {
        let nested =
            property.rsplit('/').fold(path.to_owned(), |it, key| format!("{{{key}: {it}}}"));
        let template = resource(kind, nested.get(1..nested.len() - 1).unwrap());
        let repo = Repo::of(&template, "capabilities: CAPABILITY_IAM").with("src/a.yaml", QUEUE);
        let properties = rewritten(&repo.package());
        assert_eq!(properties.pointer(&format!("/{property}")), Some(wanted), "{kind}");
    }
}

#[test]
fn includes_globals_and_implied_code_are_packaged() {
    let include = "Body: {Fn::Transform: {Name: AWS::Include, Parameters: {Location: api.yaml}}}";
    let repo = Repo::of(&resource("ApiGateway::RestApi", include), "").with("api.yaml", "a: b");
    let location = &rewritten(&repo.package())["Body"]["Fn::Transform"]["Parameters"]["Location"];
    assert_eq!(location, "s3://store/KEY");

    let bare = resource("Serverless::Function", "Role: r");
    let global = format!("Globals: {{Function: {{CodeUri: src}}}}\n{bare}");
    let package = Repo::of(&global, "").with("src/a.py", "").package();
    let wanted = format!("  Function:\n    CodeUri: \"s3://store/{}\"", package.artifacts[0].key);
    assert!(package.has_code && package.body.contains(&wanted), "{}", package.body);

    let implied = Repo::entry("template: f/t.yaml").with("f/t.yaml", bare).with("f/a.py", "");
    assert_eq!(rewritten(&implied.package())["CodeUri"], "s3://store/KEY");
    assert_eq!(Vec::from_iter(implied.instance().files.into_keys()), ["f/a.py", "f/t.yaml"]);
}

#[test]
fn a_rewritten_template_keeps_the_type_of_every_scalar() {
    let properties =
        "Code: a.py, A: [012, '012', 1.10, no, 'no', 2024-01-01, !GetAZs '', ~], 007: é";
    let yaml = Repo::of(&resource("Lambda::Function", properties), "").with("a.py", "").package();
    let wanted = "      A:\n        - 012\n        - \"012\"\n        - 1.10\n        - no\n        \
                  - \"no\"\n        - 2024-01-01\n        - !GetAZs \"\"\n        - null\n      \
                  \"007\": \"é\"\n";
    assert!(yaml.body.ends_with(wanted), "{}", yaml.body);

    let text = r#"{"Resources": {"R": {"Type": "AWS::Lambda::Function",
                  "Properties": {"Code": "a.py", "A": [1.10, 1e3, "1", true]}}}}"#;
    let json = Repo::of(text, "").with("a.py", "").package();
    assert!(json.body.ends_with(r#""A": [1.10, 1e3, "1", true]}}}}"#), "{}", json.body);
}

#[test]
fn aliases_are_written_out_because_cloudformation_has_none() {
    for second in ["*queue", "{<<: *queue}"] {
        let template = format!("Resources:\n  A: &queue {{Type: AWS::SQS::Queue}}\n  B: {second}");
        let body = Repo::of(&template, "").package().body;
        assert_eq!(
            body,
            "Resources:\n  A:\n    Type: AWS::SQS::Queue\n  B:\n    Type: AWS::SQS::Queue\n"
        );
    }
}

#[test]
fn a_zip_has_fixed_times_run_bits_and_what_links_lead_to() {
    let repo = function("CodeUri: código fuente")
        .with_mode("código fuente/bin/run", Mode::Executable, "#!/bin/sh")
        .with_mode("código fuente/lib", Mode::Symlink, "../shared")
        .with("shared/é.py", "shared");
    let mut archive = ::zip::ZipArchive::new(Cursor::new(zipped(&repo))).unwrap();
    assert_eq!(archive.len(), 2);
    for (name, mode, content) in
        [("bin/run", 0o100755, "#!/bin/sh"), ("lib/é.py", 0o100644, "shared")]
    {
        let mut member = archive.by_name(name).unwrap();
        let mut text = String::new();
        member.read_to_string(&mut text).unwrap();
        assert_eq!((member.unix_mode(), &*text), (Some(mode), content));
        assert_eq!(member.last_modified().unwrap().year(), 1980);
    }
}

#[test]
fn code_is_named_by_its_content_and_counts_in_the_digest() {
    let repo = function("CodeUri: src").with("src/a.py", "a");
    let key = |repo: &Repo| repo.package().artifacts[0].key.clone();
    // A new recipe for names would deploy every function again.
    assert_eq!(key(&repo), "apply/a11332d278bb64d6a5b8ebb2ea2ad8b6.zip");

    let moved = function("CodeUri: other").with("other/a.py", "a");
    assert_eq!((key(&moved), zipped(&moved)), (key(&repo), zipped(&repo)));
    for changed in [
        repo.clone().with("src/a.py", "b"),
        repo.clone().with("src/b.py", ""),
        repo.clone().with_mode("src/a.py", Mode::Executable, "a"),
    ] {
        assert_ne!(key(&changed), key(&repo));
        assert_ne!(changed.instance().source, repo.instance().source);
    }
    let archive = function("CodeUri: app.jar").with("app.jar", "PK").package();
    assert!(matches!(archive.artifacts[0].content, Content::File(_)));
}

#[test]
fn nested_templates_are_packaged_in_turn_and_a_plan_reuses_what_is_deployed() {
    let repo = Repo::of(&nesting("a/mid.yaml", ""), "")
        .with("a/mid.yaml", nesting("b/leaf.yaml", ""))
        .with("a/b/leaf.yaml", resource("Lambda::Function", "Code: ../src").replace(SAM, ""))
        .with("a/src/a.py", "a");
    let applied = repo.package();
    assert_eq!(Vec::from_iter(applied.nested.keys()), ["Child", "Child/Child"]);
    assert_eq!(
        applied.nested["Child/Child"].resources["R"].properties["Code"]["S3Bucket"],
        "store"
    );
    assert_eq!(applied.artifacts.len(), 3);

    let deployed = applied.artifacts.iter().map(|artifact| artifact.key.clone()).collect();
    let planned = repo.package_to(&destination("plan/", &deployed));
    assert_eq!((planned.body, planned.artifacts), (applied.body, vec![]));
    let changed = repo.with("a/src/a.py", "b").package_to(&destination("plan/", &deployed));
    assert_eq!(changed.artifacts.iter().filter(|it| it.key.starts_with("plan/")).count(), 3);
}

#[test]
fn a_path_that_cannot_be_packaged_is_named_for_what_it_is() {
    let pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n";
    let code = || function("CodeUri: src");
    function("CodeUri: ../src").refused("app.yaml:5:36: the path `../src` leaves the repository");
    code().refused("If it needs a build first");
    code().with_mode("src/x", Mode::Symlink, "../../x").refused("symbolic link out of the");
    code().with_mode("src/lib", Mode::Submodule, "").refused("`src/lib` is a submodule");
    Repo::of(pointer, "").refused("is a Git LFS pointer");
    Repo::of(&nesting("b.yaml", ""), "")
        .with("b.yaml", nesting("app.yaml", ""))
        .refused("nest in a circle: `app.yaml` -> `b.yaml` -> `app.yaml`");

    let member = ("big.bin".to_owned(), File { mode: Mode::Plain, hash: Sha::new("0") });
    let error = zip(&[member], &[pointer.as_bytes().into()]).unwrap_err();
    assert!(error.starts_with("`big.bin`: a file to upload is a Git LFS pointer"), "{error}");
}

#[test]
fn stacks_that_multiply_at_each_level_are_refused() {
    let level = |n: usize| {
        let stack =
            format!("{{Type: AWS::CloudFormation::Stack, Properties: {{TemplateURL: t{n}}}}}");
        format!("Resources: {{A: {stack}, B: {stack}, C: {stack}}}")
    };
    let repo =
        (1..14).fold(Repo::of(&level(1), ""), |it, n| it.with(&format!("t{n}"), level(n + 1)));
    repo.with("t14", QUEUE).refused("nests more stacks than the limit of 2500");
}

#[test]
fn only_code_that_needs_a_build_is_refused() {
    let dependencies = r#"{"dependencies": {"axios": "1", "@aws-sdk/client-s3": "3"}}"#;
    let python = "Runtime: python3.13, Handler: app.handler";
    let node = "Runtime: nodejs22.x, Handler: app.handler";
    let with = |properties: &str, files: &[(&str, &str)]| {
        let repo = function(&format!("CodeUri: src, {properties}"));
        files.iter().fold(repo, |repo, (name, text)| repo.with(&format!("src/{name}"), text))
    };
    let requests = ("requirements.txt", "boto3\nRequests>=2 # http");
    for (properties, files, reason) in [
        (python, &[requests][..], "`requirements.txt` lists `requests`, not installed there"),
        (node, &[("app.js", ""), ("package.json", dependencies)], "`package.json` lists `axios`,"),
        (node, &[("app.ts", "")], "its handler is TypeScript"),
        ("Runtime: ruby3.3", &[("Gemfile", "gem 'httparty'")], "`Gemfile` lists `httparty`"),
        ("Runtime: java8.al2", &[("App.java", "")], "it has the source `App.java`"),
        ("Runtime: dotnet8", &[("a.csproj", "")], "it has the source `a.csproj`"),
        ("Runtime: provided.al2023", &[("main.go", "")], "it has the source `main.go`"),
        ("A: b}\n    Metadata: {BuildMethod: makefile", &[("a", "")], "it has the `BuildMethod`"),
    ] {
        with(properties, files).refused(&format!("`R` in `src` needs a build first: {reason}"));
    }
    function("PackageType: Image").refused("needs a build first: its image is not in ECR");

    for (properties, files) in [
        (python, &[("requirements.txt", "# none\nboto3==1.3\n")][..]),
        (python, &[requests, ("requests/__init__.py", "")]),
        (&format!("{python}, Layers: [arn]"), &[requests]),
        (&format!("{python}}}\n    Metadata: {{SkipBuild: true"), &[requests]),
        (node, &[("app.mjs", ""), ("package.json", r#"{"devDependencies": {"jest": "1"}}"#)]),
        (node, &[("app.js", ""), ("package.json", dependencies), ("node_modules/axios/i.js", "")]),
        (node, &[("app.js", ""), ("app.ts", "")]),
        (
            "Runtime: nodejs22.x, Handler: dist/a.h",
            &[("dist/a.js", ""), ("package.json", dependencies)],
        ),
        ("Runtime: provided.al2023", &[("main.go", ""), ("bootstrap", "")]),
        ("PackageType: Image, ImageUri: '1.dkr.ecr.eu-west-1.amazonaws.com/a:1'", &[]),
    ] {
        assert!(with(properties, files).warnings().is_empty(), "{properties}");
    }
}
