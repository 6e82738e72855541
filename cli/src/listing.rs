//! The list of instances that `stacks` and `affected` print.

use serde::Serialize;
use stackhook_domain::problem::listed;
use stackhook_domain::workspace::{Input, Instance, Workspace};

use crate::output;

/// How many upstreams a row of the table names.
const NAMED_UPSTREAMS: usize = 5;

/// One instance, as `--json` gives it.
#[derive(Serialize)]
pub(crate) struct Row<'a> {
    name: &'a str,
    target: &'a str,
    engine: &'a str,
    /// As a config would name them: with `@TARGET` only if that differs.
    depends_on: Vec<&'a str>,
    files: Vec<&'a str>,
}

impl<'a> Row<'a> {
    pub(crate) const HEADINGS: [&'static str; 4] = ["STACK", "TARGET", "ENGINE", "DEPENDS ON"];

    pub(crate) fn of(instance: &'a Instance) -> Self {
        let target = instance.id.target();
        let upstreams = instance.upstreams.iter();
        let files = instance.inputs.iter().filter_map(|input| match input {
            Input::File(path) => Some(path.as_str()),
            Input::Entry(_) | Input::Target(_) => None,
        });
        Self {
            name: instance.id.stack(),
            target,
            engine: instance.identity.engine(),
            depends_on: upstreams
                .map(|id| if id.target() == target { id.stack() } else { id.as_str() })
                .collect(),
            files: files.collect(),
        }
    }

    /// The cells under [`Row::HEADINGS`].
    pub(crate) fn cells(&self) -> [String; 4] {
        let upstreams = match self.depends_on.split_at_checked(NAMED_UPSTREAMS) {
            Some((named, rest @ [_, ..])) => {
                format!("{} and {} more", named.join(", "), rest.len())
            }
            _ => self.depends_on.join(", "),
        };
        [self.name.to_owned(), self.target.to_owned(), self.engine.to_owned(), upstreams]
    }
}

/// Says where the list stands for what only an installation knows.
pub(crate) fn note_fleet(workspace: &Workspace) {
    for (entry, discovery) in &workspace.discoveries {
        output::note(&format!("the target {entry} stands for {}", discovery.query));
    }
    if !workspace.placements.is_empty() {
        let stacks = listed(workspace.placements.keys().map(String::as_str));
        output::note(&format!("`placement` chooses among the targets listed for {stacks}"));
    }
}
