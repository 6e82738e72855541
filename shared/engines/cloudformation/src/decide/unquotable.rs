//! Where AWS may quote a `NoEcho` value that was kept. stackhook never reads one, so no mask can
//! find it, and what is said about the resources that it feeds is withheld.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::secrecy::Secrecy;
use super::stack::Stack;
use super::trail::Event;
use crate::model::{Spec, Template};

const WITHHELD: &str = "the reason is not shown, since it could quote a `NoEcho` value in \
                        `keep_parameters`; see the stack in the CloudFormation console";

/// The resources of one stack that are given such a value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Unquotable {
    All,
    Only(BTreeSet<String>),
}

impl Default for Unquotable {
    fn default() -> Self {
        Self::Only(BTreeSet::new())
    }
}

impl Unquotable {
    /// Without a `template`, or with one that a transform rearranges, any resource may be.
    pub(crate) fn of(spec: &Spec, live: Option<&Stack>, template: Option<&Template>) -> Self {
        let no_echo = live.into_iter().flat_map(Stack::no_echo);
        let kept: BTreeSet<_> =
            no_echo.filter(|name| spec.keep_parameters.contains(*name)).cloned().collect();
        if kept.is_empty() {
            return Self::default();
        }
        let Some(template) = template.filter(|template| !template.is_transformed()) else {
            return Self::All;
        };
        let secrecy = Secrecy::only(template, kept);
        let fed = template.resources.iter().filter(|(_, one)| secrecy.feeds(&one.properties));
        Self::Only(fed.map(|(name, _)| name.clone()).collect())
    }

    /// The same for the stack that the resource `name` nests.
    pub(crate) fn inside(&self, name: &str) -> Self {
        if self.covers(name) { Self::All } else { Self::default() }
    }

    /// The same for a nested stack whose place is not known.
    pub(crate) fn anywhere(self) -> Self {
        if self == Self::default() { self } else { Self::All }
    }

    /// Withholds their reasons for failing, and then the stack's own, which may repeat them.
    pub(crate) fn conceal(&self, events: &mut [Event]) {
        let mut has_withheld = false;
        for event in events {
            let is_covered = if event.of_stack {
                has_withheld
            } else {
                event.is_cause() && self.covers(&event.name)
            };
            if let Some(reason) = event.reason.as_mut().filter(|_| is_covered) {
                WITHHELD.clone_into(reason);
                has_withheld = true;
            }
        }
    }

    /// Early validation's `objection`, which starts with its place if it has one.
    pub(crate) fn objection(&self, objection: String) -> String {
        match objection.split_once(": ") {
            Some((place, _)) if place.split('/').any(|name| self.covers(name)) => {
                format!("{place}: {WITHHELD}")
            }
            _ => objection,
        }
    }

    fn covers(&self, name: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(names) => names.contains(name),
        }
    }
}
