//! `stackhook stacks`

use std::collections::BTreeMap;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use stackhook_domain::workspace::Workspace;

use crate::listing::{Row, note_fleet};
use crate::offline::{Defaults, Offline, refuse};
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Print an array of {name, target, engine, depends_on, files}
    #[arg(long)]
    json: bool,
    /// Print the dependencies as a Mermaid flowchart
    #[arg(long, conflicts_with = "json")]
    graph: bool,
    #[command(flatten)]
    defaults: Defaults,
}

pub(crate) fn run(dir: &Path, options: &Options) -> Result<ExitCode> {
    let offline = Offline::open(dir, &options.defaults)?;
    let workspace = offline.current()?.map_err(|problems| refuse(&problems))?;
    let rows = workspace.instances().iter().map(Row::of);
    if options.graph {
        output::print(&mermaid(&workspace))?;
    } else if options.json {
        output::json(&rows.collect::<Vec<_>>())?;
    } else {
        output::table(Row::HEADINGS, &rows.map(|row| row.cells()).collect::<Vec<_>>())?;
    }
    note_fleet(&workspace);
    // Like the cache, it is left to the system.
    std::mem::forget(workspace);
    Ok(ExitCode::SUCCESS)
}

/// Arrows point the way that a change travels. With several targets, each is a box.
fn mermaid(workspace: &Workspace) -> String {
    let instances = workspace.instances();
    let nodes: BTreeMap<_, _> = instances.iter().map(|instance| &instance.id).zip(0..).collect();
    let boxes: BTreeMap<_, _> = workspace.targets.keys().zip(0..).collect();
    let mut by_target = BTreeMap::<_, Vec<_>>::new();
    for (node, instance) in instances.iter().enumerate() {
        by_target.entry(instance.id.target()).or_default().push((node, instance));
    }
    let mut lines = vec!["flowchart LR".to_owned()];
    for (target, number) in &boxes {
        let members = by_target.remove(target.as_str()).into_iter().flatten();
        let members =
            members.map(|(node, instance)| format!("  s{node}[{}]", label(instance.id.stack())));
        if boxes.len() == 1 {
            lines.extend(members);
        } else {
            lines.push(format!("  subgraph t{number} [{}]", label(target)));
            lines.extend(members.map(|line| format!("  {line}")));
            lines.push("  end".to_owned());
        }
    }
    for (node, instance) in instances.iter().enumerate() {
        let upstreams = instance.upstreams.iter().filter_map(|id| nodes.get(id));
        lines.extend(upstreams.map(|upstream: &usize| format!("  s{upstream} --> s{node}")));
    }
    for (number, target) in workspace.targets.values().enumerate() {
        let earlier = target.after.iter().filter_map(|name| boxes.get(name));
        lines.extend(earlier.map(|earlier: &usize| format!("  t{earlier} -.-> t{number}")));
    }
    lines.join("\n") + "\n"
}

/// A name in quotes, with whatever Mermaid could take for markup written as an entity.
fn label(name: &str) -> String {
    let escaped = |c: char| match c {
        '/' | '-' | '_' | '.' | ' ' => c.to_string(),
        _ if c.is_alphanumeric() => c.to_string(),
        _ => format!("#{};", u32::from(c)),
    };
    format!("\"{}\"", name.chars().map(escaped).collect::<String>())
}
