//! The router, on the store of a simulated installation.

mod guards;
mod pages;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::{HeaderMap, Request};
use futures::executor::block_on;
use lambda_http::Service as _;
use stackhook_domain::ids::Repo;
use stackhook_domain::served::Served;
use stackhook_driver::ports::forge::{self, ForgeError, User};
use stackhook_forge::{Access, Attempt, Grant, Kind, SignIn};
use stackhook_simulation::{ADA, BOB, READER, Simulation};

use crate::{Console, Settings};

const SECRET: &str = "a-client-secret-for-tests";
const HOST: &str = "console.example";
const STACKS: &str = "/stacks/acme/infra";
const RUN: &str = "/run/acme/infra?branch=main";

/// A code is a login, and so is the end of a token.
#[derive(Clone)]
struct Forge(Arc<Mutex<BTreeMap<String, (User, Access)>>>);

impl Forge {
    fn new() -> Self {
        let stranger = User { id: 99, login: "stranger".into() };
        let people = [
            (ADA.user(), Access::Write),
            (BOB.user(), Access::Write),
            (READER.user(), Access::Read),
            (stranger, Access::None),
        ];
        let tokens = people.map(|it| (format!("token-of-{}", it.0.login), it));
        Self(Arc::new(Mutex::new(tokens.into())))
    }

    fn grant(&self, login: &str, access: Access) {
        self.0.lock().unwrap().get_mut(&format!("token-of-{login}")).unwrap().1 = access;
    }

    fn owner(&self, token: &str) -> forge::Result<(User, Access)> {
        self.0.lock().unwrap().get(token).cloned().ok_or(ForgeError::Refused("revoked".into()))
    }
}

#[async_trait]
impl SignIn for Forge {
    fn consent_page(&self, Attempt { callback, state, .. }: Attempt<'_>) -> String {
        format!("https://forge.example/authorize?to={callback}&state={state}")
    }

    async fn redeem(&self, _: Attempt<'_>, secret: &str, code: &str) -> forge::Result<Grant> {
        assert_eq!(secret, SECRET);
        Ok(Grant { token: format!("token-of-{code}"), life: Some(Duration::from_secs(3600)) })
    }

    async fn user(&self, token: &str) -> forge::Result<User> {
        Ok(self.owner(token)?.0)
    }

    async fn access(&self, token: &str, _: &User, _: &Repo) -> forge::Result<Access> {
        Ok(self.owner(token)?.1)
    }
}

struct Site {
    world: Simulation,
    forge: Forge,
    router: Router,
}

impl Site {
    /// `app` comes after `net`, and both are deployed. Later changes wait for a confirmation.
    fn new() -> Self {
        const CONFIG: &str = r#"version: 1
stacks:
  net: { toy: { template: net.toy } }
  app: { toy: { template: app.toy, parameters: { In: "${{ stacks.net.outputs.Out }}" } } }
"#;
        let files = [
            ("net.toy", "output Out 1"),
            ("app.toy", "output Out {In}"),
            ("stackhook.yaml", CONFIG),
        ];
        let mut site = Self::of(Simulation::with(&files));
        site.push(&[("stackhook.yaml", &format!("{CONFIG}rules: [{{ apply: manual }}]"))]);
        site
    }

    fn of(world: Simulation) -> Self {
        let forge = Forge::new();
        Self { router: router(&world, &forge, &format!("\u{feff}{SECRET}\r\n")), world, forge }
    }

    fn push(&mut self, files: &[(&str, &str)]) {
        self.world.push(ADA, files);
        self.world.settle();
    }

    fn browser(&self) -> Browser {
        Browser { router: self.router.clone(), cookies: BTreeMap::new() }
    }

    fn signed_in(&self, login: &str) -> Browser {
        let mut browser = self.browser();
        assert_eq!(browser.sign_in(login, "/").location(), "/");
        browser
    }

    /// Presses a button, and gives the page that the browser ends on.
    fn press(&mut self, browser: &mut Browser, page: &Answer, label: &str) -> Answer {
        let command = browser.post(&page.form(label), &[]).location();
        assert!(browser.get(&command).body.contains("working on it"));
        self.world.settle();
        let answer = browser.get(&command);
        if answer.status == 303 { browser.get(&answer.location()) } else { answer }
    }
}

fn router(world: &Simulation, forge: &Forge, secret: &str) -> Router {
    let settings = Settings {
        name: Default::default(),
        kind: Kind::Gitea,
        forge_url: "https://forge.example".into(),
        served: Served::parse("acme/*"),
        address: None,
    };
    Console::new(world.console(), forge.clone(), secret.to_owned(), settings).router()
}

struct Browser {
    router: Router,
    cookies: BTreeMap<String, String>,
}

#[derive(Clone)]
struct Form {
    action: String,
    fields: BTreeMap<String, String>,
}

impl Form {
    fn with(mut self, name: &str, value: &str) -> Self {
        self.fields.insert(name.into(), value.into());
        self
    }
}

struct Answer {
    status: u16,
    headers: HeaderMap,
    body: String,
}

impl Browser {
    fn send(&mut self, request: axum::http::request::Builder, body: String) -> Answer {
        let cookies: Vec<_> = self.cookies.iter().map(|(k, v)| format!("{k}={v}")).collect();
        let request = request.header("host", HOST).header("cookie", cookies.join("; "));
        let Ok(response) = block_on(self.router.call(request.body(Body::from(body)).unwrap()));
        let (head, body) = response.into_parts();
        for line in head.headers.get_all("set-cookie") {
            let cookie = cookie::Cookie::parse(line.to_str().unwrap()).unwrap();
            self.cookies.insert(cookie.name().into(), cookie.value().into());
        }
        let body = String::from_utf8(block_on(to_bytes(body, usize::MAX)).unwrap().into()).unwrap();
        Answer { status: head.status.as_u16(), headers: head.headers, body }
    }

    fn get(&mut self, address: &str) -> Answer {
        self.send(Request::get(address), String::new())
    }

    fn post(&mut self, form: &Form, headers: &[(&str, &str)]) -> Answer {
        let kind = [("content-type", "application/x-www-form-urlencoded")];
        let headers = headers.iter().chain(&kind);
        let request = headers.fold(Request::post(&form.action), |it, (k, v)| it.header(*k, *v));
        let mut body = form_urlencoded::Serializer::new(String::new());
        self.send(request, body.extend_pairs(&form.fields).finish())
    }

    /// The forge's state for a sign-in that has just begun.
    fn start_sign_in(&mut self, next: &str) -> String {
        let next: String = form_urlencoded::byte_serialize(next.as_bytes()).collect();
        let consent = self.get(&format!("/sign-in?next={next}")).location();
        assert!(consent.contains("to=https://console.example/sign-in/callback&"), "{consent}");
        consent.rsplit_once("state=").unwrap().1.to_owned()
    }

    fn sign_in(&mut self, login: &str, next: &str) -> Answer {
        let state = self.start_sign_in(next);
        self.get(&format!("/sign-in/callback?code={login}&state={state}"))
    }
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

impl Answer {
    #[track_caller]
    fn location(&self) -> String {
        assert_eq!(self.status, 303, "{}", self.body);
        self.headers["location"].to_str().unwrap().to_owned()
    }

    /// What a reader sees, with single spaces.
    fn text(&self) -> String {
        let pieces = self.body.split('<').filter_map(|piece| Some(piece.split_once('>')?.1));
        pieces.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    fn assert_shows(&self, wanted: &str) {
        assert!(self.text().contains(wanted), "no {wanted:?} in: {}", self.text());
    }

    /// The form whose button's label starts with `label`.
    #[track_caller]
    fn form(&self, label: &str) -> Form {
        let mut forms =
            self.body.split("<form").filter_map(|rest| Some(rest.split_once("</form>")?.0));
        let is_it = |form: &&str| {
            let button = between(form, "<button", "</button>").and_then(|it| it.split_once('>'));
            button.is_some_and(|(_, text)| text.starts_with(label))
        };
        let form = forms.find(is_it).unwrap_or_else(|| panic!("no {label} in: {}", self.text()));
        let field = |input: &str| {
            Some((
                between(input, "name=\"", "\"")?.into(),
                between(input, "value=\"", "\"")?.into(),
            ))
        };
        let action = between(form, "action=\"", "\"").unwrap().to_owned();
        Form { action, fields: form.split("<input").skip(1).filter_map(field).collect() }
    }

    /// The console's own pages that it links to.
    fn links(&self) -> Vec<String> {
        let links = self.body.split("<a ").filter_map(|rest| between(rest, "href=\"", "\""));
        links.filter(|href| href.starts_with('/')).map(|href| href.replace("&#38;", "&")).collect()
    }
}
