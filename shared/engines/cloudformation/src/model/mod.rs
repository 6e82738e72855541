//! The pure half of the engine: entries, templates, parameter files and packaging. No SDK, no I/O.

mod bundle;
mod checks;
mod document;
mod findings;
mod inspect;
mod jinja;
mod keys;
mod outline;
mod package;
mod parameter_file;
pub mod sandbox;
mod settings;
mod spec;
mod stack_input;
mod template;
#[cfg(test)]
mod tests;
mod unbuilt;

pub use inspect::CloudFormationModel;
pub use outline::Outline;
pub(crate) use package::{
    Artifact, Content, Destination, Inheritance, Opening, Package, check_file, package,
    package_remote, zip,
};
pub use parameter_file::{GIT_SYNC_KEYS, ParameterFile, Said, split_words};
pub(crate) use spec::{Spec, TemplateSource};
pub(crate) use template::partition;
pub use template::{Output, Parameter, Resource, Scope, Template, Users};

/// The engine's key in the config.
pub const KEY: &str = "cloudformation";

/// The largest template that CloudFormation takes in a request.
pub(crate) const MAX_INLINE_BYTES: usize = 51_200;

/// The largest template that CloudFormation takes from S3.
pub(crate) const MAX_TEMPLATE_BYTES: usize = 1 << 20;
