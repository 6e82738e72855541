//! Takes a lineup through one round of operations: reads, plans or applies.

use std::collections::VecDeque;

use stackhook_domain::ids::Identity;
use stackhook_domain::plan::Outputs;
use stackhook_domain::reference::Values;
use stackhook_domain::report::Stage;
use stackhook_domain::workspace::{Instance, Workspace};

use super::Terminal;
use super::lineup::Lineup;
use crate::dispatch::charter::Charter;
use crate::error::Result;
use crate::operation::{Ending, Task};

/// An operation to start.
pub(super) struct Work<'a> {
    pub instance: &'a Instance,
    pub task: Task,
    pub values: Values,
}

/// An operation that has ended.
pub(super) struct Report {
    pub identity: Identity,
    pub ending: Ending,
    /// What an apply has left.
    pub outputs: Option<Outputs>,
}

/// Decides what each instance needs.
pub(super) trait Round {
    /// Its operation; or where it stands without one.
    fn ask<'a>(&mut self, instance: &'a Instance) -> std::result::Result<Work<'a>, Stage>;

    /// Where an operation has left it.
    fn hear(&mut self, report: Report) -> Stage;
}

/// Carries operations out. Once the terminal is interrupted, it stops those that it has.
pub(super) trait Hands {
    /// How many more it takes now.
    fn room(&self) -> usize;

    async fn start(&mut self, batch: Vec<Work<'_>>) -> Result<()>;

    /// Waits until some have ended. Empty only if none runs.
    async fn reports(&mut self) -> Result<Vec<Report>>;
}

pub(super) struct Course<'a> {
    pub workspace: &'a Workspace,
    /// Says which targets wait for others.
    pub charter: &'a Charter,
    pub terminal: &'a dyn Terminal,
    /// Whether the terminal is told how instances end.
    pub shown: bool,
}

impl Course<'_> {
    /// Returns once every instance is over.
    pub(super) async fn run(
        &self,
        lineup: &mut Lineup,
        round: &mut impl Round,
        hands: &mut impl Hands,
    ) -> Result<()> {
        let mut ready = VecDeque::new();
        loop {
            if self.terminal.is_interrupted() {
                ready.clear();
                lineup.end_waiting(&Stage::Cancelled);
            } else if ready.is_empty() {
                ready = lineup.free(self.charter).into();
            }
            let (mut batch, mut settled) = (Vec::new(), false);
            while batch.len() < hands.room()
                && let Some(identity) = ready.pop_front()
            {
                let Some(instance) = self.workspace.by_identity(&identity) else { continue };
                match round.ask(instance) {
                    Ok(work) => {
                        lineup.start(&identity);
                        batch.push(work);
                    }
                    Err(stage) => {
                        self.end(lineup, &identity, stage);
                        settled = true;
                    }
                }
            }
            hands.start(batch).await?;
            if settled && ready.is_empty() {
                continue;
            }
            let reports = hands.reports().await?;
            if reports.is_empty() {
                return Ok(());
            }
            for report in reports {
                let identity = report.identity.clone();
                self.end(lineup, &identity, round.hear(report));
            }
        }
    }

    fn end(&self, lineup: &mut Lineup, identity: &Identity, stage: Stage) {
        if let Some(place) = lineup.0.get(identity).filter(|_| self.shown) {
            self.terminal.show(&place.instance, &stage);
        }
        lineup.set(identity, stage);
    }
}
