//! Managing the hooks of a repository or the organisation.

use serde_json::{Value, json};

use super::view::{View, time};
use super::{Api, invalid, not_found, number};
use crate::standin::core::{Scope, Webhook, What, check_hook_url};
use crate::standin::http::{Call, Outcome, created, no_content, ok, strings};

impl Api<'_> {
    pub(super) fn hooks(&mut self, scope: Scope, path: &[&str]) -> Outcome {
        let hooks: Vec<_> = self.forge.hooks.values().filter(|hook| hook.scope == scope).collect();
        let url = self.call.json["config"]["url"].as_str();
        url.map(check_hook_url).transpose().map_err(|why| invalid("Hook", "url", why))?;
        let [id, rest @ ..] = path else {
            if self.method() != "POST" {
                return self.list(&hooks, |view, hook| view.hook(hook));
            }
            let url = url.ok_or_else(|| invalid("Hook", "url", "Config must contain a URL"))?;
            if hooks.iter().any(|hook| hook.url == url) {
                return Err(invalid("Hook", "url", "Hook already exists on this repository"));
            }
            let hook = self.forge.add_hook(scope, url)?;
            hook.events = vec!["push".into()];
            configure(hook, self.call);
            let id = hook.id;
            self.ping(id);
            return created(self.view().hook(&self.forge.hooks[&id]));
        };
        let id = number(id)?;
        let (call, hook) = (self.call, self.forge.hooks.get_mut(&id));
        let hook = hook.filter(|hook| hook.scope == scope).ok_or_else(not_found)?;
        match (call.method.as_str(), rest) {
            ("GET", []) => {}
            ("PATCH", []) => configure(hook, call),
            ("DELETE", []) => {
                self.forge.hooks.remove(&id);
                return no_content();
            }
            ("POST", ["pings"]) => {
                self.ping(id);
                return no_content();
            }
            ("POST", ["tests"]) => {
                self.forge.test_hook(self.repo.ok_or_else(not_found)?, self.user, id);
                return no_content();
            }
            _ => return Err(not_found()),
        }
        ok(self.view().hook(&self.forge.hooks[&id]))
    }

    fn ping(&mut self, hook: u64) {
        self.forge.record(self.repo.unwrap_or_default(), self.user, What::Ping { hook });
    }
}

fn configure(hook: &mut Webhook, call: &Call) {
    let config = &call.json["config"];
    // A new config replaces the old one whole, its secret included.
    if let Some(url) = config["url"].as_str() {
        hook.url = url.into();
        hook.secret = config["secret"].as_str().filter(|secret| !secret.is_empty()).map(Into::into);
        hook.form = config["content_type"] != "json";
    }
    if let Some(events) = strings(&call.json["events"]) {
        hook.events = events;
    }
    hook.active = call.flag("active").unwrap_or(hook.active);
}

impl View<'_> {
    pub(super) fn hook(&self, hook: &Webhook) -> Value {
        let (kind, owner) = match hook.scope {
            Scope::Repo(repo) => ("Repository", format!("repos/{}", self.forge.repos[&repo].path)),
            _ => ("Organization", format!("orgs/{}", self.forge.options.org)),
        };
        let url = self.api(&format!("{owner}/hooks/{}", hook.id));
        let format = if hook.form { "form" } else { "json" };
        let mut config = json!({ "url": hook.url, "content_type": format, "insecure_ssl": "0" });
        if hook.secret.is_some() {
            config["secret"] = "********".into();
        }
        json!({
            "id": hook.id, "type": kind, "name": "web", "active": hook.active, "url": url,
            "events": hook.events, "config": config, "ping_url": format!("{url}/pings"),
            "test_url": format!("{url}/test"), "deliveries_url": format!("{url}/deliveries"),
            "last_response": { "code": null, "status": "unused", "message": null },
            "created_at": time(hook.created), "updated_at": time(hook.created),
        })
    }
}
