//! `stackhook status`

mod discovery;

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;
use stackhook_domain::plan::Outputs;
use stackhook_domain::report::{Stage, Voice};
use stackhook_domain::time::Timestamp;
use stackhook_driver::operator::{BranchStatus, InstanceStatus};

use crate::drift::Verdict;
use crate::installation::{Choice, Installation, block_on};
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Print an array with one object per instance, or with --discovered per entry
    #[arg(long)]
    json: bool,
    /// Show only the accounts and clusters that `discover` has found, and those that vanished
    #[arg(long)]
    discovered: bool,
    #[command(flatten)]
    choice: Choice,
}

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    target: &'a str,
    branch: &'a str,
    engine: &'a str,
    account: &'a str,
    region: &'a str,
    physical_name: &'a str,
    state: &'static str,
    detail: String,
    commit: Option<&'a str>,
    applied_at: Option<jiff::Timestamp>,
    outputs: Option<&'a Outputs>,
    log: Option<&'a str>,
    held_by: Option<u64>,
    locked: bool,
    drift: Option<Verdict>,
    pin: Option<Pin<'a>>,
    freeze: Option<Freeze<'a>>,
}

#[derive(Serialize)]
struct Pin<'a> {
    commit: &'a str,
    work_tree: bool,
    since: Option<jiff::Timestamp>,
    by: Option<&'a str>,
    reason: Option<&'a str>,
}

#[derive(Serialize)]
struct Freeze<'a> {
    since: Option<jiff::Timestamp>,
    by: &'a str,
    reason: &'a str,
}

pub(crate) fn run(dir: &Path, options: &Options) -> Result<ExitCode> {
    let (branches, voice) = &block_on(async {
        let installation = Installation::find(dir, &options.choice).await?;
        Ok((installation.branches().await?, installation.voice))
    })?;
    let rows = branches.iter().flat_map(|branch| {
        branch.instances.iter().map(move |instance| Row::of(branch, instance, voice))
    });
    let rows: Vec<_> = rows.collect();
    if options.discovered && options.json {
        discovery::json(branches)?;
    } else if options.discovered {
        discovery::table(branches)?;
    } else if options.json {
        output::json(&rows)?;
    } else {
        let headings = ["STACK", "TARGET", "BRANCH", "COMMIT", "APPLIED", "STATE"];
        output::table(headings, &rows.iter().map(Row::cells).collect::<Vec<_>>())?;
        if branches.iter().any(|branch| !branch.discoveries.is_empty()) {
            output::print("\n")?;
            discovery::table(branches)?;
        }
    }
    discovery::note_trouble(branches);
    for BranchStatus { name, problems, .. } in branches.iter().filter(|it| !it.problems.is_empty())
    {
        output::problems(problems);
        output::note(&format!("nothing is applied from {name} until its errors are fixed"));
    }
    Ok(ExitCode::SUCCESS)
}

impl<'a> Row<'a> {
    fn of(branch: &'a BranchStatus, status: &'a InstanceStatus, voice: &Voice) -> Self {
        let InstanceStatus { instance, identity, stage, deployed, .. } = status;
        let (deployed, state) = (deployed.as_ref(), state(stage));
        Self {
            name: instance.stack(),
            target: instance.target(),
            branch: &branch.name,
            engine: identity.engine(),
            account: identity.account(),
            region: identity.region(),
            physical_name: identity.name(),
            state,
            detail: detail(stage, voice),
            commit: deployed.map(|deployed| deployed.commit.as_str()),
            applied_at: deployed.and_then(|deployed| moment(deployed.at)),
            outputs: deployed.map(|deployed| &deployed.outputs),
            log: deployed.map(|deployed| deployed.result.as_str()),
            held_by: status.held_by,
            locked: status.locked,
            drift: status.drift.as_ref().filter(|found| found.needs_attention()).map(Verdict::of),
            pin: status.pin.as_ref().map(|pin| Pin {
                commit: pin.commit.as_str(),
                work_tree: pin.trail.kind == stackhook_driver::history::Kind::WorkTree,
                since: moment(pin.since),
                by: pin.trail.asked_by.as_deref(),
                reason: pin.trail.reason.as_deref(),
            }),
            freeze: status.freeze.as_ref().map(|freeze| Freeze {
                since: moment(freeze.since),
                by: &freeze.by,
                reason: &freeze.reason,
            }),
        }
    }

    fn cells(&self) -> [String; 6] {
        let remarks = [
            Some(self.detail.clone()),
            self.pin.as_ref().map(|pin| match pin.work_tree {
                true => format!("pinned to a work tree on {}", short(pin.commit)),
                false => format!("pinned to {}", short(pin.commit)),
            }),
            self.freeze.as_ref().map(|freeze| format!("frozen: {}", freeze.reason)),
            self.held_by.map(|request| format!("held by #{request}")),
            self.drift.map(|verdict| verdict.words().to_owned()),
        ];
        [
            self.name.to_owned(),
            self.target.to_owned(),
            self.branch.to_owned(),
            self.commit.map_or("-", short).to_owned(),
            self.applied_at.map_or("-".to_owned(), |at| at.to_string()),
            remarks.into_iter().flatten().collect::<Vec<_>>().join("; "),
        ]
    }
}

fn short(commit: &str) -> &str {
    commit.get(..7).unwrap_or(commit)
}

fn moment(time: Timestamp) -> Option<jiff::Timestamp> {
    jiff::Timestamp::from_second(i64::try_from(time.seconds()).ok()?).ok()
}

/// A stage for people, with its cause.
pub(crate) fn detail(stage: &Stage, voice: &Voice) -> String {
    match stage {
        Stage::Failed(cause) => format!("failed: {cause}"),
        stage => stage.describe(str::to_owned, voice),
    }
}

/// One of a few words that scripts can rely on.
pub(crate) fn state(stage: &Stage) -> &'static str {
    match stage {
        Stage::Failed(_) | Stage::Behind(_) => "failed",
        Stage::Cancelled => "cancelled",
        Stage::Skipped(_) => "skipped",
        Stage::Gated(_) | Stage::Waiting(_) | Stage::Planned => "waiting",
        Stage::Planning(_) => "planning",
        Stage::Applying(_) => "applying",
        Stage::Kept | Stage::Applied | Stage::UpToDate | Stage::Pinned(_) | Stage::WorkTree(_) => {
            "applied"
        }
    }
}
