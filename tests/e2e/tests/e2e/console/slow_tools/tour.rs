//! Every page and every button, on a repository with something of everything.

use anyhow::Result;
use stackhook_world::aws::StackRules;
use stackhook_world::harness::MAIN;
use stackhook_world::harness::samples::{TOO_LONG, queue};

use super::{assert_no_errors, look_at, page, signed_in, world};

const CONFIG: &str = "\
version: 1
targets:
  staging: { labels: { env: staging } }
  prod-eu: { labels: { env: prod } }
  prod-us: { labels: { env: prod } }
stacks:
  network:
    targets: all
    cloudformation: { name: '$REPO-network-${{ target.name }}', template: network.yaml }
  api:
    targets: all
    depends_on: [network]
    cloudformation: { name: '$REPO-api-${{ target.name }}', template: api.yaml }
  search:
    targets: [staging]
    depends_on: [network]
    cloudformation: { name: $REPO-search, template: search.yaml }
  tenant:
    targets: env=prod
    for_each: tenants/*.yaml
    depends_on: [network]
    cloudformation:
      name: $REPO-${{ each.key }}-${{ target.name }}
      template: ${{ each.path }}
";
const MANUAL: &str = "rules: [{ stacks: [api], targets: { env: prod }, apply: manual }]\n";

#[tokio::test]
async fn every_page_fits_every_screen_and_every_button_works() -> Result<()> {
    let (world, _turn) = world().await?;
    let repo = world.repository("platform").await?;
    let usual = queue(30);
    let templates =
        ["network.yaml", "api.yaml", "search.yaml", "tenants/acme.yaml", "tenants/globex.yaml"];
    let mut files = Vec::from(templates.map(|path| (path, usual.as_str())));
    files.push(("stackhook.yaml", CONFIG));
    repo.deploy(&files).await?;
    let (config, slower, broken) = (format!("{CONFIG}{MANUAL}"), queue(60), queue(TOO_LONG));
    repo.deploy(&[("stackhook.yaml", &config), ("tenants/acme.yaml", &slower)]).await?;
    world.set_queue_timeout(&repo.stack("globex-prod-us"), 77).await?;

    let stacks = page(&repo, "stacks", "")?;
    let browser = signed_in("reviewer", &stacks).await?;
    browser.press("Scan for drift").await?;
    browser.shows("drifted 1").await?;
    browser.click("[href$='tenant/globex%40prod-us']").await?;
    browser.shows("VisibilityTimeout 30 77").await?;
    look_at(&browser, "instance-drifted").await?;

    browser.visit(&page(&repo, "instance", "?name=tenant/acme%40prod-eu")?).await?;
    browser.press("Roll back to").await?;
    browser.shows("60 → 30").await?;
    look_at(&browser, "rollback").await?;
    browser.click("button.danger").await?;
    browser.shows("Pinned to").await?;
    browser.shows("succeeded rollback").await?;
    assert_eq!(world.queue_timeout(&repo.stack("acme-prod-eu")).await?, 30);
    look_at(&browser, "instance-pinned").await?;

    let request = repo.propose(&[("network.yaml", &queue(45))]).await?;
    repo.push(MAIN, &[("api.yaml", &slower), ("search.yaml", &broken)]).await?;
    repo.issue_with("api@prod-us").await?;
    request.planned().await?;
    browser.visit(&page(&repo, "run", "?branch=main")?).await?;
    browser.shows("failed search@staging").await?;
    browser.shows("Confirm or retry 3 instances").await?;
    look_at(&browser, "run").await?;
    browser.click(".card:has(.cause) [href^='/operation']").await?;
    browser.shows("of search@staging failed").await?;
    look_at(&browser, "operation").await?;
    for (tab, sign) in [
        ("Stacks", "11 instances on 3 targets"),
        ("Graph", "after those that point to it"),
        ("History", "rollback"),
        ("Runs", "Open requests"),
    ] {
        browser.press(tab).await?;
        browser.shows(sign).await?;
        look_at(&browser, &tab.to_lowercase()).await?;
    }
    browser.press(&format!("#{}", request.number)).await?;
    browser.shows("30 → 45").await?;
    look_at(&browser, "request").await?;
    browser.press("Apply").await?;
    browser.shows("approval").await?;
    look_at(&browser, "refusal").await?;
    browser.click(".brand").await?;
    browser.shows(&format!("{} 11 instances", repo.path())).await?;
    look_at(&browser, "repositories").await?;

    browser.visit(&stacks).await?;
    browser.type_keys("/globex").await?;
    browser.shows("all 2").await?;
    browser.press("Freeze…").await?;
    browser.fill("reason", "an audit").await?;
    look_at(&browser, "freeze").await?;
    browser.fill("stacks", "tenant/*\n").await?;
    browser.shows("tenant/* is frozen: an audit").await?;
    look_at(&browser, "frozen").await?;
    browser.press("Thaw").await?;
    browser.shows("Thawed tenant/*").await?;

    let holding = StackRules { hold: true, ..StackRules::default() };
    world.proxy()?.set_rules(&repo.stack("network"), holding).await?;
    request.merge().await?;
    let held = || async {
        Ok(world.stack_status(&repo.stack("network-staging")).await? == "UPDATE_IN_PROGRESS")
    };
    repo.wait_until("the deployment to begin", held).await?;
    browser.visit(&page(&repo, "run", "?branch=main")?).await?;
    browser.shows("applying network@").await?;
    browser.press("Cancel").await?;
    browser.shows("cancelled network@").await?;
    assert_no_errors(&browser).await
}
