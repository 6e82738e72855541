//! How a request's run looks in the console.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use stackhook_domain::ids::{Identity, Repo};
use stackhook_domain::report::Row;

use super::{Finding, Life, RequestRecord};
use crate::Platform;
use crate::console::{self, Line, Offers, RunName, RunView};
use crate::error::Result;
use crate::names::{self, RunId};
use crate::record::state_of;

/// The open requests that touch a stack or hold one, oldest first. Those have a watch, so the
/// records of the many that have ended are not read.
pub(crate) async fn open(platform: &Platform, repo: &Repo) -> Result<Vec<(u64, RequestRecord)>> {
    let watches = platform.table.list(&names::watches(repo)).await?;
    let numbers: BTreeSet<u64> = watches.iter().filter_map(|it| it.0.name.parse().ok()).collect();
    let keys: Vec<_> = numbers.iter().map(|&n| RunId::Request(repo.clone(), n).key()).collect();
    let items = if keys.is_empty() { Vec::new() } else { platform.table.get(&keys).await? };
    let mut reads = Vec::new();
    for ((number, key), item) in numbers.into_iter().zip(keys).zip(items) {
        reads.extend(item.map(|item| async move {
            Result::Ok(state_of(platform, &key, &item).await?.map(|state| (number, state)))
        }));
    }
    Ok(try_join_all(reads).await?.into_iter().flatten().collect())
}

impl RequestRecord {
    /// The instances that it holds, or may.
    pub(crate) fn holds(&self) -> &BTreeSet<Identity> {
        &self.holds
    }

    /// The crew forgets an operation when it ends, and its entry still leads to its plan and log.
    pub(super) fn note_operations(&mut self) {
        for (identity, id) in self.crew.operations() {
            if let Some(entry) = self.entries.get_mut(identity) {
                entry.operation = Some(id);
            }
        }
    }

    pub(super) fn lines(&self) -> Vec<Line> {
        let open = self.life == Life::Open;
        let line = |(identity, row): (Identity, Row)| {
            let (entry, view) = (self.entries.get(&identity)?, self.view.as_ref()?);
            let offers = Offers {
                confirm: open && entry.awaits_apply() && row.plan.is_some(),
                cancel: open && (entry.is_applying() || !entry.is_decided()),
            };
            let operation = self.crew.operation(&identity).or(entry.operation);
            Some(Line::new(&identity, &view.head, row, operation, offers))
        };
        self.rows().into_iter().filter_map(line).collect()
    }

    /// `None` if the forge has not been read yet.
    pub(crate) fn page(&self, number: u64) -> Option<RunView> {
        let view = self.view.as_ref()?;
        let life = match (&self.life, &self.finding) {
            (Life::Merged { .. } | Life::HandedOver, _) => console::Life::Merged,
            (Life::Closed, _) => console::Life::Closed,
            (Life::Open, Finding::Uninvited(_)) => console::Life::Uninvited,
            (Life::Open, Finding::Surveying) => console::Life::Surveying,
            (Life::Open, _) => console::Life::Open,
        };
        let problems = match &self.finding {
            Finding::Broken(problems) if life == console::Life::Open => problems.clone(),
            _ => Vec::new(),
        };
        Some(RunView {
            name: RunName::Request(number),
            branch: view.branch.clone(),
            head: view.head.clone(),
            author: Some(view.author.login.clone()),
            life,
            problems,
            lines: self.lines(),
        })
    }
}
