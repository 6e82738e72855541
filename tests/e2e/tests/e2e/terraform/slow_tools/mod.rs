mod state;

use std::fs;
use std::time::Duration;

use stackhook_world::harness::{APPLY, ForgeKind, MAIN, WorldOptions};
use stackhook_world::tools::Tool;
use tempfile::TempDir;

use super::*;

/// A file of the tool's settings, under which it takes its providers from `tool`'s folder alone.
fn offline(folder: &TempDir, tool: Tool) -> Result<String> {
    let (file, plugins) = (folder.path().join("rc"), tool.folder().join("plugins"));
    let mirror = format!("filesystem_mirror {{ path = \"{}\" }}", plugins.display());
    fs::write(
        &file,
        format!("disable_checkpoint = true\nprovider_installation {{\n{mirror}\n}}\n"),
    )?;
    Ok(file.display().to_string())
}

/// Most of its time is the provider's, which waits a minute before it asks how a database is.
#[tokio::test]
async fn a_review_raises_a_database_s_storage_with_the_aws_provider() -> Result<()> {
    let mut options = WorldOptions::new(ForgeKind::Github);
    let read_only = "arn:aws:iam::aws:policy/ReadOnlyAccess";
    options.parameters.insert("PlanPolicyArns".into(), read_only.into());
    let world = World::start(options).await?.with_patience(Duration::from_secs(400));
    let (repo, folder) = (world.repository("database").await?, TempDir::new()?);
    let env = format!("env: {{ TF_CLI_CONFIG_FILE: {} }}", offline(&folder, Tool::Terraform)?);
    let project = Project::example("terraform-database")?.keys("db", &env);
    put_secret(&world, "db-password", "correct-horse").await?;
    repo.deploy(&project.files()).await?;

    let raised = project.edit("stackhook.yaml", "storage: 5", "storage: 10");
    let request = repo.propose(&raised.files()).await?;
    request.planned().await?;
    let comment = request.comment_with("allocated_storage: 5 → 10").await?.body;
    assert_has(&comment, &["update aws_db_instance.main", "is committed"]);
    repo.applied(&request.merge().await?).await?;
    let state = pull(&repo, "db").await?;
    let database = &state["resources"][0]["instances"][0]["attributes"];
    assert_eq!(database["allocated_storage"], 10);
    assert_eq!(database["password"], "correct-horse");
    assert_eq!(applied_row(&repo, "db").await?["outputs"]["address"], database["address"]);
    assert_unseen(&repo, &["correct-horse"]).await
}

#[tokio::test]
async fn ten_tenants_and_their_shared_stack_are_merged_at_once() -> Result<()> {
    let world = World::quick().await?.with_patience(Duration::from_secs(300));
    let repo = world.repository("tenants").await?;
    let project = Project::example("terraform-tenants")?
        .keys("shared", "name: $REPO")
        .keys("tenant", "name: $REPO-${{ each.key }}");
    repo.deploy(&project.files()).await?;

    let tenants: Vec<String> = (1..10).map(|number| format!("t{number}")).collect();
    let mut requests = Vec::new();
    for tenant in tenants.iter().map(String::as_str).chain(["acme"]) {
        requests.push(repo.propose(&[(&format!("tenants/{tenant}.tfvars"), "seats = 7")]).await?);
    }
    let moved = project.edit("stackhook.yaml", "one.example", "two.example");
    requests.insert(5, repo.propose(&moved.files()).await?);
    for request in &requests {
        request.planned().await?;
    }
    assert_has(&requests[5].comment_with("tenant/acme").await?.body, &["vars.zone: may change"]);

    let mut commits = Vec::new();
    for request in &requests {
        commits.push(request.merge().await?);
    }
    for commit in &commits {
        repo.applied(commit).await?;
    }
    for tenant in tenants.iter().map(String::as_str).chain(["acme"]) {
        let state = pull(&repo, &format!("tenant/{tenant}")).await?;
        let site = &state["resources"][0]["instances"][0]["attributes"]["input"]["value"];
        assert_eq!(site.to_string(), format!(r#"{{"host":"{tenant}.two.example.com","seats":7}}"#));
    }
    assert!(records(&repo).await?.values().all(|record| !record.contains("is stale")));
    Ok(())
}

#[tokio::test]
async fn a_file_is_healed_and_then_destroyed_with_a_locked_and_cached_provider() -> Result<()> {
    let (repo, folder) = (World::quick().await?.repository("heal").await?, TempDir::new()?);
    let (settings, page) = (offline(&folder, Tool::OpenTofu)?, folder.path().join("page"));
    let code = format!(
        r#"
terraform {{
  required_providers {{
    local = {{ source = "registry.terraform.io/hashicorp/local" }}
  }}
}}
resource "local_file" "page" {{
  filename = "{}"
  content  = terraform.workspace
}}
"#,
        page.display()
    );
    fs::write(folder.path().join("main.tf"), &code)?;
    let mut init = tokio::process::Command::new(Tool::OpenTofu.program("tofu")?);
    init.arg("init").current_dir(&folder).env("TF_CLI_CONFIG_FILE", &settings).output().await?;
    let lock = fs::read_to_string(folder.path().join(".terraform.lock.hcl"))?;
    let rules = "rules: [{ drift: heal, removed: delete }]\nstacks:";
    let project =
        app(&code, &format!("workspace: blue\nenv: {{ TF_CLI_CONFIG_FILE: {settings} }}"))
            .with("app/.terraform.lock.hcl", &lock)
            .edit("stackhook.yaml", "stacks:", rules);
    repo.deploy(&project.files()).await?;
    assert_eq!(fs::read_to_string(&page)?, "blue");

    fs::remove_file(&page)?;
    applied_row(&repo, "app").await?;
    assert_has(&repo.cli(&["drift"]).await?.succeeded()?, &["1 healed"]);
    assert_eq!(fs::read_to_string(&page)?, "blue");
    assert_has(&repo.cli(&["logs", "app"]).await?.succeeded()?, &["from the shared cache"]);

    let request =
        repo.propose(&[("app/.terraform.lock.hcl", &lock.replace("2.9.0", "2.8.0"))]).await?;
    request.status_ends(PLAN, State::Failure).await?;
    request.comment_with("2.8.0").await?;

    let request =
        repo.propose(&[("stackhook.yaml", &format!("version: 1\n{rules} {{}}\n"))]).await?;
    request.planned().await?;
    request.comment_with("delete local_file.page").await?;
    repo.applied(&request.merge().await?).await?;
    assert!(!page.exists());
    Ok(())
}

#[tokio::test]
async fn a_version_that_the_image_lacks_comes_from_a_mirror() -> Result<()> {
    let (repo, folder) = (World::quick().await?.repository("version").await?, TempDir::new()?);
    let (real, used) = (Tool::OpenTofu.program("tofu")?, folder.path().join("used"));
    let script = format!("#!/bin/sh\ntouch {}\nexec {} \"$@\"\n", used.display(), real.display());
    fs::write(folder.path().join("tofu"), script)?;
    let pack = format!(
        "for cpu in amd64 arm64; do {} -m zipfile -c tofu_9.9.9_linux_$cpu.zip tofu; done; \
         sha256sum *.zip > tofu_9.9.9_SHA256SUMS",
        Tool::Emulator.program("python")?.display()
    );
    tokio::process::Command::new("sh").args(["-ec", &pack]).current_dir(&folder).status().await?;

    let (root, route) =
        (folder.path().to_owned(), "/github.com/opentofu/opentofu/releases/download/v9.9.9/{file}");
    let serve = |axum::extract::Path(file): axum::extract::Path<String>| async move {
        fs::read(root.join(file)).map_err(|_| axum::http::StatusCode::NOT_FOUND)
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let env = format!("env: {{ STACKHOOK_TOOL_MIRROR: 'http://{}' }}", listener.local_addr()?);
    let router = axum::Router::new().route(route, axum::routing::get(serve));
    tokio::spawn(axum::serve(listener, router).into_future());

    let project = app("output \"a\" { value = 1 }", &format!("version: 9.9.8\n{env}"));
    let commit = repo.push(MAIN, &project.files()).await?;
    assert_has(&repo.status_ends(&commit, APPLY, State::Failure).await?.description, &["9.9.8"]);
    repo.deploy(&project.edit("stackhook.yaml", "9.9.8", "9.9.9").files()).await?;
    assert!(used.exists());
    Ok(())
}
