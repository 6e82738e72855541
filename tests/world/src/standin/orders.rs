//! The serving end of [`Control`](super::Control).

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::core::{CheckRun, Forge, Repo};
use super::server::State;
use super::{EVERYWHERE, Faults, Hook, Kind};

/// One call of the control client.
#[derive(Serialize, Deserialize)]
pub(super) enum Order {
    Calls,
    ResetCalls,
    SetFaults(Faults),
    AddOrgHook(Hook),
    ExpireInstallationTokens,
    SideEffects,
    HangingPipelines,
    Deliveries,
    StartPipeline { branch: String },
    Enqueue { number: u64 },
    AddCheckRun { sha: String, name: String, conclusion: Option<String> },
}

pub(super) fn carry_out(state: &mut State, path: &str, order: Order) -> Result<Value> {
    let State { forge, gate, outbox } = state;
    let covers = |repo: &str| path == EVERYWHERE || path.eq_ignore_ascii_case(repo);
    let repo = forge.find_repo(path).with_context(|| format!("there is no repository {path}"));
    match order {
        Order::Calls => return Ok(json!(gate.calls(covers))),
        Order::ResetCalls => gate.reset_calls(covers),
        Order::SetFaults(faults) => forge.set_faults(path, faults),
        Order::AddOrgHook(hook) => forge.add_org_hook(&hook)?,
        Order::ExpireInstallationTokens => forge.expire_installation_tokens(),
        Order::SideEffects => {
            let repos = forge.repos.values().filter(|repo| covers(&repo.path));
            return Ok(json!(repos.flat_map(|repo| &repo.side_effects).collect::<Vec<_>>()));
        }
        Order::HangingPipelines => {
            let repos = forge.repos.values().filter(|repo| covers(&repo.path));
            return Ok(json!(repos.flat_map(|repo| hanging(forge, repo)).collect::<Vec<_>>()));
        }
        Order::Deliveries => {
            let sent = outbox.sent.iter().filter(|(repo, _)| covers(repo));
            return Ok(json!(sent.map(|(_, sent)| sent).collect::<Vec<_>>()));
        }
        Order::StartPipeline { branch } => {
            let repo = repo?;
            let sha = forge.repos[&repo].branch(&branch).context("no such branch")?.to_owned();
            return Ok(json!(forge.add_pipeline(repo, &sha, &branch, false)));
        }
        Order::Enqueue { number } => {
            let thread = forge.find_thread(repo?, number, Some(true)).context("no such request")?;
            return Ok(json!(forge.enqueue(thread)?));
        }
        Order::AddCheckRun { sha, name, conclusion } => {
            let repo = repo?;
            if forge.repos[&repo].resolve(&sha).is_none() {
                bail!("{path} has no commit {sha}");
            }
            let run = CheckRun { id: forge.next_id(), sha, name, conclusion, at: Timestamp::now() };
            forge.repo_mut(repo).check_runs.push(run);
        }
    }
    Ok(Value::Null)
}

fn hanging(forge: &Forge, repo: &Repo) -> Vec<String> {
    // A newer status replaces one on GitHub. On GitLab a job that nobody ends runs for ever.
    let statuses = match forge.options.kind {
        Kind::GitHub => repo.latest_statuses(|_| true),
        Kind::GitLab => repo.statuses.iter().collect(),
    };
    let open = statuses.into_iter().filter(|status| status.is_open());
    open.map(|status| format!("{} is {} on {}", status.name, status.state, status.sha)).collect()
}
