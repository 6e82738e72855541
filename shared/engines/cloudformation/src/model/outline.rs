//! A template as it is found in a repository, before any entry names it.

use std::collections::BTreeSet;

use serde_json::Value;
use stackhook_domain::model::path;
use stackhook_domain::problem::Problem;
use stackhook_domain::yaml::{self, Node};

use super::checks::{AUTO_EXPAND, IAM, NAMED_IAM, capability_for};
use super::findings::Findings;
use super::package::sites::{self, Kind};
use super::template::Template;

/// What an entry for a template has to know.
#[derive(Clone, Debug)]
pub struct Outline {
    /// What it declares.
    pub template: Template,
    /// The local templates that it nests, from its own folder.
    pub nested: Vec<String>,
    /// The file names in the addresses of the other templates that it nests.
    pub uploaded: BTreeSet<String>,
}

impl Outline {
    /// Reads the file at `path`; `None` if it is no template.
    pub fn read(path: &str, bytes: &[u8]) -> Result<Option<Self>, Problem> {
        let (root, _) = yaml::parse_tolerant(path, bytes)?;
        let template = Template::from_tree(&root);
        let is_declared = root.get("AWSTemplateFormatVersion").is_some()
            && root.get("Resources").and_then(Node::as_map).is_some();
        if !is_declared && !template.resources.values().any(|it| it.kind.contains("::")) {
            return Ok(None);
        }
        let sites = sites::find(&root, &mut Findings::default()).into_iter();
        let nested = sites.filter(|site| site.kind == Kind::Template).map(|site| site.path);
        let addresses =
            template.resources.values().filter_map(|it| it.properties.get("TemplateURL"));
        let uploaded = addresses.flat_map(texts).map(|it| path::file_name(it).to_owned()).collect();
        Ok(Some(Self { nested: nested.collect(), uploaded, template }))
    }

    /// The capabilities that a stack of these templates needs, as far as they tell.
    pub fn capabilities<'a>(
        outlines: impl IntoIterator<Item = &'a Self>,
    ) -> BTreeSet<&'static str> {
        let mut needed = BTreeSet::new();
        for Self { template, .. } in outlines {
            needed.extend(template.resources.values().filter_map(capability_for));
            needed.extend(template.is_transformed().then_some(AUTO_EXPAND));
        }
        if needed.contains(NAMED_IAM) {
            needed.remove(IAM);
        }
        needed
    }
}

fn texts(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::Object(members) => members.values().flat_map(texts).collect(),
        other => Vec::from_iter(other.as_str()),
    }
}
