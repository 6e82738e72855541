//! `stackhook apply`

use std::collections::BTreeMap;
use std::io::IsTerminal as _;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Error, Result, anyhow, bail, ensure};
use stackhook_domain::report::text::count;
use stackhook_domain::report::{Row, Stage};
use stackhook_driver::work_tree::{Forecast, Local};

use crate::deployment::{self, Session, Site};
use crate::output;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Options {
    #[command(flatten)]
    common: deployment::Options,
    /// Go ahead without asking
    #[arg(long, short)]
    yes: bool,
    /// Why; it goes into the installation's history
    #[arg(long, value_parser = crate::reason::parse)]
    reason: Option<String>,
}

pub(crate) fn run(dir: &Path, options: &Options) -> Result<ExitCode> {
    ensure!(
        options.yes || std::io::stdin().is_terminal(),
        "there is no terminal to ask on, so nothing was applied; pass --yes, or run `stackhook plan`"
    );
    deployment::run(dir, &options.common, async |mut session: Session<'_>| {
        let (rows, shown) = match &mut session.site {
            // An apply plans anyway, and nobody would read an earlier plan in time.
            Site::Local(local, _) if options.yes => {
                let (tree, terminal) = (&session.tree, session.screen.terminal());
                let _progress = session.screen.progress("Applying", tree.chosen.len());
                (local.apply(tree, None, &terminal).await?.map_err(Error::msg)?, Vec::new())
            }
            _ => {
                let forecast = session.plan().await?;
                let is_due = forecast.rows.iter().any(|row| row.stage == Stage::Planned);
                if !is_due || forecast.rows.iter().any(|row| row.stage.is_bad()) {
                    session.finish(&forecast.rows, &[], "Plan")?;
                    deployment::all_went_well(&forecast.rows, "nothing was applied")?;
                    return Ok(ExitCode::SUCCESS);
                }
                session.show(&forecast.rows, &[], "Plan")?;
                let applied = confirm_and_apply(&mut session, &forecast, options).await?;
                (overlaid(&forecast.rows, applied), forecast.rows)
            }
        };
        session.finish(&rows, &shown, "Applied")?;
        let has_applied = rows.iter().any(|row| row.stage == Stage::Applied);
        if has_applied && matches!(session.site, Site::Remote { .. }) {
            output::note(
                "a stack that now differs from its branch is pinned until a commit changes it",
            );
        }
        deployment::all_went_well(&rows, "the apply is not complete")?;
        Ok(ExitCode::SUCCESS)
    })
}

/// A refusal comes before the question.
async fn confirm_and_apply(
    Session { site, tree, screen, .. }: &mut Session<'_>,
    forecast: &Forecast,
    options: &Options,
) -> Result<Vec<Row>> {
    let refused = |why: String| anyhow!("nothing was applied: {why}");
    let due = forecast.rows.iter().filter(|row| row.stage == Stage::Planned).count();
    let confirm = async || {
        let question = format!("Apply {}?", count(due, "instance"));
        let agreed = options.yes || screen.ask(&question).await;
        ensure!(agreed && !screen.terminal().is_interrupted(), "nothing was applied");
        Ok(screen.progress("Applying", due))
    };
    match site {
        Site::Local(local, _) => {
            if let Some(why) = Local::objection(tree, forecast) {
                bail!(refused(why));
            }
            let _progress = confirm().await?;
            local.apply(tree, Some(forecast), &screen.terminal()).await?.map_err(refused)
        }
        Site::Remote { remote, caller } => {
            let offer = remote.offer(tree, forecast, caller, options.reason.as_deref()).await?;
            let (offer, _progress) = (offer.map_err(refused)?, confirm().await?);
            let applied = remote.apply(offer, screen.terminal().as_ref()).await.map_err(|error| {
                Error::from(error)
                    .context("the apply may go on; `stackhook status` shows the stacks")
            });
            applied?.map_err(Error::msg)
        }
    }
}

/// `planned`, with the rows of `applied` in place of their own.
fn overlaid(planned: &[Row], applied: Vec<Row>) -> Vec<Row> {
    let mut applied: BTreeMap<_, _> =
        applied.into_iter().map(|row| (row.instance.clone(), row)).collect();
    planned.iter().map(|row| applied.remove(&row.instance).unwrap_or_else(|| row.clone())).collect()
}
