//! Managing project, group and system hooks.

use serde_json::{Value, json};

use super::view::{View, time};
use super::{Api, no_route, not_found, number};
use crate::standin::core::{Scope, Webhook, check_hook_url};
use crate::standin::http::{Call, Outcome, Reply, created, no_content, ok};

const EVENTS: [&str; 5] =
    ["push_events", "tag_push_events", "merge_requests_events", "note_events", "issues_events"];

impl Api<'_> {
    pub(super) fn hooks(&mut self, scope: Scope, path: &[&str]) -> Outcome {
        let refuse =
            |why| Reply::json(422, json!({ "error": format!("Invalid url given: {why}") }));
        self.call.text("url").map(check_hook_url).transpose().map_err(refuse)?;
        let (call, legacy) = (self.call, self.is_legacy());
        let is_here = |hook: &Webhook| hook.scope == scope && !hook.built_in;
        match (self.method(), path) {
            ("GET", []) => {
                let hooks: Vec<_> =
                    self.forge.hooks.values().filter(|hook| is_here(hook)).collect();
                self.list(&hooks, |view, hook| view.hook(hook))
            }
            ("POST", []) => {
                let hook = self.forge.add_hook(scope, self.required("url")?)?;
                if scope != Scope::System {
                    hook.events.push("push_events".into());
                }
                configure(hook, call, legacy);
                let id = hook.id;
                created(self.view().hook(&self.forge.hooks[&id]))
            }
            ("POST", [id, "test", "push_events"]) if !legacy => {
                let hook = self.forge.hooks.get(&number(id)?).filter(|hook| is_here(hook));
                let id = hook.ok_or_else(not_found)?.id;
                self.forge.test_hook(self.repo.ok_or_else(no_route)?, self.user, id);
                created(json!({ "message": "201 Created" }))
            }
            (method, [id]) => {
                let id = number(id)?;
                let hook = self
                    .forge
                    .hooks
                    .get_mut(&id)
                    .filter(|hook| is_here(hook))
                    .ok_or_else(not_found)?;
                match method {
                    "GET" => {}
                    "PUT" => configure(hook, call, legacy),
                    "DELETE" => {
                        self.forge.hooks.remove(&id);
                        return no_content();
                    }
                    _ => return Err(no_route()),
                }
                ok(self.view().hook(&self.forge.hooks[&id]))
            }
            _ => Err(no_route()),
        }
    }
}

fn configure(hook: &mut Webhook, call: &Call, legacy: bool) {
    let text = |name| call.text(name).map(str::to_owned);
    hook.url = text("url").unwrap_or(hook.url.clone());
    hook.secret = text("token").or(hook.secret.take());
    hook.signing_token = text("signing_token").filter(|_| !legacy).or(hook.signing_token.take());
    let wanted = EVENTS.into_iter().filter(|event| call.flag(event).unwrap_or(hook.wants(event)));
    hook.events = wanted.map(Into::into).collect();
}

impl View<'_> {
    fn hook(&self, hook: &Webhook) -> Value {
        let mut fields = json!({
            "id": hook.id, "url": hook.url, "created_at": time(hook.created),
            "enable_ssl_verification": true,
        });
        for event in EVENTS {
            fields[event] = hook.wants(event).into();
        }
        match hook.scope {
            Scope::Repo(id) => fields["project_id"] = id.into(),
            Scope::Group(id) => fields["group_id"] = id.into(),
            Scope::System => {}
        }
        let alert = match hook.failures {
            40.. => "disabled",
            _ if hook.disabled_until > jiff::Timestamp::now() => "temporarily_disabled",
            _ => "executable",
        };
        self.with_recent(fields, json!({ "alert_status": alert }))
    }
}
