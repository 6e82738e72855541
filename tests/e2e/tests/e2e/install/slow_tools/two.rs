//! Two installations on one repository.

use anyhow::{Context, Result};
use aws_sdk_cloudformation::types::{Capability, Parameter, TemplateStage};
use stackhook_world::harness::samples::{CONFIG, queue};
use stackhook_world::harness::{Author, ForgeKind, State, Task, World, WorldOptions};
use stackhook_world::installation::STACK;

use super::{connect, hooks, unconnected};
use crate::install::{as_admin, fed, stackhook};

/// Deploys the installation's own template again, as the stack `second`.
async fn install_another(world: &World, name: &str) -> Result<()> {
    let cloudformation = world.cloudformation();
    let template = cloudformation.get_template().stack_name(STACK);
    let template = template.template_stage(TemplateStage::Original).send().await?.template_body;
    let mut parameters =
        world.stack(STACK).await?.and_then(|it| it.parameters).context("no stack")?;
    parameters.retain(|parameter| parameter.parameter_key() != Some("InstallationName"));
    (cloudformation.create_stack().stack_name("second").set_template_body(template))
        .set_parameters(Some(parameters))
        .parameters(
            Parameter::builder().parameter_key("InstallationName").parameter_value(name).build(),
        )
        .capabilities(Capability::CapabilityNamedIam)
        .capabilities(Capability::CapabilityAutoExpand)
        .send()
        .await?;
    let created =
        || async { Ok((world.stack_status("second").await? == "CREATE_COMPLETE").then_some(())) };
    world.wait_for("the second installation", created).await
}

#[tokio::test]
async fn each_has_its_own_hook_comment_status_and_commands() -> Result<()> {
    let repo = unconnected(WorldOptions::new(ForgeKind::Github)).await?;
    let world = repo.world();
    install_another(world, "deploy-eu").await?;
    connect(&repo).await?;
    fed(as_admin(&repo, "connect --installation deploy-eu"), "").await?.succeeded()?;
    assert_eq!(hooks(&repo).await?.len(), 2);

    let request = repo.propose(&[("stackhook.yaml", CONFIG), ("queue.yaml", &queue(30))]).await?;
    request.planned().await?;
    request.status_ends("deploy-eu/plan", State::Success).await?;
    assert!(request.ask(Author, "deploy-eu help").await?.body.contains("`deploy-eu apply"));
    assert!(request.ask(Author, "stackhook help").await?.body.contains("`stackhook apply"));
    world.schedule(Task::CatchUp).await?;
    world.settle().await?;

    let comments = request.bot_comments().await?;
    let mut starts: Vec<_> = comments.iter().filter_map(|it| it.body.lines().next()).collect();
    starts.sort_unstable();
    let help = "| Comment | Does |";
    assert_eq!(starts, ["<!-- deploy-eu -->", "<!-- stackhook -->", help, help]);
    for name in ["deploy-eu", "second"] {
        let doctor = fed(stackhook(&repo, &format!("doctor --installation {name}")), "").await?;
        assert!(doctor.succeeded()?.contains("second-dispatch answers"));
    }
    Ok(())
}
