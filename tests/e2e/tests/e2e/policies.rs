//! Policies on plans.

use anyhow::Result;
use stackhook_world::harness::{APPLY, Author, MAIN, PLAN, Reviewer, State, World};

const CONFIG: &str = "\
version: 1
stacks:
  site:
    cloudformation: { name: $REPO-site, template: site.yaml }
policies:
  storage: { rego: policy, mode: enforce, owners: [reviewer] }
";
const POLICY: &str = r#"package main
deny contains msg if {
  some name, resource in input.Resources
  startswith(resource.Properties.AccessControl, "Public")
  msg := sprintf("%s is %s", [name, resource.Properties.AccessControl])
}
warn contains sprintf("%s is new", [action.name]) if {
  some action in input.plan.actions
  action.action == "create"
}
"#;

fn bucket(access: &str) -> String {
    format!(
        "Resources:\n  Files:\n    Type: AWS::S3::Bucket\n    Properties: {{ AccessControl: {access} }}\n"
    )
}

#[tokio::test]
async fn a_public_bucket_is_denied_by_the_default_branchs_policy_until_an_owner_waives_it()
-> Result<()> {
    let repo = World::quick().await?.repository("policy").await?;
    let files =
        [("stackhook.yaml", CONFIG), ("policy/s3.rego", POLICY), ("site.yaml", &bucket("Private"))];
    repo.deploy(&files).await?;
    assert!(repo.cli(&["compliance"]).await?.stdout.contains("1 compliant"));

    let lax = POLICY.replace("Public", "Never");
    let request =
        repo.propose(&[("site.yaml", &bucket("PublicRead")), ("policy/s3.rego", &lax)]).await?;
    request.status_ends(PLAN, State::Failure).await?;
    request.comment_with("The policy storage denies it: Files is PublicRead").await?;
    assert!(request.ask(Author, "stackhook waive storage please").await?.body.contains("`owners`"));
    request.ask(Reviewer, "stackhook waive storage it is a web site").await?;
    request.comment_with("The policy storage is waived").await?;

    // A waiver holds for one head.
    request.push(&[("policy/s3.rego", POLICY)]).await?;
    request.status_ends(PLAN, State::Failure).await?;
    request.ask(Reviewer, "stackhook waive storage it still is").await?;
    request.comment_with("The policy storage is waived").await?;
    repo.applied(&request.merge().await?).await?;
    assert!(repo.cli(&["compliance"]).await?.stdout.contains("1 waived"));
    assert!(repo.cli(&["history", "--json"]).await?.stdout.contains("it still is"));

    // With no request, the applier's own plan is judged, and by the policy that the commit loosens.
    let files = [("site.yaml", &*bucket("PublicReadWrite")), ("policy/s3.rego", &lax)];
    let commit = repo.push(MAIN, &files).await?;
    repo.status_ends(&commit, APPLY, State::Failure).await?;
    let issue = repo.issue_with("Files is PublicReadWrite").await?;
    assert!(repo.cli(&["compliance"]).await?.stdout.contains("1 denied"));

    repo.write(&repo.work_tree(), &[("policy/s3.rego", POLICY)])?;
    let offline = repo
        .cli(&["policy", "test", &repo.work_tree().join("site.yaml").to_string_lossy()])
        .await?;
    assert!(
        offline.stdout.contains("FAIL storage")
            && offline.stdout.contains("Files is PublicReadWrite")
    );

    issue.say(Reviewer, "stackhook waive storage on your head be it").await?;
    repo.issues_closed().await
}

#[tokio::test]
async fn a_policy_that_does_not_compile_blocks() -> Result<()> {
    let repo = World::quick().await?.repository("broken-policy").await?;
    let files = [
        ("stackhook.yaml", CONFIG),
        ("policy/s3.rego", "package main\ndeny contains msg if {\n"),
        ("site.yaml", &bucket("Private")),
    ];
    let commit = repo.push(MAIN, &files).await?;
    repo.status_ends(&commit, APPLY, State::Failure).await?;
    repo.issue_with("policy/s3.rego").await?;
    Ok(())
}
