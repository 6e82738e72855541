//! GitLab's REST API under `/api/v4`, as it is today or as it was in 13.12.

mod accounts;
mod files;
mod hooks;
mod issues;
mod merge_requests;
mod notes;
mod payloads;
mod pipelines;
mod projects;
mod repository;
mod view;

use serde_json::{Value, json};

pub(super) use payloads::announce;

use super::core::{Forge, Level, Repo, Scope};
use super::gate::{self, Gate, Limit, Turned, Visit};
use super::http::{Call, Outcome, Page, Reply, links};
use super::{Permission, Refusal};
use view::View;

const GENERAL: Limit = Limit { name: "general", points: 2_000, seconds: 60 };
const NOTES: Limit = Limit { name: "notes", points: 60, seconds: 60 };
const ARCHIVES: Limit = Limit { name: "archives", points: 5, seconds: 60 };
const LARGE_BLOBS: Limit = Limit { name: "large blobs", points: 5, seconds: 60 };
const LARGE_BLOB: usize = 10 << 20;
const MOST_COUNTED: usize = 10_000;

/// One call by one user.
struct Api<'a> {
    forge: &'a mut Forge,
    call: &'a Call,
    user: u64,
    /// The project in the path, if there is one and the user can see it.
    repo: Option<u64>,
}

pub(super) fn serve(forge: &mut Forge, gate: &mut Gate, call: &Call) -> Reply {
    let segments = call.segments();
    let path: Vec<_> = segments.iter().map(String::as_str).collect();
    let token = call.header("private-token").map(Into::into).or_else(|| call.credential());
    let Some(user) = token.and_then(|token: String| forge.user_of(&token)) else {
        return error(401, "401 Unauthorized");
    };
    let repo = match &path[..] {
        ["projects", id, ..] => project_named(forge, id),
        _ => None,
    };
    let visit = Visit {
        bot: forge.users[&user].is_bot,
        repo: repo.map(|repo| forge.repos[&repo].path.clone()).unwrap_or_default(),
        needs: permission_for(&path),
    };

    let cloud = forge.options.cloud;
    let limits = [Some(GENERAL), endpoint_limit(forge, repo, call, &path)];
    let mut limits = limits.into_iter().flatten().filter(|_| cloud);
    let admitted = gate::admit(forge, &visit, call).and_then(|()| {
        limits.try_for_each(|limit| gate.spend(user, limit, 1, Refusal::RetryAfter))
    });
    let reply = match admitted {
        Err(turned) => gate.refused(&visit, call, refusal(turned)),
        Ok(()) => {
            let repo = repo.filter(|&repo| forge.can_see(user, repo));
            let outcome = Api { forge, call, user, repo }.route(&path);
            gate.served(forge, &visit, call, outcome)
        }
    };
    if !cloud {
        return reply;
    }
    let window = gate.window(user, GENERAL);
    reply
        .with("ratelimit-limit", GENERAL.points)
        .with("ratelimit-remaining", GENERAL.points - window.used)
        .with("ratelimit-reset", window.reset.as_second() + 1)
}

fn project_named(forge: &Forge, name: &str) -> Option<u64> {
    name.parse().ok().filter(|id| forge.repos.contains_key(id)).or_else(|| forge.find_repo(name))
}

fn endpoint_limit(forge: &Forge, repo: Option<u64>, call: &Call, path: &[&str]) -> Option<Limit> {
    match path {
        [.., "notes"] if call.is_write() => Some(NOTES),
        [_, _, "repository", name] if name.starts_with("archive") => Some(ARCHIVES),
        [_, _, "repository", "blobs", sha, ..] => {
            (forge.repos[&repo?].git.header(sha)?.size > LARGE_BLOB).then_some(LARGE_BLOBS)
        }
        _ => None,
    }
}

fn permission_for(path: &[&str]) -> Option<Permission> {
    match path {
        ["groups", _, "members", ..] => Some(Permission::Members),
        [_, _, "merge_requests", _, "merge"] => Some(Permission::Contents),
        [_, _, "merge_requests", ..] => Some(Permission::Requests),
        [_, _, "issues", ..] => Some(Permission::Issues),
        [_, _, "statuses", ..] => Some(Permission::Statuses),
        [_, _, "repository", ..] => Some(Permission::Contents),
        _ => None,
    }
}

fn refusal(turned: Turned) -> Reply {
    match turned {
        Turned::Down => gate::bad_gateway(),
        Turned::Expired => {
            let why = "Token is expired. You can either do re-authorization or token refresh.";
            Reply::json(401, json!({ "error": "invalid_token", "error_description": why }))
        }
        Turned::Lacks(_) => forbidden(),
        Turned::Limited(_, wait) => {
            Reply::bytes(429, "text/plain", "Retry later\n").with("retry-after", wait)
        }
    }
}

/// The message is a string, a list, or an object of lists.
fn error(status: u16, message: impl Into<Value>) -> Reply {
    Reply::json(status, json!({ "message": message.into() }))
}

fn invalid(field: &str, why: impl ToString) -> Reply {
    error(400, json!({ field: [why.to_string()] }))
}

/// A parameter that the framework refuses, which has a shape of its own.
fn bad_parameter(why: &str) -> Reply {
    Reply::json(400, json!({ "error": why }))
}

fn missing(what: &str) -> Reply {
    error(404, format!("404 {what} Not Found"))
}

fn not_found() -> Reply {
    error(404, "404 Not found")
}

fn no_route() -> Reply {
    Reply::json(404, json!({ "error": "404 Not Found" }))
}

fn forbidden() -> Reply {
    error(403, "403 Forbidden")
}

fn number(text: &str) -> Outcome<u64> {
    text.parse().map_err(|_| bad_parameter("id is invalid"))
}

impl<'a> Api<'a> {
    fn route(&mut self, path: &[&str]) -> Outcome {
        let ["projects", _, path @ ..] = path else { return self.accounts(path) };
        let repo = self.repo.ok_or_else(|| missing("Project"))?;
        if self.call.is_write() && self.repo().archived && !matches!(path, [] | ["unarchive"]) {
            return Err(forbidden());
        }
        let hides_code = self.repo().private && !self.has(Level::Read);
        match path {
            ["issues", rest @ ..] => self.issues(rest),
            ["repository" | "merge_requests" | "pipelines" | "fork", ..] if hides_code => {
                Err(forbidden())
            }
            ["merge_requests", rest @ ..] => self.merge_requests(rest),
            ["statuses" | "pipelines", ..] | ["repository", "commits", _, "statuses"] => {
                self.pipelines(path)
            }
            ["repository", rest @ ..] => self.repository(rest),
            ["hooks", rest @ ..] => {
                self.require(Level::Maintain)?;
                self.hooks(Scope::Repo(repo), rest)
            }
            ["members", rest @ ..] => self.members(repo, rest),
            _ => self.project(path),
        }
    }

    fn method(&self) -> &'a str {
        &self.call.method
    }

    fn is_legacy(&self) -> bool {
        self.forge.options.legacy
    }

    fn view(&self) -> View<'_> {
        View { forge: self.forge, web: &self.call.web, viewer: self.user }
    }

    /// The project, in routes below one.
    fn repo(&self) -> &Repo {
        &self.forge.repos[&self.repo.unwrap_or_default()]
    }

    fn has(&self, level: Level) -> bool {
        self.forge.level(self.user, self.repo().id) >= level
    }

    fn require(&self, level: Level) -> Outcome<()> {
        self.has(level).then_some(()).ok_or_else(forbidden)
    }

    fn required(&self, name: &str) -> Outcome<&'a str> {
        self.call.text(name).ok_or_else(|| bad_parameter(&format!("{name} is missing")))
    }

    fn optional(&self, name: &str) -> Option<String> {
        self.call.text(name).map(Into::into)
    }

    fn time(&self, name: &str) -> Outcome<Option<jiff::Timestamp>> {
        self.call.time(name, bad_parameter(&format!("{name} is invalid")))
    }

    /// Lists are newest first unless `sort` says otherwise.
    fn sorted<T>(&self, mut oldest_first: Vec<T>) -> Vec<T> {
        if self.call.allows("sort", "desc") {
            oldest_first.reverse();
        }
        oldest_first
    }

    fn page(&self, total: usize) -> Page {
        let repo = self.repo.map_or("", |_| &self.repo().path);
        Page::of(self.call, total, 20, self.forge.faults(repo).page_cap)
    }

    /// One page of a list. Items shown as null are dropped after the page is cut.
    fn list<T>(&self, items: &[T], show: impl Fn(&View, &T) -> Value) -> Outcome {
        let (page, view) = (self.page(items.len()), self.view());
        let shown = page.cut(items).iter().map(|item| show(&view, item));
        let last = (page.total <= MOST_COUNTED).then(|| page.last());
        let relations =
            [("prev", page.previous()), ("next", page.next()), ("first", Some(1)), ("last", last)];
        let or_empty = |page: Option<usize>| page.map(|page| page.to_string()).unwrap_or_default();
        let reply = Reply::json(200, shown.filter(|item| !item.is_null()).collect())
            .with("link", links(self.call, &relations))
            .with("x-page", page.number)
            .with("x-per-page", page.size)
            .with("x-prev-page", or_empty(page.previous()))
            .with("x-next-page", or_empty(page.next()));
        Ok(match last {
            Some(last) => reply.with("x-total", page.total).with("x-total-pages", last),
            None => reply,
        })
    }
}
