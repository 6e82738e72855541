use serde_json::json;

use super::*;
use crate::model::{TemplateSource, package_remote};

#[test]
fn the_stored_spec_is_stable() {
    let keys = "parameters: {P: [a, '${{ commit.sha }}']}\nkeep_parameters: [P]\n\
                capabilities: [CAPABILITY_IAM]\ntags: {team: 1.10}\n\
                service_role: arn:aws:iam::111111111111:role/deploy\nstack_policy: policy.yaml\n\
                termination_protection: false\nnotification_topics: ['arn:aws:sns:r:1:t']\n\
                rollback_alarms: [errors]\nrollback_monitoring: 5m\ntimeout: 1h30m\n\
                import_existing: true";
    let repo = Repo::of(&declaring("P: {Type: String}"), keys)
        .with("policy.yaml", "Statement: [{Effect: Deny}]");
    let mut stored = json!({
        "version": 1,
        "template": {"file": {"path": "app.yaml"}},
        "documents": ["app.yaml"],
        "parameters": {"P": [{"text": "a,"}, {"reference": "commit_sha"}]},
        "keep_parameters": ["P"],
        "capabilities": ["CAPABILITY_IAM"],
        "tags": {"team": "1.10"},
        "service_role": "arn:aws:iam::111111111111:role/deploy",
        "stack_policy": r#"{"Statement":[{"Effect":"Deny"}]}"#,
        "termination_protection": false,
        "notification_topics": ["arn:aws:sns:r:1:t"],
        "rollback_alarms": ["errors"],
        "rollback_monitoring_minutes": 5,
        "timeout": {"secs": 5400, "nanos": 0},
        "import_existing": true,
    });
    assert_eq!(repo.instance().spec, stored);
    assert_eq!(Spec::decode(&stored).unwrap().encode(), stored);
    stored["version"] = 2.into();
    assert!(Spec::decode(&stored).unwrap_err().contains("Upgrade stackhook"));
}

#[test]
fn the_default_name_has_dashes_for_what_aws_forbids() {
    let repo = Repo::config(
        "  tenant:\n    for_each: tenants/*.yaml\n    cloudformation: {template: app.yaml}",
    );
    let repo = repo.with("app.yaml", QUEUE).with("tenants/acme_co.yaml", "");
    assert_eq!(repo.instance().identity.name(), "tenant-acme-co");
}

#[test]
fn a_review_environment_ends_the_name_if_there_is_room() {
    let review = |name: &str| {
        let repo = Repo::config(&format!(
            "  app:\n    targets: [box]\n    review_env: {{target: box}}\n    cloudformation: {{name: {name}, \
             template: app.yaml}}\ntargets: {{box: {{review_envs: true}}}}"
        ));
        let repo = repo.with("app.yaml", QUEUE);
        repo.resolve_by(|resolver| resolver.resolve_review(&repo.tree, 12))
    };
    let longest = "a".repeat(124);
    assert_eq!(review(&longest).unwrap().instances()[0].identity.name(), format!("{longest}-r12"));
    let refusal = review(&format!("{longest}a")).map(drop).unwrap_err();
    assert!(refusal[0].message.contains("has no room for `-r12`"), "{refusal:?}");
}

#[test]
fn a_bad_setting_is_refused_with_its_cause() {
    let secret = "${{ secrets.secretsmanager.db }}";
    let tags: String = (0..51).map(|n| format!("\n  t{n}: x")).collect();
    for (keys, cause) in [
        ("name: my_stack", "the stack name `my_stack` has `_`"),
        ("name: 9lives", "does not start with a letter"),
        (&format!("name: {}", "a".repeat(129)), "has 129 characters"),
        ("name: stackhook-scratch-1", "are reserved"),
        ("name: a-${{ commit.sha }}", "must be known before anything is deployed"),
        (&format!("name: a{secret}"), "a secret cannot be part of a stack's name"),
        (&format!("tags:\n  a: {secret}"), "a secret cannot be part of a tag"),
        (&format!("service_role: {secret}"), "a secret cannot be part of a role's ARN"),
        (&format!("rollback_alarms: {secret}"), "a secret cannot be part of an alarm's name"),
        (&format!("template_vars:\n  a: {secret}"), "must be known before"),
        (&format!("tags:{tags}"), "has 51 tags, over the limit of 50"),
        ("tags: {'aws:x': a}", "which is reserved"),
        ("tags: {a: ''}", "needs a value of 1 to 256 characters"),
        ("paramters: {}", "Did you mean `parameters`?"),
        ("parameters: {A: {b: c}}", "expected a value or a list of values"),
        ("service_role: deploy", "expected a role's ARN, found `deploy`"),
        ("notification_topics: ['arn:aws:sqs:r:1:q']", "expected an SNS topic's ARN"),
        ("rollback_alarms: [a, b, c, d, e, f]", "at most 5"),
        ("rollback_monitoring: 5m", "needs `rollback_alarms`"),
        ("rollback_alarms: a\nrollback_monitoring: 4h", "not a time of 0 to 180 whole minutes"),
        ("timeout: 30", "Write it like `30m`"),
        ("import_existing: maybe", "expected `true` or `false`"),
        ("stack_policy: {Effect: Deny}", "needs a `Statement`"),
        ("template_vars: {a: 1}", "no template's name ends in `.j2`"),
        ("template_sha256: abc", "only for a remote template"),
    ] {
        Repo::of(QUEUE, keys).refused(cause);
    }
    Repo::entry("name: a").refused("needs a `template`");
}

#[test]
fn a_remote_address_is_checked_offline() {
    let pin = "AB".repeat(32);
    let spec = Repo::entry(&format!("template: s3://b/t.yaml\ntemplate_sha256: {pin}")).spec();
    let (url, sha256) = ("s3://b/t.yaml".into(), Some(pin.to_lowercase()));
    assert_eq!(spec.template, TemplateSource::Remote { url, sha256 });
    for (keys, cause) in [
        ("template: http://example.com/t.yaml", "is not a template's address"),
        ("template: s3://bucket", "is not a template's address"),
        ("template: https://me:pw@example.com/t.yaml", "cannot hold a user or a password"),
        ("template: s3://b/t\ntemplate_sha256: abc", "64 hexadecimal digits"),
    ] {
        Repo::entry(keys).refused(cause);
    }
}

#[test]
fn a_remote_template_gets_the_offline_checks_once_fetched() {
    let fetch = |keys: &str, fetched: &str| {
        let spec = Repo::entry(&format!("template: https://example.com/t.j2?key=k\n{keys}")).spec();
        package_remote(&spec, fetched.as_bytes(), &destination("apply/", &BTreeSet::new()))
    };
    let rendered = fetch("template_vars: {id: Queue}", &QUEUE.replace("Queue:", "{{ id }}:"));
    assert_eq!(rendered.unwrap().body, QUEUE.trim_end());

    let pin = format!("template_sha256: {}", "0".repeat(64));
    let secret = "parameters:\n  P: ${{ secrets.secretsmanager.db }}";
    for (keys, fetched, cause) in [
        (&*pin, QUEUE, "`https://example.com/t.j2` has the SHA-256 "),
        (secret, &declaring("P: {Type: String}"), "given a secret but is not NoEcho"),
        ("", &declaring("P: {Type: String}"), "has no value or default"),
        ("", &nesting("child.yaml", ""), "a remote template names the local path `child.yaml`"),
        ("", "<html>Sign in</html>", "not a CloudFormation template"),
    ] {
        let error = fetch(keys, fetched).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}
