//! A stack's `build`.

use std::fs;

use serde_json::json;
use stackhook_world::harness::samples::queue;
use stackhook_world::tools::checkout;

use super::*;

const EXAMPLE: [&str; 5] = [
    "stackhook.yaml",
    "template.yaml",
    "src/app.py",
    "src/requirements.txt",
    "packages/greeting/__init__.py",
];

#[tokio::test]
async fn a_function_with_a_dependency_is_built_once_deployed_and_invoked() -> Result<()> {
    let world = World::quick().await?;
    let repo = world.repository("build").await?;
    let read = |path: &str| fs::read_to_string(checkout().join("examples/lambda-build").join(path));
    let mut contents = EXAMPLE.into_iter().map(read).collect::<Result<Vec<_>, _>>()?;
    contents[0] += "      name: $REPO-greeter\n";
    let files: Vec<_> = EXAMPLE.into_iter().zip(contents.iter().map(String::as_str)).collect();
    let builds = async || anyhow::Ok(world.proxy()?.all_builds_of(repo.name()).await?.len());

    let request = repo.propose(&files).await?;
    request.planned().await?;
    request.comment_with("create Greeter").await?;
    repo.applied(&request.merge().await?).await?;
    let function = &world.outputs(&repo.stack("greeter")).await?["Function"];
    assert_eq!(world.invoke(function, &json!({ "name": "Ada" })).await?, "Hello, Ada");
    assert_eq!(builds().await?, 1, "the apply must take what the plan built");

    let longer = contents[1].replace("      Handler:", "      Timeout: 9\n      Handler:");
    repo.deploy(&[("template.yaml", &longer)]).await?;
    assert_eq!(builds().await?, 1, "the build does not get the template");

    repo.deploy(&[(EXAMPLE[4], &contents[4].replace("Hello", "Welcome"))]).await?;
    assert_eq!(world.invoke(function, &json!({ "name": "Ada" })).await?, "Welcome, Ada");
    assert_eq!(builds().await?, 2);
    Ok(())
}

#[tokio::test]
async fn stacks_share_a_generated_template_and_a_failed_build_says_why() -> Result<()> {
    let world = World::quick().await?;
    let repo = world.repository("generated").await?;
    let config = "\
version: 1
stacks:
  queue:
    for_each: tenants/*.yaml
    watch: [generator/]
    build: { run: sh generator/make.sh, outputs: [out/] }
    cloudformation:
      name: $REPO-${{ each.key }}
      template: out/template.yaml
      parameter_files: ['${{ each.path }}']
";
    let template = format!("Parameters: {{ Owner: {{ Type: String }} }}\n{}", queue(77));
    let request = (repo.propose(&[
        ("stackhook.yaml", config),
        ("tenants/a.yaml", "Owner: ${{ each.key }}"),
        ("tenants/b.yaml", "Owner: ${{ each.key }}"),
        ("generator/source.yaml", &template),
        ("generator/make.sh", "echo making; echo 'make.sh:2: no luck' >&2; exit 3"),
    ]))
    .await?;
    request.status_ends(PLAN, State::Failure).await?;
    let comment = request.comment_with("Plan with failures").await?.body;
    assert_has(&comment, &["`run` command", "code 3", "make.sh:2: no luck"]);
    assert_has(&linked_log(&world, &comment).await?, &["making\n"]);

    let before = world.proxy()?.all_builds_of(repo.name()).await?.len();
    let make = "mkdir out; cp generator/source.yaml out/template.yaml";
    request.push(&[("generator/make.sh", make)]).await?;
    request.planned().await?;
    repo.applied(&request.merge().await?).await?;
    assert_eq!(world.proxy()?.all_builds_of(repo.name()).await?.len(), before + 1);
    assert_eq!(world.queue_timeout(&repo.stack("a")).await?, 77);
    let stack = world.stack(&repo.stack("b")).await?.context("no stack")?;
    assert_eq!(stack.parameters()[0].parameter_value(), Some("b"));
    Ok(())
}
