//! `stackhook compliance`

use std::collections::BTreeMap;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;
use stackhook_domain::policy::Standing;
use stackhook_driver::operator::{Compliance, compliance};

use crate::installation::{Choice, Installation, block_on};
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Print an array with one object per policy and instance
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    choice: Choice,
}

#[derive(Serialize)]
struct Row<'a> {
    policy: &'a str,
    target: &'a str,
    stack: &'a str,
    state: &'static str,
    messages: &'a [String],
}

pub(crate) fn run(dir: &Path, options: &Options) -> Result<ExitCode> {
    let all = block_on(async {
        let installation = Installation::find(dir, &options.choice).await?;
        Ok(compliance(&installation.platform, &installation.repo).await?)
    })?;
    let rows: Vec<_> = all.iter().map(Row::of).collect();
    if options.json {
        output::json(&rows)?;
    } else if rows.is_empty() {
        output::note("no policy binds any instance");
    } else {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        rows.iter().for_each(|row| groups.entry((row.policy, row.target)).or_default().push(row));
        let lines: Vec<_> =
            groups.iter().map(|(&(policy, target), rows)| line(policy, target, rows)).collect();
        output::table(["POLICY", "TARGET", "STATE", "FIRST FINDING"], &lines)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn line(policy: &str, target: &str, rows: &[&Row<'_>]) -> [String; 4] {
    let mut counts = BTreeMap::<_, usize>::new();
    rows.iter().for_each(|row| *counts.entry(row.state).or_default() += 1);
    let counts: Vec<_> = counts.iter().map(|(state, count)| format!("{count} {state}")).collect();
    let first =
        rows.iter().find_map(|row| Some(format!("{}: {}", row.stack, row.messages.first()?)));
    [policy.to_owned(), target.to_owned(), counts.join(", "), first.unwrap_or_default()]
}

impl<'a> Row<'a> {
    fn of(Compliance { policy, instance, standing, messages }: &'a Compliance) -> Self {
        let state = match standing {
            None => "unchecked",
            Some(Standing::Compliant) => "compliant",
            Some(Standing::Waived) => "waived",
            Some(Standing::Violated) => "violated",
            Some(Standing::Denied) => "denied",
        };
        Self { policy, target: instance.target(), stack: instance.stack(), state, messages }
    }
}
