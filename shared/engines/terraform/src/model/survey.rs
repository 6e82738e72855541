//! A source file as it is found in a repository, before any entry names its folder.

use std::collections::BTreeMap;

use stackhook_domain::problem::{Location, Problem};

use super::backend;
use super::outline::Outline;

/// What tells a root module from one that is called.
#[derive(Clone, Debug)]
pub struct Survey {
    /// The local modules that it calls, from its own folder.
    pub calls: Vec<String>,
    /// Where its `backend` block is, and whether that leaves the state's place to `init`.
    pub backend: Option<(Location, bool)>,
}

impl Survey {
    /// Reads the file at `path`.
    pub fn read(path: &str, bytes: &[u8]) -> Result<Self, Problem> {
        let outline = Outline::read(path, bytes)?;
        let calls = outline.local_calls().map(|(source, _)| source).collect();
        let backend = outline.backend.map(|backend| {
            // The others have defaults, or may pick their workspace by a tag or a prefix.
            let needs_place = ["azurerm", "consul", "http", "s3"].contains(&backend.kind.as_str());
            let is_open = (backend.attributes.is_empty() && backend.kind != "local")
                || (needs_place && backend::place(&backend, &BTreeMap::new()).is_none());
            (backend.location, is_open)
        });
        Ok(Self { calls, backend })
    }
}
