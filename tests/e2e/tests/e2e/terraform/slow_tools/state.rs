//! No state is lost, and no lock is left.

use stackhook_world::aws::{CallFilter, Effect, Fault};
use stackhook_world::harness::Author;

use super::*;

const MANAGED: &str = "state.json";

fn refusal(place: String) -> Fault {
    let denied = Effect::Fail { status: 403, code: "AccessDenied".into() };
    Fault::new(denied, CallFilter::service("s3").action("PutObject").containing(place))
}

fn creations(gate: &Gate) -> Result<usize> {
    Ok(fs::read_to_string(gate.folder().join("first"))?.lines().count())
}

#[tokio::test]
async fn what_terraform_made_before_it_was_killed_is_not_made_again() -> Result<()> {
    let (repo, gate) = (World::quick().await?.repository("saved").await?, Gate::new()?);
    let project = app(&two_steps(&gate), "").edit("stackhook.yaml", "opentofu", "terraform");
    let request = repo.propose(&project.files()).await?;
    request.planned().await?;
    let commit = request.merge().await?;
    let saved =
        || async { Ok(pull(&repo, "app").await.is_ok_and(|it| resources(&it).contains(&"first"))) };
    gate.reached(&repo).await?;
    repo.wait_until("the first resource to be saved", saved).await?;
    gate.kill(&repo, &commit).await?;

    apply_again(&request, &commit).await?;
    assert_eq!(resources(&pull(&repo, "app").await?), ["first", "second"]);
    assert_eq!(creations(&gate)?, 1);
    Ok(())
}

#[tokio::test]
async fn a_cancelled_apply_s_state_is_rescued_when_the_bucket_refuses_it() -> Result<()> {
    let (repo, gate) = (World::quick().await?.repository("rescue").await?, Gate::new()?);
    let proxy = repo.world().proxy()?;
    let fault = proxy.inject(refusal(format!("/terraform/{}/{MANAGED}", repo.name()))).await?;
    let request = repo.propose(&app(&two_steps(&gate), "").files()).await?;
    request.planned().await?;
    let commit = request.merge().await?;
    gate.reached(&repo).await?;
    request.ask(Author, "stackhook cancel").await?;
    repo.status_ends(&commit, APPLY, State::Failure).await?;
    request.comment_with("was rescued as").await?;
    let rescued = repo.cli(&["state", "pull", "app", "--rescued"]).await?.json()?;
    assert!(resources(&rescued).contains(&"first"), "{rescued}");

    proxy.remove(fault).await?;
    gate.open()?;
    apply_again(&request, &commit).await?;
    assert_eq!(creations(&gate)?, 1);
    assert_has(&repo.cli(&["state", "list", "app"]).await?.succeeded()?, &["current", "settled"]);
    assert_has(&repo.cli(&["state", "dismiss", "app"]).await?.succeeded()?, &["0 rescued states"]);
    Ok(())
}

#[tokio::test]
async fn a_state_is_moved_in_before_its_entry_is_merged() -> Result<()> {
    let (repo, gate) = (World::quick().await?.repository("adopt").await?, Gate::new()?);
    gate.open()?;
    fs::write(gate.folder().join("main.tf"), two_steps(&gate))?;
    let mut tofu = tokio::process::Command::new(Tool::OpenTofu.program("tofu")?);
    tofu.args(["apply", "-auto-approve"]).current_dir(gate.folder()).output().await?;

    repo.push("move", &app(&two_steps(&gate), "").files()).await?;
    let file = |name: &str| gate.folder().join(name).display().to_string();
    let refused = repo.cli(&["state", "push", "app", &file("main.tf")]).await?;
    assert_has(&refused.stderr, &["not a Terraform state"]);
    let pushed = repo.cli(&["state", "push", "app", &file("terraform.tfstate")]).await?;
    assert_has(&pushed.succeeded()?, &["2 resources"]);
    let request = repo.open("move", MAIN).await?;
    assert_eq!(request.planned().await?.description, "No changes");
    repo.applied(&request.merge().await?).await?;
    assert_eq!(creations(&gate)?, 1);
    Ok(())
}

#[tokio::test]
async fn the_user_s_backend_gets_a_rescued_state_and_loses_a_vanished_job_s_lock() -> Result<()> {
    let (world, gate) = (World::quick().await?, Gate::new()?);
    let repo = world.repository("backend").await?;
    let bucket = repo.name();
    make_bucket(&world, bucket).await?;
    let backend = "terraform {\n  backend \"s3\" {\n    key = \"app\"\n    use_lockfile = true\n    \
                   use_path_style = true\n  }\n}\n";
    let keys = "workspace: blue\nbackend_config: { bucket: $REPO }\n\
                env: { AWS_ACCESS_KEY_ID: test, AWS_SECRET_ACCESS_KEY: test }";
    let project = app(&two_steps(&gate), keys).with("app/backend.tf", backend);
    let request = repo.propose(&project.files()).await?;
    request.planned().await?;
    assert!(objects(&world, bucket, "").await?.is_empty(), "a plan writes nothing");

    let commit = request.merge().await?;
    gate.kill(&repo, &commit).await?;
    assert!(objects(&world, bucket, "").await?.contains_key("env:/blue/app.tflock"));

    let fault = refusal(format!("{bucket}/env")).body_containing("lineage");
    let fault = world.proxy()?.inject(fault).await?;
    request.ask(Author, "stackhook apply").await?;
    request.comment_with("was rescued as").await?;
    repo.status_ends(&commit, APPLY, State::Failure).await?;
    let made = creations(&gate)?;

    world.proxy()?.remove(fault).await?;
    apply_again(&request, &commit).await?;
    let stored = objects(&world, bucket, "").await?;
    assert_eq!(Vec::from_iter(stored.keys()), ["env:/blue/app"]);
    assert_eq!(resources(&stored["env:/blue/app"].parse()?), ["first", "second"]);
    assert_eq!(creations(&gate)?, made);
    assert_has(&repo.cli(&["state", "pull", "app"]).await?.stderr, &["the backend is your own"]);
    Ok(())
}
