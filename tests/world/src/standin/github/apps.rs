//! The calls that an App makes with its JWT.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::view::{View, node, time};
use super::{Api, error, not_found};
use crate::standin::core::{APP_ID, INSTALLATION_ID};
use crate::standin::http::{Outcome, Reply, created, ok};

const EVENTS: [&str; 5] =
    ["issue_comment", "merge_group", "pull_request", "pull_request_review", "push"];

pub(super) fn no_jwt() -> Reply {
    error(401, "A JSON web token could not be decoded")
}

impl Api<'_> {
    pub(super) fn as_app(&mut self, jwt: &str, path: &[&str]) -> Outcome {
        let (key, user) = self.forge.app.as_ref().ok_or_else(no_jwt)?;
        check_claims(&key.claims(jwt).ok_or_else(no_jwt)?, Timestamp::now().as_second())?;
        let (forge, user) = (&*self.forge, *user);
        let is_ours = |id: &str| id.parse() == Ok(INSTALLATION_ID);
        let is_org = |name| forge.find_group(name) == Some(forge.org);
        let exists = |owner, name| forge.find_repo(&format!("{owner}/{name}")).is_some();
        match (self.method(), path) {
            ("GET", ["app"]) => ok(self.view().app()),
            ("GET", ["app", "installations"]) => self.list(&[()], |view, ()| view.installation()),
            ("GET", ["app", "installations", id]) if is_ours(id) => ok(self.view().installation()),
            ("GET", ["orgs" | "users", org, "installation"]) if is_org(org) => {
                ok(self.view().installation())
            }
            ("GET", ["repos", org, name, "installation"]) if is_org(org) && exists(org, name) => {
                ok(self.view().installation())
            }
            ("POST", ["app", "installations", id, "access_tokens"]) if is_ours(id) => {
                let expires = Timestamp::now() + SignedDuration::from_hours(1);
                created(json!({
                    "token": self.forge.grant(user, Some(expires)), "expires_at": time(expires),
                    "permissions": permissions(), "repository_selection": "all",
                }))
            }
            (_, ["app", ..] | [.., "installation"]) => Err(not_found()),
            _ => Err(error(401, "Bad credentials")),
        }
    }
}

fn check_claims(claims: &Value, now: i64) -> Outcome<()> {
    let issuer = claims["iss"].as_u64().or_else(|| claims["iss"].as_str()?.parse().ok());
    let problem = match (claims["iat"].as_i64(), claims["exp"].as_i64()) {
        _ if issuer != Some(APP_ID) => return Err(error(404, "Integration not found")),
        (issued, _) if issued.is_none_or(|issued| issued > now) => {
            "'Issued at' claim ('iat') must be an Integer representing a time in the past"
        }
        (_, Some(expires)) if expires > now + 600 => {
            "'Expiration time' claim ('exp') is too far in the future"
        }
        (_, Some(expires)) if expires > now => return Ok(()),
        _ => "'Expiration time' claim ('exp') must be a numeric value representing a future time",
    };
    Err(error(401, problem))
}

fn permissions() -> Value {
    json!({
        "contents": "write", "issues": "write", "pull_requests": "write", "statuses": "write",
        "checks": "read", "members": "read", "metadata": "read",
    })
}

impl View<'_> {
    pub(super) fn app(&self) -> Value {
        let (url, started) = (format!("{}/apps/stackhook", self.web), time(self.forge.started));
        json!({
            "id": APP_ID, "node_id": node(APP_ID), "slug": "stackhook", "name": "stackhook",
            "owner": self.user(self.forge.org), "description": null, "external_url": url,
            "html_url": url, "created_at": started, "updated_at": started,
            "permissions": permissions(), "events": EVENTS, "installations_count": 1,
        })
    }

    fn installation(&self) -> Value {
        let (id, started) = (INSTALLATION_ID, time(self.forge.started));
        json!({
            "id": id, "app_id": APP_ID, "app_slug": "stackhook", "target_id": self.forge.org,
            "target_type": "Organization", "account": self.user(self.forge.org),
            "repository_selection": "all", "permissions": permissions(), "events": EVENTS,
            "access_tokens_url": self.api(&format!("app/installations/{id}/access_tokens")),
            "repositories_url": self.api("installation/repositories"),
            "html_url": format!("{}/settings/installations/{id}", self.web),
            "created_at": started, "updated_at": started, "single_file_name": null,
            "suspended_by": null, "suspended_at": null,
        })
    }
}
