//! Sends hooks: once, with no retry, unless a fault loses, repeats or holds them.

use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::core::{Forge, Webhook};
use super::server::Shared;
use super::{Delivery, Kind, Sent, github, gitlab};

const LARGEST_PAYLOAD: usize = 25 << 20;
const TIMEOUT: Duration = Duration::from_secs(10);

/// A hook on its way.
#[derive(Clone)]
pub(super) struct Parcel {
    hook: u64,
    repo: String,
    sent: Sent,
}

#[derive(Default)]
pub(super) struct Outbox {
    held: Vec<Parcel>,
    /// With the path of each one's repository.
    pub sent: Vec<(String, Sent)>,
}

impl Outbox {
    /// What is to be sent now: released hooks, then those for new events.
    pub(super) fn collect(&mut self, forge: &mut Forge) -> Vec<Parcel> {
        let new = std::mem::replace(&mut forge.announced, forge.events.len());
        let forge = &*forge;
        let is_free = |parcel: &mut Parcel| forge.faults(&parcel.repo).hooks != Delivery::Hold;
        let mut due: Vec<_> = self.held.extract_if(.., is_free).collect();
        due.reverse();
        for event in &forge.events[new..] {
            let repo = forge.repos.get(&event.repo).map_or("", |repo| &repo.path);
            for hook in forge.hooks_for(event) {
                let sent = match forge.options.kind {
                    Kind::GitHub => github::announce(forge, hook, event),
                    Kind::GitLab => gitlab::announce(forge, hook, event),
                };
                let Some(sent) = sent.filter(|sent| sent.body.len() <= LARGEST_PAYLOAD) else {
                    continue;
                };
                let parcel = Parcel { hook: hook.id, repo: repo.into(), sent };
                match forge.faults(repo).hooks {
                    Delivery::Normal => due.push(parcel),
                    Delivery::Lose => {}
                    Delivery::Repeat => due.extend([parcel.clone(), parcel]),
                    Delivery::Hold => self.held.push(parcel),
                }
            }
        }
        due
    }
}

/// A client that stays on the address it is given, and loads no system certificates.
pub(super) fn client() -> reqwest::Result<reqwest::Client> {
    let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    builder.redirect(reqwest::redirect::Policy::none()).pool_max_idle_per_host(0).build()
}

/// Sends one call's hooks in order. Those of different calls may overtake each other.
pub(super) async fn send(shared: Arc<Shared>, parcels: Vec<Parcel>) {
    for Parcel { hook, repo, mut sent } in parcels {
        let url = match shared.lock().forge.hooks.get(&hook) {
            Some(hook) if hook.disabled_until <= Timestamp::now() => hook.url.clone(),
            _ => continue,
        };
        let mut request = shared.client.post(url).timeout(TIMEOUT).body(sent.body.clone());
        for (name, value) in &sent.headers {
            request = request.header(name, value);
        }
        sent.status = request.send().await.ok().map(|response| response.status().as_u16());

        let mut state = shared.lock();
        let options = &state.forge.options;
        if options.kind == Kind::GitLab
            && options.cloud
            && !options.legacy
            && let Some(hook) = state.forge.hooks.get_mut(&hook)
        {
            back_off(hook, sent.status.is_some_and(|status| status < 400));
        }
        state.outbox.sent.push((repo, sent));
    }
}

/// Four failures in a row turn a hook off for a minute, doubling to a day; forty for good.
fn back_off(hook: &mut Webhook, delivered: bool) {
    hook.failures = if delivered { 0 } else { hook.failures + 1 };
    hook.disabled_until = match hook.failures {
        0..4 => return,
        4..40 => {
            let minutes = (1_i64 << (hook.failures - 4)).min(24 * 60);
            Timestamp::now() + SignedDuration::from_mins(minutes)
        }
        _ => Timestamp::MAX,
    };
}
