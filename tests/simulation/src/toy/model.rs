//! The toy's pure half.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use stackhook_domain::expr::Expr;
use stackhook_domain::model::{Checked, Entry, Files, Inspection, Model, RootModule, path};
use stackhook_domain::reference::Reference;

use super::{Content, KEY};

#[derive(Serialize, Deserialize)]
pub(super) struct Spec {
    pub parameters: BTreeMap<String, Expr>,
}

pub(crate) struct ToyModel;

impl Model for ToyModel {
    fn key(&self) -> &'static str {
        KEY
    }

    /// Each target is a cluster.
    fn gauge(&self, entry: &Entry<'_>) -> Option<Checked<Inspection>> {
        Some(Ok(Inspection { spec: entry.id.target().into(), ..Inspection::default() }))
    }

    fn inspect(&self, entry: &Entry<'_>, files: &mut Files<'_>) -> Checked<Inspection> {
        let (block, one) = (entry.block, |problem| vec![problem]);
        let unknown = block.unknown_keys("a toy", &["template", "name", "parameters", "workspace"]);
        if !unknown.is_empty() {
            return Err(unknown);
        }
        let path = block.get("template").ok_or_else(|| vec![block.error("name a template")])?;
        let file = files.file(entry.folder, path.text().map_err(one)?, &path.location)?;
        let template = String::from_utf8_lossy(&files.read(&file, &path.location)?).into_owned();
        files.keep(&file);
        let content = Content { template, ..Content::default() };
        if let Some(line) = content.bad_line() {
            return Err(vec![path.error(format!("line {} of the template is wrong", line + 1))]);
        }

        let mut parameters = BTreeMap::new();
        for pair in block.get("parameters").map_or(Ok(&[][..]), |map| map.pairs()).map_err(one)? {
            parameters.insert(pair.key.to_string(), pair.value.scalar().map_err(one)?.clone());
        }
        let mut references: BTreeSet<_> =
            parameters.values().flat_map(Expr::references).cloned().collect();
        // It tells the judge which commit a deployment is for, and changes no digest.
        references.insert(Reference::CommitSha);
        let name = block.get("name").map(|name| name.text()).transpose().map_err(one)?;
        let workspace = block.get("workspace").map(|it| it.text()).transpose().map_err(one)?;
        let workspace = workspace.unwrap_or(RootModule::DEFAULT_WORKSPACE).to_owned();
        Ok(Inspection {
            root_module: Some(RootModule { dir: path::parent(&file.path).to_owned(), workspace }),
            name: name.unwrap_or(entry.id.stack()).to_owned() + entry.suffix,
            spec: serde_json::json!(Spec { parameters }),
            references,
            outputs: Some(content.outputs().into_keys().collect()),
            ..Inspection::default()
        })
    }
}
