//! A copy runs the request's code, which can leak what it is given. So it waits for an approval
//! if it asks for a secret that the default branch's copy lacks, or has only for applies.

use std::sync::Arc;

use stackhook_domain::reference::Reference;
use stackhook_domain::workspace::{Instance, Workspace};

use super::{Run, Wish};
use crate::dispatch::access::{Access, approvers_of_head};
use crate::error::Result;
use crate::ports::forge::User;

/// Finds the secrets that copies wait for, asking the forge each question once.
#[derive(Default)]
pub(super) struct Warden {
    /// The copies as the default branch would make them; none while it has errors.
    trusted: Option<Arc<Workspace>>,
    approvers: Option<Vec<User>>,
    access: Access,
}

impl Warden {
    /// The secrets that `copy` may not have yet.
    pub(super) async fn withheld(
        &mut self,
        run: &Run<'_>,
        wish: &Wish,
        copy: &Instance,
    ) -> Result<Vec<String>> {
        let cx = &run.cx;
        let mut asked: Vec<_> = copy.references.iter().filter(|it| it.is_secret()).collect();
        if asked.is_empty() {
            return Ok(Vec::new());
        }
        let trusted = match &self.trusted {
            Some(trusted) => trusted,
            None => self.trusted.insert(trusted(run).await?),
        };
        if let Some(known) = trusted.counterpart(copy) {
            asked.retain(|it| !known.references.contains(it) || known.reserved.contains(it));
        }
        if asked.is_empty() {
            return Ok(Vec::new());
        }
        let approvers = match &self.approvers {
            Some(approvers) => approvers,
            None => {
                let found = approvers_of_head(cx, run.number, &wish.head, wish.since).await?;
                self.approvers.insert(found)
            }
        };
        let labels = trusted.targets.get(copy.id.target()).map(|target| target.labels.clone());
        let rules = trusted.rule_book.rules_for(&copy.id, &labels.unwrap_or_default());
        if self.access.count(cx, &rules.approvers, approvers).await? > 0 {
            return Ok(Vec::new());
        }
        Ok(asked.into_iter().map(Reference::to_string).collect())
    }
}

async fn trusted(run: &Run<'_>) -> Result<Arc<Workspace>> {
    let Some(tip) = run.default_tip().await? else { return Ok(Arc::default()) };
    let reading = run.cx.library.review(run.cx.repo(), &tip, run.number).await?;
    Ok(reading.workspace().unwrap_or_default())
}
