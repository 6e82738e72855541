//! `stackhook affected`

use std::collections::BTreeSet;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;
use stackhook_domain::reference::Reference;
use stackhook_domain::workspace::{Instance, Workspace};

use crate::listing::{Row, note_fleet};
use crate::offline::{Defaults, Offline, refuse};
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The branch or commit that the work tree would be merged into
    #[arg(long, value_name = "REF")]
    base: String,
    /// Print an array of {name, target, engine, depends_on, files, change}
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    defaults: Defaults,
}

#[derive(Serialize)]
struct Affected<'a> {
    #[serde(flatten)]
    row: Row<'a>,
    change: &'static str,
}

pub(crate) fn run(dir: &Path, options: &Options) -> Result<ExitCode> {
    let offline = Offline::open(dir, &options.defaults)?;
    let (base, tip) = offline.work_tree.base_and_tip(&options.base)?;
    let merged =
        offline.resolve(|resolver| resolver.as_merged(&base, &offline.work_tree.tree, &tip))?;
    let merged = offline.present(merged)?.map_err(|problems| refuse(&problems))?;
    let before = match offline.resolve(|resolver| resolver.resolve(&tip))? {
        Some(Ok(workspace)) => workspace,
        Some(Err(_)) => {
            output::note(&format!(
                "the config of {} has errors, so every instance counts as added",
                options.base
            ));
            Workspace::default()
        }
        None => Workspace::default(),
    };

    let affected = affected(&before, &merged);
    if options.json {
        output::json(&affected)?;
    } else if affected.is_empty() {
        output::note("no instance is affected");
    } else {
        let cells = |Affected { row, change }: &Affected<'_>| {
            let [stack, target, engine, upstreams] = row.cells();
            [stack, target, engine, (*change).to_owned(), upstreams]
        };
        let [stack, target, engine, upstreams] = Row::HEADINGS;
        output::table(
            [stack, target, engine, "CHANGE", upstreams],
            &affected.iter().map(cells).collect::<Vec<_>>(),
        )?;
    }
    if !affected.is_empty() {
        note_fleet(&merged);
    }
    Ok(ExitCode::SUCCESS)
}

/// In apply order, then the removals against it.
fn affected<'a>(before: &'a Workspace, after: &'a Workspace) -> Vec<Affected<'a>> {
    let mut changed = BTreeSet::new();
    let mut list = Vec::new();
    for instance in after.instances() {
        let is_changed_output = |reference: &Reference| matches!(reference, Reference::Output { instance, .. } if changed.contains(instance));
        let change = match before.by_identity(&instance.identity) {
            _ if !instance.behind.is_empty() => "behind",
            None => "added",
            Some(old) if old.source != instance.source => "changed",
            Some(_) if instance.references.iter().any(is_changed_output) => "downstream",
            Some(_) => continue,
        };
        changed.insert(&instance.id);
        list.push(Affected { row: Row::of(instance), change });
    }
    let is_gone = |instance: &&Instance| after.by_identity(&instance.identity).is_none();
    let removed = before.instances().iter().rev().filter(is_gone);
    list.extend(removed.map(|instance| Affected { row: Row::of(instance), change: "removed" }));
    list
}
