//! Who sees and does what.

use super::*;

const PAGES: [&str; 8] = [
    STACKS,
    RUN,
    "/graph/acme/infra",
    "/runs/acme/infra",
    "/history/acme/infra",
    "/instance/acme/infra?name=net",
    "/operation/acme/infra?id=1",
    "/command/acme/infra?id=1",
];
const COOKIE: &str = "__Host-stackhook";

/// A site on which a change to `net` waits for a confirmation.
fn waiting() -> Site {
    let mut site = Site::new();
    site.push(&[("net.toy", "output Out 2")]);
    site
}

fn assert_nothing_was_applied(mut site: Site) {
    site.world.settle();
    assert_eq!(site.world.deployments().len(), 2);
}

#[test]
fn without_a_sign_in_every_page_only_offers_one() {
    let mut browser = Site::new().browser();
    for page in PAGES.into_iter().chain(["/"]) {
        let answer = browser.get(page);
        assert_eq!(answer.status, 401, "{page}");
        answer.assert_shows("Sign in with Gitea");
    }
    let start = browser.get(RUN).links().pop().unwrap();
    let state = browser.get(&start).location().rsplit_once('=').unwrap().1.to_owned();
    assert_eq!(browser.get(&format!("/sign-in/callback?code=ada&state={state}")).location(), RUN);
}

#[test]
fn a_stranger_cannot_tell_a_repository_from_none() {
    let site = Site::new();
    let mut stranger = site.signed_in("stranger");
    let none = stranger.get("/stacks/acme/no-such");
    assert_eq!(none.status, 404);
    for page in PAGES {
        let answer = stranger.get(page);
        assert_eq!((answer.status, &answer.body), (404, &none.body), "{page}");
    }
    assert!(!stranger.get("/").body.contains("acme"));
    site.signed_in("reader").get("/").assert_shows("acme/infra 2 instances");
}

#[test]
fn a_search_does_not_tell_whether_a_hidden_name_matches() {
    let site = Site::new();
    let mut stranger = site.signed_in("stranger");
    // With a revoked token, every call to the forge shows.
    site.forge.0.lock().unwrap().clear();
    assert_eq!(stranger.get("/?q=infra").status, stranger.get("/?q=nothing").status);
}

#[test]
fn a_repository_that_is_not_served_or_has_an_odd_path_is_not_shown() {
    let mut ada = Site::new().signed_in("ada");
    for path in ["other/infra", "acme/in%23fra", "acme/infra%00", "acme/%FF"] {
        assert_eq!(ada.get(&format!("/stacks/{path}")).status, 404, "{path}");
    }
    assert_eq!(ada.get("/stacks/Acme/Infra/").status, 200);
}

#[test]
fn an_operation_or_a_command_is_shown_only_under_its_own_repository() {
    let mut site = Site::new();
    let mut ada = site.signed_in("ada");
    site.push(&[("net.toy", "output Out 2\ntakes 900")]);
    let confirm = ada.get(RUN).form("Confirm");
    let command = ada.post(&confirm, &[]).location();
    site.world.wait(30);
    let links = [ada.get(RUN).links(), ada.get("/history/acme/infra").links()].concat();
    let operations: Vec<_> = links.into_iter().filter(|it| it.starts_with("/operation")).collect();
    assert_eq!(operations.len(), 3, "one that runs, and two that have ended");
    for link in operations.into_iter().chain([command]) {
        assert!(ada.get(&link).status < 400, "{link}");
        assert_eq!(ada.get(&link.replace("infra", "other")).status, 404, "{link}");
    }
}

#[test]
fn a_reader_has_no_buttons_and_a_writers_form_does_nothing_for_them() {
    let site = waiting();
    let form = site.signed_in("ada").get(RUN).form("Confirm");
    let mut reader = site.signed_in("reader");
    for page in PAGES {
        assert!(!reader.get(page).body.contains("name=\"wish\""), "{page}");
    }
    let csrf = reader.get("/").form("Sign out").fields["csrf"].clone();
    let answer = reader.post(&form.with("csrf", &csrf), &[]);
    assert_eq!(answer.status, 403);
    answer.assert_shows("reader lacks it");
    assert_nothing_was_applied(site);
}

#[test]
fn access_that_is_taken_away_ends_buttons_at_once_and_reading_within_a_minute() {
    let mut site = waiting();
    let mut ada = site.signed_in("ada");
    let form = ada.get(RUN).form("Confirm");
    site.forge.grant("ada", Access::None);
    assert_eq!(ada.post(&form, &[]).status, 403);
    site.world.wait(60);
    assert_eq!(ada.get(RUN).status, 404);
    site.forge.0.lock().unwrap().clear();
    site.world.wait(60);
    assert_eq!(ada.get(RUN).status, 401);
    assert_nothing_was_applied(site);
}

#[test]
fn a_form_needs_its_sessions_token_and_origin() {
    let site = waiting();
    let (mut ada, mut bob) = (site.signed_in("ada"), site.signed_in("bob"));
    let form = ada.get(RUN).form("Confirm");
    assert_eq!(bob.post(&form, &[]).status, 403);
    assert_eq!(site.browser().post(&form, &[]).status, 401);
    assert_eq!(ada.post(&form.clone().with("csrf", ""), &[]).status, 403);
    for origin in ["https://console.example.evil.example", "null", "http://console.example"] {
        assert_eq!(ada.post(&form, &[("origin", origin)]).status, 403, "{origin}");
    }
    let sign_out = ada.get("/").form("Sign out");
    assert_eq!(ada.post(&sign_out.clone().with("csrf", "x"), &[]).status, 403);
    ada.post(&sign_out, &[("origin", "https://console.example")]).location();
    assert_eq!(ada.get("/").status, 401);
    assert_nothing_was_applied(site);
}

#[test]
fn a_damaged_or_oversize_form_is_refused() {
    let site = waiting();
    let mut ada = site.signed_in("ada");
    let form = ada.get(RUN).form("Confirm");
    let many = (0..501).map(|n| format!("{n:032x}")).collect::<Vec<_>>().join(".");
    for (name, value) in
        [("wish", "x"), ("marks", ""), ("marks", &many), ("seen", "-1"), ("branch", "")]
    {
        assert_eq!(ada.post(&form.clone().with(name, value), &[]).status, 400, "{name}");
    }
    assert_eq!(ada.post(&form.clone().with("x", &"x".repeat(70_000)), &[]).status, 413);
    // The largest that a page makes fits in an item: the console's role can write no object.
    ada.post(&form.with("marks", many.rsplit_once('.').unwrap().0), &[]).location();
    assert_nothing_was_applied(site);
}

#[test]
fn the_cookie_is_confined_hides_its_token_and_cannot_be_altered_or_kept() {
    let mut site = Site::new();
    let mut ada = site.browser();
    let answer = ada.sign_in("ada", "/");
    let line = answer.headers["set-cookie"].to_str().unwrap();
    for part in
        ["__Host-stackhook=", "HttpOnly", "Secure", "SameSite=Lax", "Path=/", "Max-Age=3600"]
    {
        assert!(line.contains(part), "{line}");
    }
    let good = ada.cookies[COOKIE].clone();
    let bytes = base64::Engine::decode(&base64::engine::general_purpose::URL_SAFE_NO_PAD, &good);
    assert!(!String::from_utf8_lossy(&bytes.unwrap()).contains("token-of"));

    ada.start_sign_in("/");
    let mut bad = vec![ada.cookies["__Host-stackhook-sign-in"].clone(), "x".into()];
    bad.extend((0..good.len()).step_by(7).map(|at| {
        let other = |c| if c == 'A' { 'B' } else { 'A' };
        good.chars().enumerate().map(|(n, c)| if n == at { other(c) } else { c }).collect()
    }));
    for value in bad {
        ada.cookies.insert(COOKIE.into(), value);
        assert_eq!(ada.get("/").status, 401);
    }
    ada.cookies.insert(COOKIE.into(), good);
    assert_eq!(ada.get("/").status, 200);
    let rotated = router(&site.world, &site.forge, "another-client-secret-for-tests");
    assert_eq!(Browser { router: rotated, cookies: ada.cookies.clone() }.get("/").status, 401);
    site.world.wait(3600);
    assert_eq!(ada.get("/").status, 401);
}

#[test]
fn a_sign_in_ends_only_in_the_browser_that_began_it() {
    let site = Site::new();
    let (mut victim, mut other) = (site.browser(), site.browser());
    let callback = format!("/sign-in/callback?code=bob&state={}", other.start_sign_in("/"));
    assert_eq!(victim.get(&callback).status, 400);
    let state = victim.start_sign_in("/");
    assert_eq!(victim.get(&callback).status, 400);
    assert_eq!(victim.get("/sign-in/callback?code=bob").status, 400);
    let denied = victim.get(&format!("/sign-in/callback?error=access_denied&state={state}"));
    denied.assert_shows("Gitea did not allow it: access_denied");
    assert_eq!(victim.get("/").status, 401);
}

#[test]
fn a_sign_in_never_leads_to_another_site() {
    let mut browser = Site::new().browser();
    let long = format!("/{}", "x".repeat(5000));
    for next in [
        "//x.example",
        "/\\x.example",
        "/\t/x.example",
        "https://x.example",
        "x",
        "/\r\nA: b",
        &long,
    ] {
        assert_eq!(browser.sign_in("ada", next).location(), "/", "{next:?}");
    }
}

#[test]
fn a_missing_secret_is_explained_and_signs_nobody_in() {
    let site = Site::new();
    let router = router(&site.world, &site.forge, "changeme");
    let answer = Browser { router, cookies: BTreeMap::new() }.get("/sign-in");
    assert_eq!(answer.status, 503);
    answer.assert_shows("ConsoleSecretParameter");
}

#[test]
fn every_answer_is_confined_and_only_assets_are_cached() {
    let site = Site::new();
    let mut ada = site.signed_in("ada");
    let page = ada.get(STACKS);
    let style = ada.get(between(&page.body, "stylesheet\" href=\"", "\"").unwrap());
    assert!(style.headers["cache-control"].to_str().unwrap().contains("immutable"));
    for answer in [page, ada.get("/no-such"), site.browser().get("/"), ada.get("/sign-in")] {
        let policy = answer.headers["content-security-policy"].to_str().unwrap();
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
        assert_eq!(answer.headers["cache-control"], "no-store");
    }
}
