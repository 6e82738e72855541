//! GitHub's REST API, as Enterprise Server serves it under `/api/v3`.

mod accounts;
mod apps;
mod contents;
mod git_data;
mod hooks;
mod issues;
mod payloads;
mod pulls;
mod repos;
mod statuses;
mod view;

use jiff::Timestamp;
use serde_json::{Value, json};

pub(super) use git_data::{DOWNLOADS, download};
pub(super) use payloads::announce;

use super::core::{ANONYMOUS, Forge, Level, Repo};
use super::gate::{self, Gate, Limit, Turned, Visit};
use super::http::{Call, Outcome, Page, Reply, links, ok};
use super::{Permission, Refusal};
use view::View;

const PRIMARY: Limit = Limit { name: "primary", points: 5_000, seconds: 3_600 };
const POINTS: Limit = Limit { name: "points", points: 900, seconds: 60 };
const WRITES: [Limit; 2] = [
    Limit { name: "writes", points: 80, seconds: 60 },
    Limit { name: "writes", points: 500, seconds: 3_600 },
];
const MOST_AT_ONCE: usize = 100;

/// One call by one user.
struct Api<'a> {
    forge: &'a mut Forge,
    call: &'a Call,
    user: u64,
    /// The repository in the path, if there is one and the user can see it.
    repo: Option<u64>,
}

pub(super) fn serve(forge: &mut Forge, gate: &mut Gate, call: &Call) -> Reply {
    if call.header("user-agent").is_none_or(str::is_empty) {
        let text = "Request forbidden by administrative rules. \
                    Please make sure your request has a User-Agent header.";
        return Reply::bytes(403, "text/html", text);
    }
    let version = call.header("x-github-api-version");
    if version.is_some_and(|version| !matches!(version, "2022-11-28" | "2026-03-10")) {
        return error(400, "The version in \"X-GitHub-Api-Version\" is not supported.");
    }
    let segments = call.segments();
    let path: Vec<_> = segments.iter().map(String::as_str).collect();
    let token = call.credential().unwrap_or_default();
    let is_jwt = token.matches('.').count() == 2;
    let owner = forge.owner_of(&token).map(|user| &forge.users[&user]);
    let (repo, needs) = match &path[..] {
        ["repos", owner, name, rest @ ..] => {
            let repo = format!("{owner}/{name}");
            let needs = permission_for(forge, &repo, call, rest);
            (repo, needs)
        }
        ["orgs", _, "teams" | "members", ..] => (String::new(), Some(Permission::Members)),
        _ => (String::new(), None),
    };
    let visit = Visit { bot: is_jwt || owner.is_some_and(|user| user.is_bot), repo, needs };
    let is_app = is_jwt || owner.is_some_and(|user| user.is_app());
    let user = forge.user_of(&token);

    let limited = user.filter(|_| forge.options.cloud && path != ["rate_limit"]);
    let admitted = gate::admit(forge, &visit, call)
        .and_then(|()| if user.is_some() || is_jwt { Ok(()) } else { Err(Turned::Expired) })
        .and_then(|()| limited.map_or(Ok(()), |user| spend(gate, user, call)));
    let mut reply = match admitted {
        Err(turned) => gate.refused(&visit, call, refusal(turned, call, is_app)),
        Ok(()) => {
            let user = user.unwrap_or(ANONYMOUS);
            let repo = forge.find_repo(&visit.repo).filter(|&repo| forge.can_see(user, repo));
            let mut api = Api { forge, call, user, repo };
            let outcome = match &path[..] {
                _ if is_jwt => api.as_app(&token, &path),
                ["rate_limit"] => api.rate_limit(gate),
                _ => api.route(&path),
            };
            gate.served(forge, &visit, call, outcome)
        }
    };
    if let Some(user) = limited.filter(|_| reply.header("x-ratelimit-limit").is_none()) {
        let window = gate.window(user, PRIMARY);
        window.used = window.used.saturating_sub((reply.status == 304).into());
        reply = with_rate(reply, window.used, window.reset.as_second() + 1);
    }
    reply.with("x-github-api-version-selected", version.unwrap_or("2022-11-28"))
}

fn spend(gate: &mut Gate, user: u64, call: &Call) -> Result<(), Turned> {
    if call.concurrent > MOST_AT_ONCE {
        return Err(Turned::Limited(Refusal::Bare, 60));
    }
    gate.spend(user, PRIMARY, 1, Refusal::Reset)?;
    gate.spend(user, POINTS, if call.is_write() { 5 } else { 1 }, Refusal::RetryAfter)?;
    let mut limits = WRITES.into_iter().filter(|_| call.is_write());
    limits.try_for_each(|limit| gate.spend(user, limit, 1, Refusal::RetryAfter))
}

fn permission_for(forge: &Forge, repo: &str, call: &Call, path: &[&str]) -> Option<Permission> {
    let mut requests = forge.requests_of(forge.find_repo(repo)?);
    let on_request = match path {
        ["pulls", _, "merge"] if call.is_write() => return Some(Permission::Contents),
        ["pulls", ..] => true,
        ["issues", "comments", id, ..] => {
            id.parse().is_ok_and(|id| requests.any(|thread| thread.comment(id).is_some()))
        }
        ["issues", number, ..] => requests.any(|thread| number.parse() == Ok(thread.number)),
        ["issues"] => false,
        ["statuses", ..] | ["commits", .., "status" | "statuses" | "check-runs"] => {
            return Some(Permission::Statuses);
        }
        ["commits", .., "pulls"] => true,
        ["git" | "branches" | "commits" | "compare" | "contents" | "tarball" | "zipball", ..] => {
            return Some(Permission::Contents);
        }
        _ => return None,
    };
    Some(if on_request { Permission::Requests } else { Permission::Issues })
}

fn refusal(turned: Turned, call: &Call, is_app: bool) -> Reply {
    let secondary = "You have exceeded a secondary rate limit. \
                     Please wait a few minutes before you try again.";
    match turned {
        Turned::Down => gate::bad_gateway(),
        Turned::Expired if call.credential().is_none() => error(401, "Requires authentication"),
        Turned::Expired => error(401, "Bad credentials"),
        Turned::Lacks(permission) => {
            let name = match permission {
                Permission::Contents => "contents",
                Permission::Requests => "pull_requests",
                Permission::Issues => "issues",
                Permission::Statuses => "statuses",
                Permission::Members => "members",
            };
            let access = if call.is_write() { "write" } else { "read" };
            not_accessible(is_app).with("x-accepted-github-permissions", format!("{name}={access}"))
        }
        Turned::Limited(Refusal::RetryAfter, wait) => {
            error(429, secondary).with("retry-after", wait)
        }
        Turned::Limited(Refusal::Bare, _) => error(403, secondary),
        Turned::Limited(Refusal::Reset, wait) => {
            let reset = Timestamp::now().as_second() + i64::from(wait);
            with_rate(error(403, "API rate limit exceeded for user."), PRIMARY.points, reset)
        }
    }
}

fn with_rate(reply: Reply, used: u32, reset: i64) -> Reply {
    reply
        .with("x-ratelimit-limit", PRIMARY.points)
        .with("x-ratelimit-remaining", PRIMARY.points - used)
        .with("x-ratelimit-used", used)
        .with("x-ratelimit-reset", reset)
        .with("x-ratelimit-resource", "core")
}

const DOCUMENTATION: &str = "https://docs.github.com/rest";

fn error(status: u16, message: &str) -> Reply {
    let body = json!({
        "message": message, "documentation_url": DOCUMENTATION, "status": status.to_string(),
    });
    Reply::json(status, body)
}

fn not_found() -> Reply {
    error(404, "Not Found")
}

fn not_accessible(is_app: bool) -> Reply {
    let caller = if is_app { "integration" } else { "personal access token" };
    error(403, &format!("Resource not accessible by {caller}"))
}

fn invalid(resource: &str, field: &str, message: impl ToString) -> Reply {
    let body = json!({
        "message": "Validation Failed", "documentation_url": DOCUMENTATION, "status": "422",
        "errors": [{
            "resource": resource, "code": "custom", "field": field, "message": message.to_string(),
        }],
    });
    Reply::json(422, body)
}

fn number(text: &str) -> Outcome<u64> {
    text.parse().map_err(|_| not_found())
}

impl<'a> Api<'a> {
    fn route(&mut self, path: &[&str]) -> Outcome {
        let ["repos", _, _, path @ ..] = path else { return self.accounts(path) };
        let repo = self.repo.ok_or_else(not_found)?;
        if self.call.is_write() && self.repo().archived && !path.is_empty() {
            return Err(error(403, "Repository was archived so is read-only."));
        }
        match path {
            ["pulls", rest @ ..] => self.pulls(rest),
            ["issues", rest @ ..] => self.issues(rest),
            ["git", rest @ ..] => self.git_data(rest),
            ["hooks", rest @ ..] => {
                self.require(Level::Admin)?;
                self.hooks(super::core::Scope::Repo(repo), rest)
            }
            ["statuses", ..] | ["commits", _, .., "status" | "statuses" | "check-runs"] => {
                self.statuses(path)
            }
            ["commits" | "compare" | "contents" | "readme" | "tarball" | "zipball", ..] => {
                self.contents(path)
            }
            _ => self.repository(path),
        }
    }

    fn rate_limit(&self, gate: &mut Gate) -> Outcome {
        if !self.forge.options.cloud {
            return Err(error(404, "Rate limiting is not enabled."));
        }
        let window = gate.window(self.user, PRIMARY);
        let rate = json!({
            "limit": PRIMARY.points, "remaining": PRIMARY.points - window.used,
            "used": window.used, "reset": window.reset.as_second() + 1,
        });
        ok(json!({ "rate": rate, "resources": { "core": rate, "search": rate } }))
    }

    fn method(&self) -> &'a str {
        &self.call.method
    }

    fn view(&self) -> View<'_> {
        let version = self.call.header("x-github-api-version");
        View { forge: self.forge, web: &self.call.web, viewer: self.user, version }
    }

    /// The repository, in routes below one.
    fn repo(&self) -> &Repo {
        &self.forge.repos[&self.repo.unwrap_or_default()]
    }

    fn is_app(&self) -> bool {
        self.forge.users[&self.user].is_app()
    }

    fn has(&self, level: Level) -> bool {
        self.forge.level(self.user, self.repo().id) >= level
    }

    /// GitHub hides what a user may not do.
    fn require(&self, level: Level) -> Outcome<()> {
        self.has(level).then_some(()).ok_or_else(not_found)
    }

    fn required(&self, name: &str) -> Outcome<&'a str> {
        let missing = || error(422, &format!("Invalid request.\n\n\"{name}\" wasn't supplied."));
        self.call.json[name].as_str().ok_or_else(missing)
    }

    fn optional(&self, name: &str) -> Option<String> {
        self.call.json[name].as_str().map(Into::into)
    }

    fn user_named(&self, login: &str) -> Outcome<u64> {
        self.forge.find_user(login).ok_or_else(not_found)
    }

    fn list<T>(&self, items: &[T], show: impl Fn(&View, &T) -> Value) -> Outcome {
        self.list_in(items, show, |page| page)
    }

    /// One page of a list, inside whatever `wrap` makes of it.
    fn list_in<T>(
        &self,
        items: &[T],
        show: impl Fn(&View, &T) -> Value,
        wrap: impl FnOnce(Value) -> Value,
    ) -> Outcome {
        let repo = self.repo.map_or("", |_| &self.repo().path);
        let page = Page::of(self.call, items.len(), 30, self.forge.faults(repo).page_cap);
        let view = self.view();
        let shown = page.cut(items).iter().map(|item| show(&view, item));
        let reply = Reply::json(200, wrap(shown.collect()));
        let relations = [
            ("prev", page.previous()),
            ("next", page.next()),
            ("last", page.next().map(|_| page.last())),
            ("first", page.previous().map(|_| 1)),
        ];
        let link = links(self.call, &relations);
        Ok(if link.is_empty() { reply } else { reply.with("link", link) })
    }
}
