//! Deploys `infra/template.yaml` with the built function binaries.
//!
//! This does the work of `sam deploy` in a fraction of its time: the archive holds only a script
//! that starts the binary, since a debug build is far too large to upload for each test run.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Cursor, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use aws_config::SdkConfig;
use aws_sdk_cloudformation::types::{Capability, Parameter, StackStatus};
use aws_sdk_ssm::types::ParameterType;
use zip::write::SimpleFileOptions;

use crate::tools::checkout;

/// The installation's stack, which is the name that the CLI looks for.
pub const STACK: &str = "stackhook";
/// The functions, by the ends of their names.
pub const FUNCTIONS: [&str; 5] = ["webhook", "dispatch", "planner", "applier", "scheduler"];
/// The function that is off by default.
pub const CONSOLE: &str = "console";

/// The work queues, by their names in the template.
pub const QUEUES: [&str; 3] = ["EventsQueue", "PlansQueue", "AppliesQueue"];

/// The output with the webhook function's own address, where `WebhookUrl` is the relay's.
pub const BEHIND_RELAY: &str = "WebhookFunctionUrl";

const BUCKET: &str = "stackhook-deployment";
const NESTED_TEMPLATES: [&str; 3] = ["function-roles.yaml", "jobs.yaml", "target.yaml"];

/// Stores one of stackhook's own secrets, and returns the parameter's name.
pub async fn store_secret(aws: &SdkConfig, name: &str, value: &str) -> Result<String> {
    let name = format!("/stackhook/system/{name}");
    let put = aws_sdk_ssm::Client::new(aws).put_parameter().name(&name).value(value);
    put.r#type(ParameterType::SecureString).overwrite(true).send().await?;
    Ok(name)
}

/// Creates the installation's stack. The functions run from `folder`, and log there.
///
/// With a `relay`, the stack names that as its webhook, as the forge does.
pub async fn deploy(
    aws: &SdkConfig,
    binaries: &Path,
    folder: &Path,
    parameters: BTreeMap<String, String>,
    relay: Option<&str>,
) -> Result<()> {
    let console = parameters.contains_key("ConsoleClientId").then_some(CONSOLE);
    for program in FUNCTIONS.into_iter().chain(["job"]).chain(console) {
        let name = format!("stackhook-{program}");
        let (built, own) = (binaries.join(&name), folder.join(&name));
        // Our own name for the file, so that a later build does not change a running world.
        fs::hard_link(&built, &own)
            .or_else(|_| fs::copy(&built, &own).map(drop))
            .with_context(|| format!("{} is missing: run `make build`", built.display()))?;
    }
    let mut template = package(aws, folder).await?;
    if let Some(relay) = relay {
        let outputs = format!("\n  WebhookUrl: {{ Value: '{relay}' }}\n  {BEHIND_RELAY}: ");
        template = template.replace("\n  WebhookUrl: ", &outputs);
    }

    let parameters = parameters
        .into_iter()
        .map(|(key, value)| Parameter::builder().parameter_key(key).parameter_value(value).build());
    let cloudformation = aws_sdk_cloudformation::Client::new(aws);
    cloudformation
        .create_stack()
        .stack_name(STACK)
        .template_body(template)
        .set_parameters(Some(parameters.collect()))
        .capabilities(Capability::CapabilityNamedIam)
        .capabilities(Capability::CapabilityAutoExpand)
        .send()
        .await
        .context("CloudFormation refused infra/template.yaml")?;
    wait_until_created(&cloudformation).await
}

/// Uploads what the template names, and returns it with the new addresses.
async fn package(aws: &SdkConfig, folder: &Path) -> Result<String> {
    let s3 = aws_sdk_s3::Client::new(aws);
    s3.create_bucket().bucket(BUCKET).send().await?;
    let upload =
        |key: &str, body: Vec<u8>| s3.put_object().bucket(BUCKET).key(key).body(body.into()).send();

    let infra = checkout().join("infra");
    upload("code.zip", launcher(folder)?).await?;
    let mut template = fs::read_to_string(infra.join("template.yaml"))?
        .replace("CodeUri: .", &format!("CodeUri: s3://{BUCKET}/code.zip"));
    for name in NESTED_TEMPLATES {
        upload(name, fs::read(infra.join(name))?).await?;
        let uploaded = format!("TemplateURL: https://s3.amazonaws.com/{BUCKET}/{name}");
        template = template.replace(&format!("TemplateURL: {name}"), &uploaded);
    }
    Ok(template)
}

fn launcher(folder: &Path) -> Result<Vec<u8>> {
    let folder = folder.display().to_string().replace('\'', r"'\''");
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file("bootstrap", SimpleFileOptions::default().unix_permissions(0o755))?;
    writeln!(archive, "#!/bin/sh\nfolder='{folder}' name=${{AWS_LAMBDA_FUNCTION_NAME##*-}}")?;
    // This tells the proxy which function calls.
    writeln!(archive, "export AWS_SDK_UA_APP_ID=$name")?;
    writeln!(archive, r#"exec "$folder/stackhook-$name" >>"$folder/$name.log" 2>&1"#)?;
    archive.start_file("stackhook-job", SimpleFileOptions::default().unix_permissions(0o755))?;
    writeln!(archive, "#!/bin/sh\nexec '{folder}/stackhook-job'")?;
    Ok(archive.finish()?.into_inner())
}

async fn wait_until_created(cloudformation: &aws_sdk_cloudformation::Client) -> Result<()> {
    loop {
        let stacks = cloudformation.describe_stacks().stack_name(STACK).send().await?;
        match stacks.stacks().first().and_then(|stack| stack.stack_status()) {
            Some(StackStatus::CreateComplete) => return Ok(()),
            Some(StackStatus::CreateInProgress) => {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            _ => break,
        }
    }
    let events = cloudformation.describe_stack_events().stack_name(STACK).into_paginator();
    let events = events.items().send().try_collect().await?;
    let causes = events.iter().filter_map(|event| {
        Some(format!("\n{}: {}", event.logical_resource_id()?, event.resource_status_reason()?))
    });
    bail!("infra/template.yaml did not deploy:{}", causes.collect::<String>())
}

/// The outputs of a stack.
pub async fn outputs(aws: &SdkConfig, stack: &str) -> Result<BTreeMap<String, String>> {
    let cloudformation = aws_sdk_cloudformation::Client::new(aws);
    let described = cloudformation.describe_stacks().stack_name(stack).send().await?;
    let outputs = described.stacks().iter().flat_map(|stack| stack.outputs());
    Ok(outputs.filter_map(|o| Some((o.output_key()?.into(), o.output_value()?.into()))).collect())
}

/// The id of the resource that a stack's template calls `resource`.
pub async fn physical_id(aws: &SdkConfig, stack: &str, resource: &str) -> Result<String> {
    let describe = aws_sdk_cloudformation::Client::new(aws).describe_stack_resource();
    let described = describe.stack_name(stack).logical_resource_id(resource).send().await?;
    let id = described.stack_resource_detail().and_then(|detail| detail.physical_resource_id());
    id.map(str::to_owned).with_context(|| format!("{resource} of {stack} has no id"))
}

/// Where the emulator at `endpoint` serves the Function URL `url`.
pub fn local_function_url(endpoint: &str, url: &str) -> Result<String> {
    let id = url.strip_prefix("https://").and_then(|host| host.split('.').next());
    let id = id.with_context(|| format!("{url} is no Function URL"))?;
    Ok(format!("{endpoint}/_aws/lambda-url/{id}/"))
}
