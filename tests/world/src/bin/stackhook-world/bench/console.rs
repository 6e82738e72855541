//! The console's pages for a repository of 5,000 instances.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use regex::Regex;
use reqwest::header::{COOKIE, LOCATION, SET_COOKIE};
use reqwest::{Client, RequestBuilder, Response};
use stackhook_world::gitea::PASSWORD;
use stackhook_world::harness::samples::queue;
use stackhook_world::harness::{Author, MAIN, World};
use stackhook_world::process::http_client_builder;

use super::{median_by, print_against_aim, rounds};

const TARGETS: usize = 10;
const TENANTS: usize = 499;
const AIM: Duration = Duration::from_millis(300);

/// The tenants wait behind `gate`, which nobody confirms, so nothing is deployed. That is no less
/// work for a page: the run has an entry for an instance that waits, and none for one that is live.
const STACKS: &str = "\
stacks:
  gate:
    targets: all
    cloudformation: { name: '$REPO-${{ target.name }}', template: queue.yaml }
  tenant:
    targets: all
    for_each: tenants/*.yaml
    depends_on: [gate]
    cloudformation: { name: '$REPO-${{ target.name }}-${{ each.key }}', template: queue.yaml }
rules:
  - { stacks: [gate], apply: manual }
";

pub async fn run() -> Result<()> {
    println!(
        "\nThe console, with 500 stacks on {TARGETS} targets, from request to last byte (median of {})",
        rounds()
    );
    let world = World::with_console().await?.with_patience(Duration::from_secs(900));
    let repo = world.repository("console").await?;
    let targets: String =
        (0..TARGETS).map(|n| format!("  t{n}: {{ region: us-east-1 }}\n")).collect();
    let (config, template) = (format!("version: 1\ntargets:\n{targets}{STACKS}"), queue(30));
    let tenants: Vec<_> = (0..TENANTS).map(|n| format!("tenants/t{n:03}.yaml")).collect();
    let mut files = vec![("stackhook.yaml", &*config), ("queue.yaml", &template)];
    files.extend(tenants.iter().map(|path| (path.as_str(), "{}\n")));
    repo.push(MAIN, &files).await?;
    repo.issue_with("gate").await?;
    world.settle().await?;

    let mut person = Person::signed_in(&world).await?;
    let page = |name: &str, query: &str| world.console(&format!("/{name}/{}{query}", repo.path()));
    let millis = |time: Duration| format!("{} ms", time.as_millis());
    let first = person.time(&page("stacks", "")?, "5,000 instances").await?;
    println!("  {:<48} {:>9}", "the overview, the first time", millis(first));
    for (name, url, sign) in [
        ("the overview", page("stacks", "")?, "5,000 instances"),
        ("a search in it", page("stacks", "?q=t498")?, "tenant/t498"),
        ("the graph", page("graph", "")?, "tenant/* (499)"),
    ] {
        let mut times = Vec::new();
        for _ in 0..rounds() {
            times.push(person.time(&url, sign).await?);
        }
        let time = median_by(times, |time| *time);
        print_against_aim(name, millis(time), "under 300 ms", time < AIM);
    }
    Ok(())
}

/// As much of a browser as signing in takes.
struct Person {
    http: Client,
    cookies: BTreeMap<String, String>,
}

impl Person {
    async fn signed_in(world: &World) -> Result<Self> {
        let http =
            http_client_builder(None)?.redirect(reqwest::redirect::Policy::none()).build()?;
        let (mut person, gitea) =
            (Self { http: http.clone(), cookies: BTreeMap::new() }, &world.forge().url);
        let login = [("user_name", Author.login()), ("password", PASSWORD)];
        person.send(http.post(format!("{gitea}/user/login")).form(&login)).await?;

        let start = person.send(http.get(world.console("/sign-in")?)).await?;
        let consent = person.follow(&start).await?.text().await?;
        let hidden = Regex::new(r#"<input type="hidden" name="(\w+)" value="([^"]*)""#)?;
        let fields = hidden.captures_iter(&consent).map(|field| field.extract::<2>().1);
        let mut form: Vec<_> = fields.map(|[name, value]| (name, value)).collect();
        form.push(("granted", "true"));
        let grant = http.post(format!("{gitea}/login/oauth/grant")).form(&form);
        let granted = person.send(grant).await?;
        person.follow(&granted).await?;
        Ok(person)
    }

    /// How long the page at `url` takes. It must have `sign`.
    async fn time(&mut self, url: &str, sign: &str) -> Result<Duration> {
        let started = Instant::now();
        let page = self.send(self.http.get(url)).await?.text().await?;
        let time = started.elapsed();
        ensure!(page.contains(sign), "{url} lacks {sign:?}:\n{page}");
        Ok(time)
    }

    async fn follow(&mut self, answer: &Response) -> Result<Response> {
        let to = answer.headers().get(LOCATION);
        let to = to.with_context(|| format!("{} leads nowhere", answer.url()))?;
        self.send(self.http.get(answer.url().join(to.to_str()?)?)).await
    }

    async fn send(&mut self, request: RequestBuilder) -> Result<Response> {
        let cookies = self.cookies.iter().map(|(name, value)| format!("{name}={value}"));
        let answer = request.header(COOKIE, cookies.collect::<Vec<_>>().join("; ")).send().await?;
        for line in answer.headers().get_all(SET_COOKIE) {
            let cookie = line.to_str()?.split(';').next().and_then(|pair| pair.split_once('='));
            self.cookies.extend(cookie.map(|(name, value)| (name.to_owned(), value.to_owned())));
        }
        Ok(answer.error_for_status()?)
    }
}
