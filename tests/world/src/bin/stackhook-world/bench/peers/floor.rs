//! The least that a deployment through change sets can take: four calls a stack, 16 at a time.

use anyhow::{Context, Result, ensure};
use aws_sdk_cloudformation::Client;
use aws_sdk_cloudformation::types::{ChangeSetType, Parameter, StackStatus};
use futures::{StreamExt as _, TryStreamExt as _, stream};
use stackhook_world::harness::World;
use stackhook_world::harness::tenants::{SHARED, TENANT, name};

const AT_ONCE: usize = 16;

pub async fn deploy(world: &World, prefix: &str, count: usize) -> Result<()> {
    let (client, shared) = (world.cloudformation(), format!("{prefix}-shared"));
    let delay = create(&client, &shared, SHARED, &[]).await?;
    let delay = delay.with_context(|| format!("{shared} has no output"))?;
    let tenant = |number: usize| {
        let (client, delay) = (&client, &*delay);
        async move {
            let parameters = [("Delay", delay), ("Timeout", &number.to_string())];
            let stack = format!("{prefix}-{}", name(number));
            create(client, &stack, TENANT, &parameters).await.map(drop)
        }
    };
    stream::iter(0..count).map(tenant).buffer_unordered(AT_ONCE).try_collect().await
}

/// Returns the stack's first output.
async fn create(
    client: &Client,
    stack: &str,
    template: &str,
    parameters: &[(&str, &str)],
) -> Result<Option<String>> {
    let parameter = |(key, value): &(&str, &str)| {
        Parameter::builder().parameter_key(*key).parameter_value(*value).build()
    };
    let create = client.create_change_set().stack_name(stack).change_set_name("floor");
    let create = create.change_set_type(ChangeSetType::Create).template_body(template);
    create.set_parameters(Some(parameters.iter().map(parameter).collect())).send().await?;
    client.describe_change_set().stack_name(stack).change_set_name("floor").send().await?;
    client.execute_change_set().stack_name(stack).change_set_name("floor").send().await?;
    loop {
        let described = client.describe_stacks().stack_name(stack).send().await?;
        let found = described.stacks().first().with_context(|| format!("{stack} is gone"))?;
        if found.stack_status() != Some(&StackStatus::CreateInProgress) {
            ensure!(found.stack_status() == Some(&StackStatus::CreateComplete), "{stack} failed");
            return Ok(found.outputs().first().and_then(|it| it.output_value.clone()));
        }
    }
}
