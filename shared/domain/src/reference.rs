//! The `${{ … }}` references whose values are not in Git.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::ids::InstanceId;

/// A value that is looked up when an instance is planned or applied.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reference {
    /// `stacks.NAME.outputs.KEY`
    Output {
        /// The upstream instance.
        instance: InstanceId,
        /// The output's name.
        key: String,
    },
    /// `commit.sha`
    CommitSha,
    /// `request.number`
    RequestNumber,
    /// `external.STACK.outputs.KEY`
    External {
        /// A CloudFormation stack on the same target, managed elsewhere.
        stack: String,
        /// The output's name.
        key: String,
    },
    /// `ssm.PATH`
    Parameter(String),
    /// `secrets.ssm.PATH`
    SecretParameter {
        /// The parameter's name.
        path: String,
        /// The JSON field after `#`.
        field: Option<String>,
    },
    /// `secrets.secretsmanager.NAME`
    Secret {
        /// The secret's name or ARN.
        name: String,
        /// The JSON field after `#`.
        field: Option<String>,
    },
}

impl Reference {
    /// Whether its value must never be shown or stored.
    pub fn is_secret(&self) -> bool {
        matches!(self, Self::SecretParameter { .. } | Self::Secret { .. })
    }
}

/// As it is written between `${{` and `}}`.
impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (store, name, field) = match self {
            Self::Output { instance, key } => {
                return write!(f, "stacks.{}.outputs.{key}", instance.label());
            }
            Self::CommitSha => return f.write_str("commit.sha"),
            Self::RequestNumber => return f.write_str("request.number"),
            Self::External { stack, key } => return write!(f, "external.{stack}.outputs.{key}"),
            Self::Parameter(path) => return write!(f, "ssm.{path}"),
            Self::SecretParameter { path, field } => ("ssm", path, field),
            Self::Secret { name, field } => ("secretsmanager", name, field),
        };
        write!(f, "secrets.{store}.{name}")?;
        field.iter().try_for_each(|field| write!(f, "#{field}"))
    }
}

/// What is known of a value that the driver supplies.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Supplied {
    /// The value that an apply would use.
    Known(String),
    /// Today's value of an output that may change when its upstream applies. Plans only.
    MayChange(String),
    /// An output that does not exist yet. Plans only.
    Unknown,
}

/// The values that the driver supplies: outputs, `commit.sha` and `request.number`.
///
/// An engine looks up the other references itself, through the target's role.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<(Reference, Supplied)>", into = "Vec<(Reference, Supplied)>")]
pub struct Values(pub BTreeMap<Reference, Supplied>);

impl From<Vec<(Reference, Supplied)>> for Values {
    fn from(pairs: Vec<(Reference, Supplied)>) -> Self {
        Self(pairs.into_iter().collect())
    }
}

impl From<Values> for Vec<(Reference, Supplied)> {
    fn from(values: Values) -> Self {
        values.0.into_iter().collect()
    }
}
