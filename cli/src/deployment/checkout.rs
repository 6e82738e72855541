//! The work tree, as the driver asks about it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use stackhook_domain::ids::Sha;
use stackhook_driver::work_tree::Checkout;

use crate::offline::Offline;

pub(super) struct Files<'a> {
    offline: &'a Offline,
    /// Git is asked about each commit once.
    contained: RefCell<BTreeMap<Sha, bool>>,
}

impl<'a> Files<'a> {
    pub(super) fn of(offline: &'a Offline) -> Self {
        Self { offline, contained: RefCell::default() }
    }
}

impl Checkout for Files<'_> {
    fn read(&self, files: &[(String, Sha)]) -> Result<Vec<Arc<[u8]>>, String> {
        self.offline.read(files).map_err(|error| format!("{error:#}"))
    }

    fn contains(&self, commit: &Sha) -> bool {
        let ask = || self.offline.work_tree.contains(commit);
        *self.contained.borrow_mut().entry(commit.clone()).or_insert_with(ask)
    }
}
