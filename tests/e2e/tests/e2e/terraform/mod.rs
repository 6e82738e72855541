//! The Terraform engine, with the real OpenTofu and Terraform.

pub mod kit;
mod slow_tools;

use anyhow::{Context, Result};
use serde_json::Value;
use stackhook_world::harness::{PLAN, Repo, State, World};

use self::kit::*;

/// A database that needs no provider. `terraform_data` copies the password to an unmarked output.
const DATABASE: &str = r#"
variable "name" {}
variable "storage" { type = number }
variable "password" { sensitive = true }
resource "terraform_data" "db" {
  input = { storage = var.storage, password = var.password }
}
output "address" { value = "${var.name}.example.com" }
output "careless" { value = terraform_data.db.output.password }
"#;

/// One stack, `app`, from `code`, with further `keys`.
fn app(code: &str, keys: &str) -> Project {
    let config = "version: 1\nstacks:\n  app:\n    terraform:\n      dir: app\n      \
                  tool: opentofu\n      name: $REPO\n";
    Project::default().with("stackhook.yaml", config).with("app/main.tf", code).keys("app", keys)
}

/// Two resources in a row. The first counts its creations, and the second waits at `gate`.
fn two_steps(gate: &Gate) -> String {
    let (folder, wait) = (gate.folder().display(), gate.command());
    format!(
        r#"
resource "terraform_data" "first" {{
  provisioner "local-exec" {{ command = "echo made >> {folder}/first" }}
}}
resource "terraform_data" "second" {{
  input = terraform_data.first.id
  provisioner "local-exec" {{ command = "{wait}" }}
}}
"#
    )
}

async fn pull(repo: &Repo, stack: &str) -> Result<Value> {
    repo.cli(&["state", "pull", stack]).await?.json()
}

fn resources(state: &Value) -> Vec<&str> {
    let resources = state["resources"].as_array().into_iter().flatten();
    resources.filter_map(|resource| resource["name"].as_str()).collect()
}

#[tokio::test]
async fn a_review_raises_the_storage_and_no_password_is_ever_shown() -> Result<()> {
    let world = World::quick().await?;
    let repo = world.repository("storage").await?;
    let project = Project::example("terraform-database")?
        .with("db/main.tf", DATABASE)
        .edit("stackhook.yaml", "db-password", "$REPO")
        .edit("stackhook.yaml", "version: 1.15.5", "tool: opentofu")
        .keys("db", "name: $REPO");
    put_secret(&world, repo.name(), "first-password").await?;
    repo.deploy(&project.files()).await?;

    // The old password is now known only from its mark in the state.
    put_secret(&world, repo.name(), "second-password").await?;
    let raised = project.edit("stackhook.yaml", "storage: 5", "storage: 10");
    let request = repo
        .propose(&[raised.files().as_slice(), &[("db/typo.tf", "\nlocals {\n")]].concat())
        .await?;
    request.status_ends(PLAN, State::Failure).await?;
    let comment = request.comment_with("Unclosed configuration block").await?.body;
    assert_has(&comment, &["failed in db/", "on typo.tf line 2"]);

    request.push(&[("db/typo.tf", "")]).await?;
    request.planned().await?;
    let comment = request.comment_with("input.storage: 5 → 10").await?.body;
    assert_has(&comment, &["update terraform_data.db", "input.password: changed (secret)"]);
    repo.applied(&request.merge().await?).await?;
    let outputs = &applied_row(&repo, "db").await?["outputs"];
    assert_eq!(outputs.to_string(), r#"{"address":"orders.example.com"}"#);
    assert_unseen(&repo, &["first-password", "second-password"]).await?;
    let records = records(&repo).await?;
    let mut sources = records.iter().filter(|(key, _)| key.ends_with(".source.json"));
    assert!(
        sources.any(|(_, it)| it.contains("resource_changes") && it.contains(r#""storage":10"#))
    );

    let storage = |state: Value| {
        state["resources"][0]["instances"][0]["attributes"]["input"]["value"]["storage"].clone()
    };
    assert_eq!(storage(pull(&repo, "db").await?), 10);
    let versions = repo.cli(&["state", "list", "db", "--json"]).await?.json()?;
    assert_eq!(versions[0]["status"], "current");
    let first =
        versions.as_array().and_then(|all| all.last()?["version"].as_str()).context("none")?;
    let earlier = repo.cli(&["state", "pull", "db", "--version", first]).await?.succeeded()?;
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, earlier)?;
    let file = file.path().to_str().context("not UTF-8")?;
    assert_has(&repo.cli(&["state", "push", "db", file]).await?.stderr, &["not newer", "--force"]);
    repo.cli(&["state", "push", "db", file, "--force"]).await?.succeeded()?;
    assert_eq!(storage(pull(&repo, "db").await?), 5);
    Ok(())
}

#[tokio::test]
async fn an_apply_that_is_killed_half_way_is_finished_by_the_next_attempt() -> Result<()> {
    let (repo, gate) = (World::quick().await?.repository("killed").await?, Gate::new()?);
    let project = Project::example("terraform-tenants")?
        .with("shared/steps.tf", &two_steps(&gate))
        .keys("shared", "name: $REPO")
        .keys("tenant", "name: $REPO-${{ each.key }}");
    let request = repo.propose(&project.files()).await?;
    request.planned().await?;
    // The tenant's input does not exist yet, so its plan is from the sources alone.
    assert_has(&request.comment_with("tenant/acme").await?.body, &["create terraform_data.site"]);

    let commit = request.merge().await?;
    gate.kill(&repo, &commit).await?;
    apply_again(&request, &commit).await?;
    assert_eq!(resources(&pull(&repo, "shared").await?), ["first", "second", "zone"]);
    assert_eq!(applied_row(&repo, "tenant/acme").await?["outputs"]["host"], "acme.one.example.com");
    Ok(())
}
