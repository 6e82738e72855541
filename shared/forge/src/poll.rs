//! What has changed since the last poll.
//!
//! A time alone cannot mark the place: forges count whole seconds, and commit changes out of order.
//! So each poll reads a little way back, and the cursor lists what it has seen of that stretch.

use std::collections::BTreeSet;
use std::time::Duration;

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha1::{Digest as _, Sha1};
use stackhook_domain::ids::{Repo, Thread};
use stackhook_domain::time::Timestamp;
use stackhook_driver::ports::forge::{Activity, Result};

use crate::http::Pages;
use crate::time;

const VERSION: u32 = 1;
/// Longer than the minute for which GitLab may leave a changed request's time as it is.
const OVERLAP: Duration = Duration::from_secs(120);
/// A request can change again within its second and look the same, so it is not yet called seen.
const SETTLING: Duration = Duration::from_secs(2);
/// In a burst the overlap shrinks to this many changes, to keep the cursor small.
const MOST_SEEN: usize = 200;
/// Few enough for a cheap idle poll.
pub(crate) const PAGE_SIZE: usize = 20;

/// A request in one of its states, or a comment.
pub(crate) struct Change {
    pub(crate) at: Timestamp,
    /// Tells it from every other.
    pub(crate) key: String,
    /// Where to look; `None` if it is of no interest.
    pub(crate) thread: Option<Thread>,
}

/// The changes from some time on.
pub(crate) struct Changes {
    pub(crate) list: Vec<Change>,
    /// When the list was begun, by the forge's clock.
    pub(crate) date: Timestamp,
}

impl Default for Changes {
    fn default() -> Self {
        Self { list: Vec::new(), date: time::now() }
    }
}

/// A forge's lists of changes. They may go further back than `from`.
#[async_trait]
pub(crate) trait Feeds: Sync {
    async fn open_requests(&self, repo: &Repo) -> Result<Vec<u64>>;

    /// With no `from`, those of the last moments.
    async fn request_changes(&self, repo: &Repo, from: Option<Timestamp>) -> Result<Changes>;

    async fn comment_changes(&self, repo: &Repo, from: Timestamp) -> Result<Changes>;
}

#[derive(Serialize, Deserialize)]
struct Cursor {
    version: u32,
    requests: Mark,
    comments: Mark,
}

/// All before `from` is dealt with, and of the rest, what is in `seen`.
#[derive(Serialize, Deserialize)]
struct Mark {
    from: Timestamp,
    seen: BTreeSet<String>,
}

pub(crate) async fn activity(
    feeds: &dyn Feeds,
    repo: &Repo,
    cursor: Option<&str>,
) -> Result<Activity> {
    let known = cursor.and_then(|text| serde_json::from_str::<Cursor>(text).ok());
    let known = known.filter(|cursor| cursor.version == VERSION);
    let first = known.is_none();

    let changes = feeds.request_changes(repo, known.as_ref().map(|c| c.requests.from)).await?;
    let start = || Mark { from: changes.date - OVERLAP, seen: BTreeSet::new() };
    let mut cursor =
        known.unwrap_or_else(|| Cursor { version: VERSION, requests: start(), comments: start() });
    let changed = cursor.requests.advance(changes, SETTLING);
    let comments = feeds.comment_changes(repo, cursor.comments.from).await?;
    let commented = cursor.comments.advance(comments, Duration::ZERO);

    // Listed last, so that a request opened meanwhile is here or in the next poll.
    let requests = if first {
        feeds.open_requests(repo).await?.into_iter().collect::<BTreeSet<_>>()
    } else {
        changed
            .into_iter()
            .map(|(Thread::Request(number) | Thread::Issue(number))| number)
            .collect()
    };
    Ok(Activity {
        requests: requests.into_iter().collect(),
        commented: commented.into_iter().collect(),
        cursor: serde_json::to_string(&cursor).unwrap_or_default(),
    })
}

/// Reads a list that is sorted newest first, back to `from`.
///
/// What changes meanwhile moves to the front, where the next poll finds it, and only pushes the
/// rest to later pages. Sorted the other way, it would pull them onto pages already read.
pub(crate) async fn newest_first<T: DeserializeOwned>(
    mut pages: Pages<'_>,
    mut from: Option<Timestamp>,
    change: impl Fn(T) -> Change,
) -> Result<Changes> {
    let (mut list, mut date) = (Vec::new(), None);
    while let Some(page) = pages.next().await? {
        date.get_or_insert(page.date);
        let from = *from.get_or_insert(page.date - OVERLAP);
        list.extend(page.items.into_iter().map(&change));
        if list.last().is_some_and(|oldest| oldest.at < from) {
            break;
        }
    }
    Ok(Changes { list, date: date.unwrap_or_else(time::now) })
}

/// Reads a list that the forge has cut to the right stretch of time.
pub(crate) async fn whole<T: DeserializeOwned>(
    pages: Pages<'_>,
    change: impl Fn(T) -> Change,
) -> Result<Changes> {
    newest_first(pages, Some(Timestamp::default()), change).await
}

impl Mark {
    /// Moves past `changes`, and gives the threads of the new ones. Those younger than
    /// `settling` will count as new once more.
    fn advance(&mut self, changes: Changes, settling: Duration) -> BTreeSet<Thread> {
        let Changes { list: mut changes, date } = changes;
        changes.retain(|change| change.at >= self.from);
        changes.sort_by_key(|change| std::cmp::Reverse(change.at));
        if let Some(newest) = changes.first() {
            // A change dated in the future must not hide those that really come next.
            self.from = self.from.max(newest.at.min(date) - OVERLAP);
        }
        changes.retain(|change| change.thread.is_some());
        let new = changes.iter().filter(|change| !self.seen.contains(&change.print()));
        let threads = new.filter_map(|change| change.thread).collect();

        changes.retain(|change| date.since(change.at) >= settling);
        if let Some(last) = changes.get(MOST_SEEN) {
            self.from = self.from.max(last.at);
        }
        self.seen = changes.iter().filter(|c| c.at >= self.from).map(Change::print).collect();
        threads
    }
}

impl Change {
    fn print(&self) -> String {
        let hash = Sha1::digest(format!("{} {}", self.at.0, self.key));
        hex::encode(hash.get(..6).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changes(list: &[(u64, u64)]) -> Vec<Change> {
        let change = |&(number, second): &(u64, u64)| Change {
            at: Timestamp(second * 1000),
            key: number.to_string(),
            thread: Some(Thread::Request(number)),
        };
        list.iter().map(change).collect()
    }

    fn poll(mark: &mut Mark, list: &[(u64, u64)], now: u64) -> Vec<Thread> {
        let changes = Changes { list: changes(list), date: Timestamp(now * 1000) };
        mark.advance(changes, SETTLING).into_iter().collect()
    }

    fn start() -> Mark {
        Mark { from: Timestamp(0), seen: BTreeSet::new() }
    }

    #[test]
    fn a_change_in_a_second_already_polled_or_committed_late_is_found() {
        let mut mark = start();
        assert_eq!(poll(&mut mark, &[(1, 1000)], 1010), [Thread::Request(1)]);
        let all = [(1, 1000), (2, 1000), (3, 950)];
        assert_eq!(poll(&mut mark, &all, 1020), [Thread::Request(2), Thread::Request(3)]);
        assert_eq!(poll(&mut mark, &all, 1030), []);
    }

    #[test]
    fn a_request_polled_within_its_second_is_given_again() {
        let mut mark = start();
        assert_eq!(poll(&mut mark, &[(1, 1000)], 1000), [Thread::Request(1)]);
        assert_eq!(poll(&mut mark, &[(1, 1000)], 1060), [Thread::Request(1)]);
        assert_eq!(poll(&mut mark, &[(1, 1000)], 1120), []);
    }

    #[test]
    fn a_change_dated_in_the_future_hides_nothing() {
        let mut mark = start();
        poll(&mut mark, &[(1, 9000)], 1000);
        assert!(poll(&mut mark, &[(1, 9000), (2, 1001)], 1060).contains(&Thread::Request(2)));
    }

    #[test]
    fn a_burst_is_given_once_and_leaves_a_small_cursor() {
        let burst: Vec<_> = (0..1000).map(|number| (number, 1000 + number / 20)).collect();
        let mut mark = start();
        assert_eq!(poll(&mut mark, &burst, 1100).len(), 1000);
        assert!(mark.seen.len() <= MOST_SEEN + 20);
        assert_eq!(poll(&mut mark, &burst, 1160), []);
    }
}
