//! One template's text, and all that follows from it alone. It is read once and shared.

use std::collections::HashSet;
use std::mem::discriminant;

use stackhook_domain::model::Checked;
use stackhook_domain::problem::{Location, Problem};
use stackhook_domain::yaml::{self, Node, Value};

use super::findings::Findings;
use super::package::sites::{self, Site};
use super::stack_input;
use super::template::{Template, lint};

/// A template that has no error of its own.
#[derive(Debug)]
pub(super) struct Document {
    /// As its author wrote it, less a byte order mark.
    pub(super) text: String,
    pub(super) root: Node,
    pub(super) template: Template,
    /// The local paths in it.
    pub(super) sites: Vec<Site>,
    /// Whether it has aliases or merge keys, which CloudFormation does not read.
    pub(super) has_aliases: bool,
    pub(super) warnings: Vec<Problem>,
}

impl Document {
    pub(super) fn read(path: &str, bytes: &[u8]) -> Checked<Self> {
        let parsed = yaml::parse_tolerant(path, bytes)?;
        match stack_input::inline_template(&parsed.0).filter(|_| path.ends_with(".json")) {
            Some(body) => {
                let inner = yaml::parse_tolerant(&format!("{path}#TemplateBody"), body.as_bytes())?;
                Self::of(inner, body.as_bytes())
            }
            None => Self::of(parsed, bytes),
        }
    }

    fn of((root, repeats): (Node, Vec<Problem>), bytes: &[u8]) -> Checked<Self> {
        let template = Template::from_tree(&root);
        let mut findings = Findings::default();
        findings.extend(repeats);
        findings.extend(lint(&root, &template));
        let sites = sites::find(&root, &mut findings);
        let warnings = findings.finish()?;

        let text = String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').to_owned();
        let merges = text.lines().any(|line| line.trim_start().starts_with("<<:"));
        let has_aliases = merges || (text.contains('*') && repeats_a_node(&root));
        Ok(Self { text, root, template, sites, has_aliases, warnings })
    }

    /// Where `name` is declared in `section`; failing that, the nearest place that is known.
    pub(super) fn place_of(&self, section: &str, name: &str) -> &Location {
        let Some(section) = self.root.get(section) else { return &self.root.location };
        let member = section.as_map().unwrap_or_default().iter().find(|pair| &*pair.key == name);
        member.map_or(&section.location, |pair| &pair.location)
    }
}

/// An alias is a second copy of a node, with the first one's location.
fn repeats_a_node(root: &Node) -> bool {
    let mut seen = HashSet::new();
    let mut pending = vec![root];
    while let Some(node) = pending.pop() {
        match &node.value {
            // These have no text, and so no place of their own.
            Value::Null => continue,
            Value::Scalar { text, plain: true } if text.is_empty() => continue,
            Value::Scalar { .. } => {}
            Value::List(items) => pending.extend(items.iter()),
            Value::Map(pairs) => pending.extend(pairs.iter().map(|pair| &pair.value)),
        }
        if !seen.insert((node.location.line, node.location.column, discriminant(&node.value))) {
            return true;
        }
    }
    false
}
