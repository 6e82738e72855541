//! The table of stacks by targets, for a run that has several targets.

use std::collections::BTreeMap;
use std::fmt::Write as _;

use super::group::family;
use super::row::{Row, Stage};
use super::text::{cell, code, count, cut};

const COLUMNS: usize = 8;
const LINES: usize = 30;
const LONGEST_NAME: usize = 60;

/// `None` if all of `rows` are on one target. Many targets go down the side.
pub(super) fn matrix(rows: &[Row]) -> Option<String> {
    let targets = in_order(rows.iter().map(|row| row.instance.target().to_owned()));
    if targets.len() < 2 {
        return None;
    }
    let stacks = in_order(rows.iter().map(|row| family(row.instance.stack())));
    let turned = targets.len() > COLUMNS.max(stacks.len());
    let mut cells = BTreeMap::<[String; 2], BTreeMap<&str, usize>>::new();
    for Row { instance, stage, .. } in rows {
        let (stack, target) = (family(instance.stack()), instance.target().to_owned());
        let place = if turned { [target, stack] } else { [stack, target] };
        *cells.entry(place).or_default().entry(word(stage)).or_default() += 1;
    }
    let (stacks, targets) = (("Stack", stacks), ("Target", targets));
    let (side, top) = if turned { (targets, stacks) } else { (stacks, targets) };
    let name = |name: &str| cell(&code(&cut(name, LONGEST_NAME)));
    let columns = || top.1.iter().take(COLUMNS);
    let heads: String = columns().map(|column| format!(" {} |", name(column))).collect();
    let rule = " --- |".repeat(columns().count() + 1);
    let mut text = format!("| {} |{heads}\n|{rule}\n", side.0);
    for line in side.1.iter().take(LINES) {
        _ = write!(text, "| {} |", name(line));
        for column in columns() {
            let words = cells.get(&[line.clone(), column.clone()]);
            _ = write!(text, " {} |", words.map(tally).unwrap_or_default());
        }
        text.push('\n');
    }
    for ((noun, names), shown) in [(&side, LINES), (&top, COLUMNS)] {
        if names.len() > shown {
            let more = count(names.len() - shown, &format!("more {}", noun.to_lowercase()));
            _ = writeln!(text, "\nNot in this table: {more}.");
        }
    }
    Some(text + "\n")
}

/// Each name once, in the order of its first appearance.
fn in_order(names: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = std::collections::BTreeSet::new();
    names.filter(|name| seen.insert(name.clone())).collect()
}

fn tally(words: &BTreeMap<&str, usize>) -> String {
    let alone = words.values().sum::<usize>() == 1;
    let part = |(word, number): (&&str, &usize)| match alone {
        true => (*word).to_owned(),
        false => format!("{number} {word}"),
    };
    words.iter().map(part).collect::<Vec<_>>().join(", ")
}

fn word(stage: &Stage) -> &'static str {
    match stage {
        Stage::Failed(_) => "**failed**",
        Stage::Behind(_) => "**behind**",
        Stage::Gated(_) => "**to confirm**",
        Stage::Cancelled => "cancelled",
        Stage::Skipped(_) => "skipped",
        Stage::Waiting(_) => "waiting",
        Stage::Planning(_) => "planning",
        Stage::Applying(_) => "applying",
        Stage::Planned => "planned",
        Stage::Kept => "kept",
        Stage::Applied => "applied",
        Stage::UpToDate => "up to date",
        Stage::Pinned(_) | Stage::WorkTree(_) => "pinned",
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ids::InstanceId;

    fn row(name: &str, stage: Stage) -> Row {
        Row { instance: InstanceId::new(name), stage, plan: None, upstreams: Vec::new() }
    }

    #[test]
    fn stacks_stand_by_targets_if_there_are_several() {
        let rows = [
            row("t/a@eu", Stage::Applied),
            row("t/b@eu", Stage::Failed("no".into())),
            row("a|b@us", Stage::Planned),
        ];
        assert_eq!(matrix(&rows[..2]), None);
        let expected = "| Stack | `eu` | `us` |\n| --- | --- | --- |\n\
                        | `t/*` | 1 **failed**, 1 applied |  |\n| `a\\|b` |  | planned |\n\n";
        assert_eq!(matrix(&rows).unwrap(), expected);
    }

    #[test]
    fn a_large_fleet_goes_down_the_side_and_is_cut() {
        let name = |at: usize| format!("s{}@t{}", at % 10, at / 10);
        let text = matrix(&Vec::from_iter((0..2000).map(|at| row(&name(at), Stage::Applied))));
        let text = text.unwrap();
        assert!(text.starts_with("| Target | `s0` |") && text.len() < 4000, "{text}");
        assert!(text.contains("170 more targets") && text.contains("2 more stacks"), "{text}");
    }
}
