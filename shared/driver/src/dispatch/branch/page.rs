//! What a branch keeps for the console, and how its run looks there. Pure.

use stackhook_domain::ids::Identity;
use stackhook_domain::policy::Standing;
use stackhook_domain::report::Stage;

use super::Branch;
use super::entry::Entry;
use crate::console::{Life, Line, Offers, RunName, RunView};

impl Branch {
    pub(super) fn note_breach(&mut self, identity: &Identity, breach: Option<Standing>) {
        match breach {
            Some(standing) => self.breaches.insert(identity.clone(), standing),
            None => self.breaches.remove(identity),
        };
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
        let line = |(identity, entry): (&Identity, &Entry)| {
            let row = self.row(identity, entry);
            let may_start = self.broken.is_empty() || entry.is_rolling_back();
            let offers = Offers {
                confirm: may_start && !entry.is_live() && !row.stage.is_moving(),
                cancel: !entry.is_live() && !entry.has_failed(),
            };
            let operation = self.crew.operation(identity).or(entry.operation);
            (row.stage != Stage::UpToDate)
                .then(|| Line::new(identity, &entry.change.commit, row, operation, offers))
        };
        self.ordered().into_iter().filter_map(line).collect()
    }

    /// `None` if it has never had a config.
    pub(crate) fn view(&self, name: &str) -> Option<RunView> {
        let head = self.head.clone().filter(|_| self.basis.is_some() || !self.broken.is_empty())?;
        Some(RunView {
            name: RunName::Branch(name.to_owned()),
            branch: name.to_owned(),
            head,
            author: None,
            life: if self.uncharted.is_some() { Life::Surveying } else { Life::Open },
            problems: self.broken.clone(),
            lines: self.lines(),
        })
    }
}
