//! A run in one line, for its commit status and the top of its comment.

use std::collections::BTreeMap;

use super::Voice;
use super::row::{Row, Stage, Wait};
use super::text::{count, one_line};
use crate::plan::{Effect, Plan, Verb};

/// Where a run stands as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// Work is under way.
    Moving,
    /// Nothing moves until a person acts or a hold ends.
    Parked,
    /// It is over, and something is not as it should be.
    Failed,
    /// It is over, and all is well.
    Succeeded,
}

/// A run's standing, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    /// Where it stands.
    pub standing: Standing,
    /// Plain text. It does not change with mere progress, as every change costs a forge write.
    pub line: String,
}

impl Summary {
    /// Sums up `rows`.
    pub fn of(rows: &[Row], voice: &Voice) -> Self {
        let first = |test: fn(&Stage) -> bool| {
            let matching = || rows.iter().filter(|row| test(&row.stage));
            let worst = matching().min_by_key(|row| &row.stage)?;
            Some(line_for(worst, matching().count() - 1, voice))
        };
        let (standing, line) = if rows.iter().any(|row| row.stage.is_moving()) {
            let checks = first(|stage| matches!(stage, Stage::Waiting(Wait::Checks(_))));
            (Standing::Moving, checks.unwrap_or_else(|| "In progress".into()))
        } else if let Some(line) = first(Stage::is_bad) {
            (Standing::Failed, line)
        } else if let Some(line) = first(Stage::is_parked) {
            (Standing::Parked, line)
        } else if let Some(line) = first(|stage| !stage.is_good()) {
            // What they wait for is in another report, and may take days.
            (Standing::Parked, line)
        } else {
            (Standing::Succeeded, success_line(rows, voice))
        };
        Self { standing, line }
    }
}

fn line_for(row: &Row, others: usize, voice: &Voice) -> String {
    let name = match others {
        0 => row.instance.label().to_owned(),
        _ => format!("{} (and {others} more)", row.instance.label()),
    };
    one_line(&match &row.stage {
        Stage::Failed(cause) => format!("{name} failed: {cause}"),
        stage => format!("{name}: {}", stage.describe(str::to_owned, voice)),
    })
}

fn success_line(rows: &[Row], voice: &Voice) -> String {
    let changing = || rows.iter().filter_map(|row| row.plan.as_ref()).filter(|plan| plan.changes());
    let kept = rows.iter().filter(|row| row.stage == Stage::Kept).count();
    let mut parts = Vec::new();
    if changing().next().is_some() {
        parts.push(format!("{}: {}", count(changing().count(), "instance"), totals(changing())));
    }
    if kept > 0 {
        parts.push(format!("{} removed from the config and kept", count(kept, "instance")));
    }
    let mut pinned =
        rows.iter().filter(|row| matches!(row.stage, Stage::Pinned(_) | Stage::WorkTree(_)));
    if let Some(first) = pinned.next() {
        // It goes first, since forges cut the line short.
        parts.insert(0, line_for(first, pinned.count(), voice));
    }
    if parts.is_empty() { "No changes".into() } else { parts.join("; ") }
}

/// `1 create, 2 updates`, over all of `plans`.
pub fn totals<'a>(plans: impl IntoIterator<Item = &'a Plan>) -> String {
    let mut verbs = BTreeMap::<Verb, usize>::new();
    let (mut deleted, mut recreated, mut changed) = (0, 0, false);
    for plan in plans {
        deleted += usize::from(plan.effect == Effect::Delete);
        recreated += usize::from(plan.effect == Effect::Recreate);
        changed |= plan.changes();
        for action in &plan.actions {
            *verbs.entry(action.verb).or_default() += 1;
        }
    }
    let whole = [(deleted, "deleted"), (recreated, "deleted and created again")];
    let whole = whole.into_iter().filter(|(number, _)| *number > 0);
    let parts: Vec<_> = whole
        .map(|(number, fate)| format!("{} {fate}", count(number, "stack")))
        .chain(verbs.into_iter().map(|(verb, number)| count(number, noun(verb))))
        .collect();
    match (parts.is_empty(), changed) {
        (false, _) => parts.join(", "),
        (true, true) => "settings or outputs only".into(),
        (true, false) => "no changes".into(),
    }
}

fn noun(verb: Verb) -> &'static str {
    match verb {
        Verb::Create => "create",
        Verb::Import => "import",
        Verb::Update => "update",
        Verb::MayReplace => "possible replacement",
        Verb::Replace => "replacement",
        Verb::Delete => "delete",
    }
}
