//! What every job has, whatever its tool: its rights, its secrets, its log and its end.

mod build;
mod slow_tools;
mod trust;

use anyhow::{Context, Result};
use aws_sdk_ssm::types::ParameterType;
use stackhook_world::harness::{MAIN, PLAN, Repo, State, World};

/// A root module that needs no provider.
const MODULE: (&str, &str) = ("app/main.tf", "resource \"terraform_data\" \"it\" {}\n");

/// An entry under `stacks` that runs OpenTofu on [`MODULE`]. `keys` are more lines of its block.
fn entry(name: &str, keys: &[&str]) -> String {
    let keys: String = keys.iter().map(|key| format!("      {key}\n")).collect();
    format!(
        "  {name}:\n    terraform:\n      name: $REPO-{name}\n      tool: opentofu\n      dir: app\n{keys}"
    )
}

fn config(entries: &[String]) -> String {
    format!("version: 1\nstacks:\n{}", entries.concat())
}

/// Stores a secret, and gives the reference to it.
async fn secret(repo: &Repo, name: &str, value: &str) -> Result<String> {
    let path = format!("/stackhook/secrets/{}/{name}", repo.name());
    let put = repo.world().ssm().put_parameter().name(&path).value(value);
    put.r#type(ParameterType::SecureString).send().await?;
    Ok(format!("${{{{ secrets.ssm.{path} }}}}"))
}

/// The log that the first link in `comment` leads to.
async fn linked_log(world: &World, comment: &str) -> Result<String> {
    let link = comment.split_once("[log](").and_then(|(_, rest)| rest.split_once(')'));
    let (_, key) = link.and_then(|(link, _)| link.split_once("prefix=")).context("no link")?;
    let get = aws_sdk_s3::Client::new(world.sdk_config()).get_object().key(key);
    let object = get.bucket(world.installed("BucketName").await?).send().await?;
    Ok(String::from_utf8(object.body.collect().await?.to_vec())?)
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
