//! Gives references their values, and says how sure those are.

use std::convert::Infallible;

use stackhook_aws::Outside;
use stackhook_domain::expr::Expr;
use stackhook_domain::reference::{Reference, Supplied, Values};

/// How sure a value is. Only a plan meets any but the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Certainty {
    #[default]
    Known,
    MayChange,
    Unknown,
}

pub(crate) struct Lookup<'a> {
    pub supplied: &'a Values,
    pub outside: Outside,
}

impl Lookup<'_> {
    fn find(&self, reference: &Reference) -> Option<(&str, Certainty)> {
        match self.supplied.0.get(reference) {
            Some(Supplied::Known(value)) => Some((value, Certainty::Known)),
            Some(Supplied::MayChange(value)) => Some((value, Certainty::MayChange)),
            Some(Supplied::Unknown) => None,
            None => Some((self.outside.value(reference)?, Certainty::Known)),
        }
    }

    /// The text of `value`, in which an unknown part stands as its reference.
    pub(crate) fn text(&self, value: &Expr) -> String {
        let Ok(text) = value.render(|reference| {
            Ok::<_, Infallible>(match self.find(reference) {
                Some((text, _)) => text.to_owned(),
                None => Expr::from(reference.clone()).to_string(),
            })
        });
        text
    }

    /// That of the least sure part of `value`.
    pub(crate) fn certainty(&self, value: &Expr) -> Certainty {
        let of = |reference| self.find(reference).map_or(Certainty::Unknown, |(_, sure)| sure);
        value.references().map(of).max().unwrap_or_default()
    }
}
