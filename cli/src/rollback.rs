//! `stackhook rollback`

use std::fmt::Write as _;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Error, Result, anyhow, ensure};
use stackhook_domain::command::Selection;
use stackhook_domain::report::totals;
use stackhook_driver::operator::{self, RollbackPlan};

use crate::differences::{self, PLAIN};
use crate::errand;
use crate::installation::{Choice, Installation, block_on};
use crate::output::{self, printable};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Names, NAME@TARGET or globs
    #[arg(value_name = "STACK", required = true)]
    stacks: Vec<String>,
    /// Go to what this run of `stackhook history` deployed [default: before the last change]
    #[arg(long, value_name = "RUN")]
    to: Option<String>,
    /// Go ahead after the plan, without asking
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    errand: errand::Options,
    #[command(flatten)]
    choice: Choice,
}

pub(crate) fn run(dir: &Path, options: &Options) -> Result<ExitCode> {
    let Options { stacks, to, yes, errand, choice } = options;
    block_on(async {
        let installation = Installation::find(dir, choice).await?;
        installation.branches().await?;
        let (Installation { platform, repo, .. }, by) =
            (&installation, installation.caller().await?);
        let stacks = Selection(stacks.clone());
        let number = operator::plan_rollback(platform, repo, &stacks, to.as_deref()).await?;
        let number = number.map_err(Error::msg)?;
        let probe = async || operator::rollback_plans(platform, repo, number).await;
        let plans = errand.wait("the plan", probe).await?;
        let text = plans.iter().map(described).collect::<Result<String>>()?;
        if errand.json {
            output::tell(&text);
        } else {
            output::print(&text)?;
        }
        ensure!(*yes || confirmed()?, "nothing was rolled back; answer yes, or pass --yes");
        let ticket = operator::roll_back(platform, repo, number, &by, errand.reason.as_deref());
        errand.follow("the rollback", &installation, &ticket.await?.map_err(Error::msg)?).await
    })
}

fn described(RollbackPlan { instance, commit, plan }: &RollbackPlan) -> Result<String> {
    let (name, commit) = (instance.label(), commit.short());
    let plan = (plan.as_ref()).map_err(|cause| {
        anyhow!("{name} cannot be planned, so nothing was rolled back: {cause}")
    })?;
    let mut text = printable(&format!("{name} goes back to {commit}: {}", totals([plan]))) + "\n";
    let notes = plan.warnings.iter().map(|warning| (PLAIN, format!("note: {warning}")));
    for (style, line) in differences::lines(plan).into_iter().chain(notes) {
        _ = writeln!(text, "  {style}{}{style:#}", printable(&line));
    }
    Ok(text + "\n")
}

fn confirmed() -> Result<bool> {
    output::tell("Roll back, and pin until a commit changes the stack? [y/N] ");
    let mut answer = String::new();
    if std::io::stdin().read_line(&mut answer).context("cannot read your answer")? == 0 {
        output::tell("\n");
    }
    Ok(["y", "yes"].iter().any(|word| answer.trim().eq_ignore_ascii_case(word)))
}
