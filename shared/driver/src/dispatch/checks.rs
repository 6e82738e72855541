//! `wait_for`: an apply waits for other systems' checks on its commit.

use std::collections::BTreeMap;
use std::time::Duration;

use stackhook_domain::ids::Sha;
use stackhook_domain::workspace::WaitFor;

use super::context::Context;
use crate::error::Result;
use crate::ports::forge::State;

/// The checks of commits, each read once.
#[derive(Default)]
pub(super) struct Checks(BTreeMap<Sha, Vec<(String, State)>>);

pub(super) enum Clearance {
    Clear,
    Awaiting(Vec<String>),
    Denied(String),
}

impl Checks {
    /// Whether an apply of `commit` that has waited for `waited` may start.
    pub(super) async fn clearance(
        &mut self,
        cx: &Context<'_>,
        wait_for: Option<&WaitFor>,
        commit: &Sha,
        waited: Duration,
    ) -> Result<Clearance> {
        let Some(wait_for) = wait_for else { return Ok(Clearance::Clear) };
        // The config is read without the installation's name, so it refuses only the default one.
        let own = [cx.name().plan_status(), cx.name().apply_status()];
        if let Some(name) = wait_for.checks.iter().find(|name| own.contains(name)) {
            return Ok(Clearance::Denied(format!(
                "The check {name} is stackhook's own status, so the wait would never end. \
                 Take it out of `wait_for`."
            )));
        }
        if !self.0.contains_key(commit) {
            self.0.insert(commit.clone(), cx.forge.checks(cx.repo(), commit).await?);
        }
        let checks = self.0.get(commit).map_or(&[][..], Vec::as_slice);
        Ok(judge(wait_for, checks, commit, waited))
    }
}

fn judge(
    wait_for: &WaitFor,
    checks: &[(String, State)],
    commit: &Sha,
    waited: Duration,
) -> Clearance {
    let state =
        |name: &str| checks.iter().find(|(check, _)| check == name).map(|(_, state)| *state);
    let awaited = || wait_for.checks.iter();
    let commit = commit.short();
    if let Some(name) = awaited().find(|name| state(name) == Some(State::Failure)) {
        return Clearance::Denied(format!("The check {name} failed on {commit}."));
    }
    let open: Vec<_> =
        awaited().filter(|name| state(name) != Some(State::Success)).cloned().collect();
    if open.is_empty() {
        Clearance::Clear
    } else if waited <= wait_for.timeout {
        Clearance::Awaiting(open)
    } else {
        let seen: Vec<_> = checks.iter().map(|(name, _)| name.as_str()).take(20).collect();
        Clearance::Denied(format!(
            "The checks {} did not pass on {commit} within `wait_for.timeout`. The commit has: {}.",
            open.join(", "),
            if seen.is_empty() { "none".to_owned() } else { seen.join(", ") },
        ))
    }
}
