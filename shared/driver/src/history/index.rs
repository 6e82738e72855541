//! The names of a repository's entries, which say enough to search them without reading any.
//!
//! A name is `history/REPO/AGE-ID-VERDICT-INSTANCE.json`. `AGE` counts down, so the newest is first.

use std::collections::BTreeSet;

use stackhook_domain::ids::{InstanceId, Repo};
use stackhook_domain::time::Timestamp;

use super::Entry;
use crate::error::Result;
use crate::{Platform, names};

/// The last millisecond that has 13 digits, in the year 2286.
const END_OF_TIME: u64 = 9_999_999_999_999;
/// A longer name of an instance is left out, so that the whole stays within S3's limit.
const LONGEST_INSTANCE: usize = 400;

pub(super) fn name(repo: &Repo, entry: &Entry) -> String {
    let fits = |id: &&str| id.len() <= LONGEST_INSTANCE && !id.contains(char::is_control);
    let instance = entry.instance.as_ref().map(InstanceId::as_str).filter(fits);
    format!(
        "{}{}-{}-{}-{}.json",
        names::history(repo),
        age(entry.ended),
        entry.id,
        entry.verdict.word(),
        instance.unwrap_or_default()
    )
}

/// How the name of an entry that ended at `time` starts.
pub(super) fn age(time: Timestamp) -> String {
    format!("{:013}", END_OF_TIME.saturating_sub(time.0))
}

/// What an entry's name says of it.
pub(super) struct Line {
    pub object: String,
    pub id: String,
    verdict: String,
    /// `None` if only the entry itself can tell.
    pub instance: Option<InstanceId>,
}

impl Line {
    fn of(prefix: &str, object: &str) -> Option<Self> {
        let mut parts = object.strip_prefix(prefix)?.strip_suffix(".json")?.splitn(4, '-');
        parts.next()?.parse::<u64>().ok()?;
        let (id, verdict, instance) = (parts.next()?, parts.next()?, parts.next()?);
        let instance = (!instance.is_empty()).then(|| InstanceId::new(instance));
        Some(Self { object: object.into(), id: id.into(), verdict: verdict.into(), instance })
    }
}

/// Reads the names a page at a time, newest first.
pub(super) struct Index<'a> {
    platform: &'a Platform,
    prefix: String,
    after: Option<String>,
    /// A step that ran twice has left two entries that say the same.
    seen: BTreeSet<(String, String)>,
}

impl<'a> Index<'a> {
    pub(super) fn of(platform: &'a Platform, repo: &Repo) -> Self {
        Self { platform, prefix: names::history(repo), after: None, seen: BTreeSet::new() }
    }

    /// Leaves out the names up to `start`, which lacks their common prefix.
    pub(super) fn after(self, start: Option<&str>) -> Self {
        Self { after: start.map(|start| format!("{}{start}", self.prefix)), ..self }
    }

    pub(super) async fn next_page(&mut self) -> Result<Option<Vec<Line>>> {
        let objects = self.platform.objects.list(&self.prefix, self.after.as_deref()).await?;
        let Some(last) = objects.last() else { return Ok(None) };
        self.after = Some(last.clone());
        let lines = objects.iter().filter_map(|object| Line::of(&self.prefix, object));
        let lines = lines.filter(|line| self.seen.insert((line.id.clone(), line.verdict.clone())));
        Ok(Some(lines.collect()))
    }
}
