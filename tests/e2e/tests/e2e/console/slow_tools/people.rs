//! Who sees what, and who may act.

use anyhow::{Context, Result};
use reqwest::Method;
use serde_json::json;
use stackhook_world::aws::StackRules;
use stackhook_world::gitea::PASSWORD;
use stackhook_world::harness::samples::{CONFIG, queue};
use stackhook_world::harness::{Admin, MAIN, Repo, World};

use super::{assert_no_errors, look_at, page, signed_in, world};

/// A repository with a queue that waits to be confirmed, and its commit.
async fn waiting(world: &World, purpose: &str) -> Result<(Repo, String)> {
    let repo = world.repository(purpose).await?;
    let config = format!("{CONFIG}rules: [{{ apply: manual }}]\n");
    let commit =
        repo.push(MAIN, &[("stackhook.yaml", &config), ("queue.yaml", &queue(30))]).await?;
    repo.issue_with("queue").await?;
    Ok((repo, commit))
}

#[tokio::test]
async fn a_writer_follows_a_status_to_its_run_confirms_it_and_watches_it_end() -> Result<()> {
    let (world, _turn) = world().await?;
    let (repo, commit) = waiting(&world, "confirm").await?;
    let holding = StackRules { hold: true, ..StackRules::default() };
    world.proxy()?.set_rules(repo.name(), holding).await?;
    let statuses = world.api().list(&repo.api_path(&format!("statuses/{commit}"))).await?;
    let link = statuses.iter().find_map(|it| it["target_url"].as_str()).context("no link")?;
    assert_eq!(link, page(&repo, "run", "?branch=main")?);

    let browser = signed_in("author", link).await?;
    browser.shows("to confirm").await?;
    browser.shows("AWS::SQS::Queue").await?;
    assert_eq!(browser.evaluate("document.cookie.includes('stackhook')").await?, false);
    browser.press("Confirm").await?;
    browser.shows("Apply of main running").await?;
    browser.shows("applying queue").await?;
    look_at(&browser, "run-applying").await?;

    browser.evaluate("window.stayed = true").await?;
    world.proxy()?.release(repo.name()).await?;
    browser.shows("Apply of main live").await?;
    assert_eq!(browser.evaluate("window.stayed").await?, true, "the page was loaded again");
    repo.applied(&commit).await?;
    assert_eq!(world.queue_timeout(&repo.stack("queue")).await?, 30);
    let history = repo.cli(&["history", "--json"]).await?.json()?;
    let mut entries = history.as_array().into_iter().flatten();
    assert!(entries.any(|it| it["kind"] == "confirm" && it["asked_by"] == "author"), "{history}");
    assert_no_errors(&browser).await?;

    browser.press("Sign out").await?;
    browser.shows("Sign in with Gitea").await?;
    browser.visit(link).await?;
    browser.shows("Sign in with Gitea").await?;
    look_at(&browser, "sign-in").await
}

#[tokio::test]
async fn a_stranger_sees_nothing_nor_does_someone_who_may_only_read_issues() -> Result<()> {
    let (world, _turn) = world().await?;
    let (repo, _) = waiting(&world, "hidden").await?;
    let (api, login) = (world.api(), format!("stranger-{}", fastrand::u32(..)));
    let account = json!({
        "username": login,
        "email": format!("{login}@example.com"),
        "password": PASSWORD,
        "must_change_password": false,
    });
    api.call(Admin, Method::POST, "admin/users", account).await?;
    let org = &world.forge().org;
    let team = json!({ "name": login, "permission": "read", "units": ["repo.issues"] });
    let team = api.call(Admin, Method::POST, &format!("orgs/{org}/teams"), team).await?;
    api.call(Admin, Method::PUT, &format!("teams/{}/members/{login}", team["id"]), json!({}))
        .await?;
    let (triaged, _) = waiting(&world, "triaged").await?;
    let grant = format!("teams/{}/repos/{}", team["id"], triaged.path());
    api.call(Admin, Method::PUT, &grant, json!({})).await?;

    let browser = signed_in(&login, &world.console("/")?).await?;
    browser.shows("There is no repository here that you can read").await?;
    browser.visit(&world.console(&format!("/stacks/{org}/no-such"))?).await?;
    browser.shows("Not found").await?;
    look_at(&browser, "not-found").await?;
    let nothing = browser.text().await?;
    for repo in [&repo, &triaged] {
        for name in ["stacks", "graph", "runs", "run", "history", "instance"] {
            browser.visit(&page(repo, name, "?branch=main&name=queue")?).await?;
            assert_eq!(browser.text().await?, nothing, "{name} of {}", repo.name());
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_reader_sees_the_plan_and_cannot_act_even_with_a_writers_form() -> Result<()> {
    let (world, _turn) = world().await?;
    let (repo, _) = waiting(&world, "reader").await?;
    let run = page(&repo, "run", "?branch=main")?;
    let form = {
        let writer = signed_in("reviewer", &run).await?;
        writer.shows("to confirm").await?;
        writer.evaluate("document.querySelector('[value=confirm]').form.outerHTML").await?
    };

    let browser = signed_in("reader", &page(&repo, "stacks", "")?).await?;
    let buttons = "document.querySelectorAll('main form[method=post]').length";
    browser.shows("to confirm").await?;
    assert_eq!(browser.evaluate(buttons).await?, 0);
    browser.visit(&run).await?;
    browser.shows("AWS::SQS::Queue").await?;
    browser.shows("Commands need write access").await?;
    assert_eq!(browser.evaluate(buttons).await?, 0);

    let add = format!("document.querySelector('main').insertAdjacentHTML('afterbegin', {form})");
    let own_token =
        "document.querySelector('main [name=csrf]').value = document.forms[0].csrf.value";
    browser.evaluate(&format!("{add}, {own_token}")).await?;
    browser.press("Confirm").await?;
    browser.shows("reader lacks it").await?;
    world.settle().await?;
    assert_eq!(world.stack_status(&repo.stack("queue")).await?, "absent");
    Ok(())
}

/// CloudFormation allows no such name, but Terraform does.
#[tokio::test]
async fn a_script_in_a_resources_name_stays_text() -> Result<()> {
    const SCRIPT: &str = "<script>window.ran=1</script><img src=x onerror=window.ran=1>";
    let (world, _turn) = world().await?;
    let repo = world.repository("markup").await?;
    let config =
        "version: 1\nstacks:\n  app:\n    terraform: { dir: app, tool: opentofu, name: $REPO }\n";
    let code = format!(
        r#"
resource "terraform_data" "note" {{
  for_each = toset(["{SCRIPT}"])
  input    = each.key
}}
output "note" {{ value = "{SCRIPT}" }}
"#
    );
    let request = repo.propose(&[("stackhook.yaml", config), ("app/main.tf", &code)]).await?;
    request.planned().await?;

    let run = page(&repo, "run", &format!("?request={}", request.number))?;
    request.comment_with(&run).await?;
    let browser = signed_in("author", &run).await?;
    let stays_text = async |text: &str, name: &str| {
        browser.shows(text).await?;
        let harm = "[window.ran, document.querySelector('main script, main img')]";
        assert_eq!(browser.evaluate(harm).await?, json!([null, null]), "{name}");
        look_at(&browser, name).await
    };
    let resource = format!(r#"terraform_data.note["{SCRIPT}"]"#);
    stays_text(&resource, "markup-run").await?;

    repo.applied(&request.merge().await?).await?;
    browser.visit(&page(&repo, "instance", "?name=app")?).await?;
    stays_text(SCRIPT, "markup-output").await?;
    browser.press("Plan and log").await?;
    stays_text(&format!("{resource}: Creation complete"), "markup-log").await?;
    assert_no_errors(&browser).await
}
