//! What people are told of a branch: what has failed, and what waits for long.

use stackhook_domain::ids::Identity;
use stackhook_domain::report::Stage;

use super::entry::{Entry, Goal};
use super::{Branch, Run};
use crate::error::Result;
use crate::notification::{Matter, Notification};

impl Run<'_> {
    pub(super) async fn announce(&self, state: &mut Branch) -> Result<()> {
        // Until a merge has handed over, its instances lack what it showed and who approved.
        if state.expected.is_some() {
            return Ok(());
        }
        let entries = state.ordered().into_iter();
        let news = entries.filter_map(|(identity, entry)| self.news_of(state, identity, entry));
        let unlisted = state.discovery_failures(false).into_iter().map(|detail| {
            Notification::new(Matter::Failure, self.cx.repo(), None, None, &detail, self.cx.now())
        });
        let news = self.news_of_errors(state).into_iter().chain(unlisted).chain(news).collect();
        state.told.tell(self.cx.platform, self.cx.repo(), news).await
    }

    fn news_of_errors(&self, state: &Branch) -> Option<Notification> {
        let first = state.broken.first()?;
        let detail = format!(
            "Nothing is applied from {} until its errors are fixed. {}:{}: {}",
            self.name, first.file, first.line, first.message
        );
        let (repo, head) = (self.cx.repo(), state.head.as_ref());
        Some(Notification::new(Matter::Failure, repo, None, head, &detail, self.cx.now()))
    }

    fn news_of(&self, state: &Branch, identity: &Identity, entry: &Entry) -> Option<Notification> {
        let (matter, detail) = match entry.stage(identity, &state.crew) {
            // A deletion has told of its failure itself, under the commit that was deployed.
            Stage::Failed(_) if entry.goal != Goal::Present && entry.last.is_some() => return None,
            Stage::Failed(cause) => (Matter::Failure, cause),
            stage if stage.is_parked() => {
                (Matter::Wait, stage.describe(str::to_owned, &self.cx.voice()))
            }
            _ => return None,
        };
        let (repo, instance, commit) = (self.cx.repo(), &entry.instance, &entry.change.commit);
        let mut audiences = state.audiences.iter();
        let request = audiences.rfind(|(_, it)| it.open.contains_key(identity)).map(|(n, _)| *n);
        let news =
            Notification::new(matter, repo, Some(instance), Some(commit), &detail, self.cx.now());
        Some(Notification { request, ..news })
    }
}
