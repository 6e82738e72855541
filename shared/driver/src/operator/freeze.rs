//! Freezing and thawing a repository's stacks.

use stackhook_domain::command::Selection;
use stackhook_domain::digest::Hasher;
use stackhook_domain::ids::Repo;
use stackhook_domain::problem::{listed, quoted};
use stackhook_domain::rules::{Freeze, Freezes};

use super::{choose, status};
use crate::Platform;
use crate::error::Result;
use crate::history::{self, Event, Found, Kind, Trail};
use crate::names::{self, RunId};
use crate::record::update;

/// With these, the freezes fit in one item.
const MOST_FREEZES: usize = 100;
const LONGEST_REASON: usize = 500;

/// The freezes that are in force.
pub async fn freezes(platform: &Platform, repo: &Repo) -> Result<Freezes> {
    platform.freezes(repo).await
}

/// Stops applies and heals of `stacks` that have not begun to change their target.
pub async fn freeze(
    platform: &Platform,
    repo: &Repo,
    stacks: &Selection,
    by: &str,
    reason: &str,
) -> Result<Found<()>> {
    set(platform, repo, stacks, by, reason, false).await
}

/// The same for one name or glob, or for every stack. It leaves an operator's freeze as it is.
pub(crate) async fn freeze_from_console(
    platform: &Platform,
    repo: &Repo,
    stacks: Option<&str>,
    by: &str,
    reason: &str,
) -> Result<Found<()>> {
    let stacks = Selection(stacks.map(str::to_owned).into_iter().collect());
    set(platform, repo, &stacks, by, reason, true).await
}

async fn set(
    platform: &Platform,
    repo: &Repo,
    stacks: &Selection,
    by: &str,
    reason: &str,
    console: bool,
) -> Result<Found<()>> {
    let reason = reason.trim();
    if reason.is_empty() || reason.chars().count() > LONGEST_REASON {
        return Ok(Err(format!("give a reason of 1 to {LONGEST_REASON} characters")));
    }
    if !stacks.is_everything()
        && let Err(refusal) = choose(&status(platform, repo).await?, stacks)
    {
        return Ok(Err(refusal));
    }
    let mut patterns: Vec<_> = stacks.0.iter().cloned().map(Some).collect();
    patterns.extend(stacks.is_everything().then_some(None));
    let add = |freezes: &mut Freezes| {
        let mut all = freezes.0.clone();
        for stacks in patterns.iter().cloned() {
            if console && all.iter().any(|freeze| freeze.stacks == stacks && !freeze.console) {
                return Err("an operator has frozen that already".to_owned());
            }
            all.retain(|freeze| freeze.stacks != stacks);
            let (reason, by, since) = (reason.to_owned(), by.to_owned(), platform.now());
            all.push(Freeze { stacks, reason, by, since, console });
        }
        if all.len() > MOST_FREEZES {
            return Err(format!("a repository can have {MOST_FREEZES} freezes; use a glob"));
        }
        freezes.0 = all;
        Ok(())
    };
    if let Err(refusal) = update(platform, &names::freezes(repo), add).await? {
        return Ok(Err(refusal));
    }
    let (asked_by, reason) = (Some(by.to_owned()), Some(reason.to_owned()));
    let trail = Trail { kind: Kind::Freeze, asked_by, reason, ..Trail::default() };
    note(platform, repo, format!("froze {}", named(&patterns)), trail).await.map(Ok)
}

/// Lifts the freezes that were given as `stacks`, or all. Returns those that stay.
pub async fn thaw(
    platform: &Platform,
    repo: &Repo,
    stacks: &Selection,
    by: &str,
) -> Result<Found<Freezes>> {
    let freezes = platform.freezes(repo).await?.0;
    let given: Vec<_> = freezes.iter().map(|freeze| freeze.stacks.clone()).collect();
    if let Some(unknown) = stacks.0.iter().find(|text| !given.contains(&Some((*text).clone()))) {
        return Ok(Err(match given.is_empty() {
            true => "nothing is frozen".to_owned(),
            false => format!(
                "no freeze was given as {}; there is one on {}. Name a freeze as it was given, or \
                 none to lift all",
                quoted(unknown),
                named(&given)
            ),
        }));
    }
    let is_lifted = |pattern: &Option<String>| {
        stacks.is_everything() || pattern.as_ref().is_some_and(|text| stacks.0.contains(text))
    };
    let lifted: Vec<_> = given.into_iter().filter(is_lifted).collect();
    lift(platform, repo, &lifted, by, false).await.map(Ok)
}

/// Lifts the freeze that was set in the console as `stacks`. An operator's is not for it to lift.
pub(crate) async fn thaw_from_console(
    platform: &Platform,
    repo: &Repo,
    stacks: Option<&str>,
    by: &str,
) -> Result<Found<()>> {
    let freezes = platform.freezes(repo).await?.0;
    match freezes.into_iter().find(|freeze| freeze.stacks.as_deref() == stacks) {
        Some(freeze) if freeze.console => {
            lift(platform, repo, &[freeze.stacks], by, true).await.map(|_| Ok(()))
        }
        Some(_) => Ok(Err("an operator set that freeze, so only `stackhook thaw` lifts it".into())),
        None => Ok(Err("that freeze has been lifted already".into())),
    }
}

async fn lift(
    platform: &Platform,
    repo: &Repo,
    lifted: &[Option<String>],
    by: &str,
    console: bool,
) -> Result<Freezes> {
    if !lifted.is_empty() {
        // On record first, so that nothing is ever let through off the record.
        let trail = Trail { kind: Kind::Thaw, asked_by: Some(by.to_owned()), ..Trail::default() };
        note(platform, repo, format!("thawed {}", named(lifted)), trail).await?;
    }
    let lift = |freezes: &mut Freezes| {
        freezes.0.retain(|freeze| !lifted.contains(&freeze.stacks) || (console && !freeze.console));
        freezes.clone()
    };
    let left = update(platform, &names::freezes(repo), lift).await?;
    // What waits also looks by itself now and then, so these are only hints.
    let branches = platform.table.list(&names::branches(repo)).await?;
    let runs = branches.into_iter().map(|(key, _)| key).chain([RunId::Scan(repo.clone()).key()]);
    platform.wake(runs.collect::<Vec<_>>()).await?;
    Ok(left)
}

fn named(patterns: &[Option<String>]) -> String {
    match patterns.contains(&None) {
        true => "every stack".to_owned(),
        false => listed(patterns.iter().flatten().map(String::as_str)),
    }
}

async fn note(platform: &Platform, repo: &Repo, detail: String, trail: Trail) -> Result<()> {
    let id = Hasher::new("freeze").field(platform.clock.random().to_be_bytes()).finish();
    history::note(platform, &Event { id, repo: repo.clone(), instance: None, detail, trail }).await
}
