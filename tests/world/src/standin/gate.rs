//! What stands before both APIs: faults, rate limits, conditional requests and the log of calls.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use super::core::Forge;
use super::http::{Call, Outcome, Reply};
use super::openapi::Exchange;
use super::{Calls, Permission, Refusal, keys};

/// Why a call is turned away. Each API words these in its own way.
pub(super) enum Turned {
    Down,
    Expired,
    Lacks(Permission),
    Limited(Refusal, u32),
}

/// So many points in so many seconds, for each user.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Limit {
    pub name: &'static str,
    pub points: u32,
    pub seconds: i64,
}

#[derive(Clone, Copy)]
pub(super) struct Window {
    pub used: u32,
    pub reset: Timestamp,
}

/// Who calls, about what, and with which permission.
pub(super) struct Visit {
    pub bot: bool,
    /// The repository's path, or empty.
    pub repo: String,
    pub needs: Option<Permission>,
}

struct Logged {
    repo: String,
    line: String,
    count: fn(&mut Calls) -> &mut usize,
}

#[derive(Default)]
pub(super) struct Gate {
    log: Vec<Logged>,
    windows: HashMap<(u64, Limit), Window>,
    pub traffic: Vec<Exchange>,
}

impl Gate {
    /// The user's current window of a limit.
    pub(super) fn window(&mut self, user: u64, limit: Limit) -> &mut Window {
        let now = Timestamp::now();
        let fresh = Window { used: 0, reset: now + SignedDuration::from_secs(limit.seconds) };
        let window = self.windows.entry((user, limit)).or_insert(fresh);
        if window.reset <= now {
            *window = fresh;
        }
        window
    }

    /// Spends points, or says how long to wait for them.
    pub(super) fn spend(
        &mut self,
        user: u64,
        limit: Limit,
        points: u32,
        style: Refusal,
    ) -> Result<(), Turned> {
        let window = self.window(user, limit);
        if window.used + points > limit.points {
            let wait = window.reset.duration_since(Timestamp::now()).as_secs() + 1;
            return Err(Turned::Limited(style, wait as u32));
        }
        window.used += points;
        Ok(())
    }

    /// Logs a call that was turned away.
    pub(super) fn refused(&mut self, visit: &Visit, call: &Call, reply: Reply) -> Reply {
        self.note(visit, call, &reply, |calls| &mut calls.refused);
        reply
    }

    /// Finishes a call that reached its handler.
    pub(super) fn served(
        &mut self,
        forge: &mut Forge,
        visit: &Visit,
        call: &Call,
        outcome: Outcome,
    ) -> Reply {
        let (Ok(mut reply) | Err(mut reply)) = outcome;
        if forge.options.record && call.path.starts_with(forge.options.kind.api_path()) {
            self.traffic.push(Exchange::new(call, &reply));
        }
        if call.is_write() {
            let lost = &mut forge.faults_mut(&visit.repo).lost_answers;
            if visit.bot && reply.status < 300 && *lost > 0 {
                *lost -= 1;
                reply = bad_gateway();
            }
            self.note(visit, call, &reply, |calls| &mut calls.writes);
            return reply;
        }
        if reply.status == 200 {
            let tag = format!("W/\"{}\"", keys::sha256(&reply.body));
            let same = |known: &str| known.trim().trim_start_matches("W/") == &tag[2..];
            if call.header("if-none-match").is_some_and(|known| known.split(',').any(same)) {
                reply = Reply::empty(304);
            }
            reply = reply.with("etag", tag);
        }
        match reply.status {
            304 => self.note(visit, call, &reply, |calls| &mut calls.not_modified),
            _ => self.note(visit, call, &reply, |calls| &mut calls.reads),
        }
        reply
    }

    fn note(
        &mut self,
        visit: &Visit,
        call: &Call,
        reply: &Reply,
        count: fn(&mut Calls) -> &mut usize,
    ) {
        if visit.bot {
            let query: Vec<_> = call.query.iter().map(|(k, v)| format!("{k}={v}")).collect();
            let target = format!("{}?{}", call.path, query.join("&"));
            let line = format!("{} {} {}", call.method, target.trim_end_matches('?'), reply.status);
            self.log.push(Logged { repo: visit.repo.clone(), line, count });
        }
    }

    pub(super) fn calls(&self, covers: impl Fn(&str) -> bool) -> Calls {
        let mut calls = Calls::default();
        for logged in self.log.iter().filter(|logged| covers(&logged.repo)) {
            *(logged.count)(&mut calls) += 1;
            calls.log.push(logged.line.clone());
        }
        calls
    }

    pub(super) fn reset_calls(&mut self, covers: impl Fn(&str) -> bool) {
        self.log.retain(|logged| !covers(&logged.repo));
    }
}

/// Applies the faults that a test has set.
pub(super) fn admit(forge: &mut Forge, visit: &Visit, call: &Call) -> Result<(), Turned> {
    if !visit.bot {
        return Ok(());
    }
    let faults = forge.faults_mut(&visit.repo);
    if faults.down {
        return Err(Turned::Down);
    }
    if faults.expired_token {
        return Err(Turned::Expired);
    }
    if let Some(limit) = faults.rate_limit.as_mut().filter(|limit| limit.calls > 0) {
        limit.calls -= 1;
        return Err(Turned::Limited(limit.style, limit.retry_after));
    }
    match visit.needs.filter(|needed| faults.missing.contains(needed)) {
        Some(needed @ (Permission::Contents | Permission::Members)) => Err(Turned::Lacks(needed)),
        Some(needed) if call.is_write() => Err(Turned::Lacks(needed)),
        _ => Ok(()),
    }
}

pub(super) fn bad_gateway() -> Reply {
    Reply::bytes(502, "text/html", "<html><body><h1>502 Bad Gateway</h1></body></html>")
}
