//! What `rollback` and `redeploy` share: waiting for an installation, and showing how it went.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Error, Result, ensure};
use serde::Serialize;
use stackhook_domain::report::Stage;
use stackhook_driver::operator::{self, Ticket};

use crate::installation::Installation;
use crate::{output, status};

const FIRST_POLL: Duration = Duration::from_millis(100);
const LONGEST_POLL: Duration = Duration::from_secs(3);
const NEWS_PAUSE: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Options {
    /// Why; it goes on record
    #[arg(long, value_parser = crate::reason::parse)]
    pub(crate) reason: Option<String>,
    /// Print an array of where each instance came to rest
    #[arg(long)]
    pub(crate) json: bool,
    /// Stop waiting after this long; the work goes on
    #[arg(long, value_name = "SECONDS", default_value_t = 3600)]
    timeout: u64,
}

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    target: &'a str,
    state: &'static str,
    detail: String,
}

impl Options {
    /// Asks until `probe` has an answer. `what` is the work that it waits for.
    pub(crate) async fn wait<T>(
        &self,
        what: &str,
        mut probe: impl AsyncFnMut() -> Result<Option<T>, stackhook_driver::Error>,
    ) -> Result<T> {
        let (start, mut pause, mut news) = (Instant::now(), FIRST_POLL, NEWS_PAUSE);
        loop {
            if let Some(answer) = probe().await? {
                return Ok(answer);
            }
            let waited = start.elapsed();
            ensure!(
                waited.as_secs() < self.timeout,
                "{what} has not ended after {} s; it goes on, and `stackhook status` shows the stacks",
                self.timeout
            );
            if waited >= news {
                output::note(&format!("{what} has been running for {} s", waited.as_secs()));
                news *= 2;
            }
            tokio::time::sleep(pause).await;
            pause = pause.mul_f32(1.5).min(LONGEST_POLL);
        }
    }

    /// Waits until the ticket's instances have come to rest, and lists them.
    pub(crate) async fn follow(
        &self,
        what: &str,
        Installation { platform, repo, voice, .. }: &Installation,
        ticket: &Ticket,
    ) -> Result<ExitCode> {
        let receipt = self.wait(what, async || operator::receipt(platform, repo, ticket).await);
        let stages = receipt.await?.map_err(Error::msg)?;
        let rows = stages.iter().map(|(instance, stage)| Row {
            name: instance.stack(),
            target: instance.target(),
            state: status::state(stage),
            detail: status::detail(stage, voice),
        });
        if self.json {
            output::json(&rows.collect::<Vec<_>>())?;
        } else {
            let cells = rows.map(|row| [row.name.to_owned(), row.target.to_owned(), row.detail]);
            output::table(["STACK", "TARGET", "STATE"], &cells.collect::<Vec<_>>())?;
        }
        if stages.iter().any(|(_, stage)| matches!(stage, Stage::Gated(_))) {
            output::note(
                "the plan that waits is on the branch's issue or request; confirm it there",
            );
        }
        ensure!(stages.iter().all(|(_, stage)| stage.is_good()), "{what} is not complete");
        Ok(ExitCode::SUCCESS)
    }
}
