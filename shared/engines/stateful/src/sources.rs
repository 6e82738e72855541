//! Sets whole folders aside for a job.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use stackhook_domain::expr::Expr;
use stackhook_domain::model::{Checked, FileRef, Files, Found, path};
use stackhook_domain::problem::{Location, Problems, quoted};
use stackhook_domain::yaml::Node;

/// What a job must add to the kept files, which have their symbolic links resolved.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Sources {
    /// Each path that leads through a link, with the kept file to copy there.
    pub copies: BTreeMap<String, String>,
}

impl Sources {
    /// Keeps every file below the folder at `folder`, and gives those directly in it, by name.
    pub fn folder(
        &mut self,
        files: &mut Files<'_>,
        folder: &str,
        at: &Location,
    ) -> Checked<BTreeMap<String, FileRef>> {
        let Found::Folder(found) = files.find("", folder, at)? else {
            return Err(at.error(format!("{} is a file, not a folder", quoted(folder))).into());
        };
        let mut listing = files.list(&found, at)?;
        for (name, file) in &listing {
            self.keep(files, path::child(folder, name), file);
        }
        listing.retain(|name, _| !name.contains('/'));
        Ok(listing)
    }

    /// Keeps the file that `node` names from `folder`, and gives its path from the root.
    pub fn file(
        &mut self,
        files: &mut Files<'_>,
        folder: &str,
        node: &Node<Expr>,
    ) -> Checked<String> {
        let file = files.file(folder, node.text()?, &node.location)?;
        files.keep(&file);
        Ok(file.path)
    }

    /// Keeps the files and folders that the list `node` names from `folder`.
    pub fn extra(&mut self, files: &mut Files<'_>, folder: &str, node: &Node<Expr>) -> Checked<()> {
        let mut problems = Problems::default();
        for item in node.items()? {
            let kept = Self::place(folder, item).and_then(|place| {
                match files.find("", &place, &item.location)? {
                    Found::File(file) => self.keep(files, place, &file),
                    Found::Folder(_) => drop(self.folder(files, &place, &item.location)?),
                }
                Ok(())
            });
            problems.take(kept);
        }
        problems.finish().map(drop)
    }

    /// The path from the root that `node` names from `folder`, with no link followed.
    pub(crate) fn place(folder: &str, node: &Node<Expr>) -> Checked<String> {
        let text = node.text()?;
        path::join(folder, text).ok_or_else(|| {
            let problem = node.error(format!("the path {} leaves the repository", quoted(text)));
            problem.with_help("Paths are relative to the file that has them.").into()
        })
    }

    fn keep(&mut self, files: &mut Files<'_>, place: String, file: &FileRef) {
        files.keep(file);
        if place != file.path {
            self.copies.insert(place, file.path.clone());
        }
    }
}
