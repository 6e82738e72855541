//! A plan job runs a request's code.

use stackhook_world::harness::Reviewer;
use stackhook_world::tools::Tool;

use super::*;

#[tokio::test]
async fn a_plan_job_reads_only_its_own_state_and_writes_none() -> Result<()> {
    let world = World::quick().await?;
    let repo = world.repository("confined").await?;
    secret(&repo, "unnamed", "nobody-asked-for-this").await?;
    let other = entry("other", &[]);
    repo.deploy(&[("stackhook.yaml", &config(&[entry("own", &[]), other.clone()])), MODULE])
        .await?;

    let bucket = world.installed("BucketName").await?;
    let list = aws_sdk_s3::Client::new(world.sdk_config()).list_objects_v2().bucket(&bucket);
    let states = list.prefix(format!("state/{}/", repo.path().replace('/', "~"))).send().await?;
    let state_of = |name: &str| {
        let mut keys = states.contents().iter().filter_map(|object| object.key());
        keys.find(|key| key.contains(&format!("-{name}/"))).context("no state")
    };
    let probe = format!(
        "setup: [\"'{}' probe.py {bucket} {} {} /stackhook/secrets/$REPO/unnamed\"]",
        Tool::Emulator.program("python")?.display(),
        state_of("own")?,
        state_of("other")?,
    );
    let probing = config(&[entry("own", &[&probe]).replace("dir: app", "dir: probing"), other]);
    let request = (repo.propose(&[
        ("stackhook.yaml", &probing),
        ("probing/main.tf", MODULE.1),
        ("probing/probe.py", include_str!("probe.py")),
    ]))
    .await?;
    request.planned().await?;
    let log = linked_log(&world, &request.comment_with("[log](").await?.body).await?;
    assert_has(
        &log,
        &[
            "read own state: allowed",
            "describe stacks: allowed",
            "write own state: AccessDenied",
            "read other state: AccessDenied",
            "read other state as target: AccessDenied",
            "write artifacts: AccessDenied",
            "read secret: AccessDenied",
        ],
    );
    Ok(())
}

#[tokio::test]
async fn a_plan_job_gets_a_new_secret_once_approved_and_never_apply_env() -> Result<()> {
    let world = World::quick().await?;
    let repo = world.repository("withheld").await?;
    let known = secret(&repo, "known", "known-to-the-branch").await?;
    let strong = secret(&repo, "strong", "only-for-applies").await?;
    let app = |env: &str| {
        let show = r#"setup: ['echo "known=[$KNOWN] moved=[${MOVED:-}] strong=[${STRONG:-}]"']"#;
        let env = format!("env: {{ KNOWN: '{known}'{env} }}");
        config(&[entry("app", &[show, &env, &format!("apply_env: {{ STRONG: '{strong}' }}")])])
    };
    repo.deploy(&[("stackhook.yaml", &app("")), MODULE]).await?;

    // The branch names this secret, but gives it to no plan.
    let moved = app(&format!(", MOVED: '{strong}'"));
    let request = repo.propose(&[("stackhook.yaml", &moved)]).await?;
    request.planned().await?;
    let comment = request.comment_with("was made without `secrets.ssm.").await?.body;
    assert_has(&linked_log(&world, &comment).await?, &["known=[****] moved=[] strong=[]"]);

    request.approve(Reviewer).await?;
    let replanned = repo.wait_for("a plan with the secret", || async {
        let body = request.comment_with("<!-- stackhook").await?.body;
        Ok((body.contains("[log](") && !body.contains("was made without")).then_some(body))
    });
    let log = linked_log(&world, &replanned.await?).await?;
    assert_has(&log, &["known=[****] moved=[****] strong=[]"]);

    repo.applied(&request.merge().await?).await?;
    let log = linked_log(&world, &request.comment_with("### Applied").await?.body).await?;
    assert_has(&log, &["known=[****] moved=[****] strong=[****]"]);
    assert!(!world.logs().iter().any(|line| line.contains("only-for-applies")));
    Ok(())
}
