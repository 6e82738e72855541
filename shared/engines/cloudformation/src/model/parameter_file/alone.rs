//! One parameter file, before any entry names it.

use stackhook_domain::problem::{Location, Problem};
use stackhook_domain::yaml::{Node, Pair};

use super::formats::{self, Item};
use super::syntax::Parsed;

/// A file in any of the formats that `parameter_files` takes.
pub struct ParameterFile(Node);

/// What a [`ParameterFile`] says. Of two values for one name, the later wins.
#[derive(Default)]
pub struct Said {
    /// The parameters that it gives a value.
    pub parameters: Vec<Pair>,
    /// The stack's tags.
    pub tags: Vec<Pair>,
    /// The parameters with `UsePreviousValue`.
    pub previous: Vec<String>,
    /// The files that it pulls in, from its own folder, each with the place that names it.
    pub includes: Vec<(String, Location)>,
}

impl ParameterFile {
    /// Reads YAML, JSON, TOML or lines of `Name=value`.
    pub fn read(path: &str, bytes: &[u8]) -> Result<Self, Problem> {
        Parsed::read(path, bytes).map(|parsed| Self(parsed.0))
    }

    /// Its tree, whatever the syntax.
    pub fn root(&self) -> &Node {
        &self.0
    }

    /// What it says. Only a samconfig has an `environment`.
    pub fn says(&self, environment: Option<&str>) -> Result<Said, Problem> {
        let mut said = Said::default();
        for item in formats::items(&self.0, environment, &self.0.location)? {
            match item {
                Item::Parameter(pair) => said.parameters.push(pair),
                Item::Tag(pair) => said.tags.push(pair),
                Item::Previous(name, _) => said.previous.push(name),
                Item::Include(path, at) => said.includes.push((path, at)),
                Item::Policy(_) => {}
            }
        }
        Ok(said)
    }
}
