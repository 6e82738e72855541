//! Which instances a command is about.

use serde::{Deserialize, Serialize};

use crate::ids::InstanceId;
use crate::pattern::Pattern;
use crate::problem::nearest;

/// Names, `name@target`s and globs. None at all selects everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Selection(pub Vec<String>);

/// A pattern that selects nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NoSuchStack {
    /// What was typed.
    pub pattern: String,
    /// The name that it resembles.
    pub nearest: Option<String>,
}

impl Selection {
    /// Whether it names nothing, and so means everything.
    pub fn is_everything(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it selects `instance`.
    pub fn includes(&self, instance: &InstanceId) -> bool {
        self.is_everything() || self.0.iter().any(|text| Choice::new(text).matches(instance))
    }

    /// Those of `candidates` that it selects, in their order.
    pub fn pick<'a, T>(
        &self,
        candidates: impl IntoIterator<Item = (&'a InstanceId, T)>,
    ) -> Result<Vec<T>, NoSuchStack> {
        let candidates: Vec<_> = candidates.into_iter().collect();
        let patterns: Vec<_> = self.0.iter().map(|text| Choice::new(text)).collect();
        let idle = patterns.iter().find(|p| !candidates.iter().any(|(id, _)| p.matches(id)));
        if let Some(pattern) = idle {
            let names = candidates.iter().flat_map(|(id, _)| [id.stack(), id.label()]);
            return Err(NoSuchStack {
                pattern: pattern.text.to_owned(),
                nearest: nearest(pattern.text, names).map(str::to_owned),
            });
        }
        let selected = |id| patterns.is_empty() || patterns.iter().any(|p| p.matches(id));
        Ok(candidates.into_iter().filter(|(id, _)| selected(id)).map(|(_, item)| item).collect())
    }
}

/// One word of a command: stacks, perhaps on certain targets.
struct Choice<'a> {
    text: &'a str,
    stacks: Option<Pattern>,
    stacks_on_targets: Option<(Pattern, Pattern)>,
}

impl<'a> Choice<'a> {
    fn new(text: &'a str) -> Self {
        let pattern = |text| Pattern::new(text).ok();
        let both = text.rsplit_once('@').and_then(|(stacks, on)| pattern(stacks).zip(pattern(on)));
        Self { text, stacks: pattern(text), stacks_on_targets: both }
    }

    fn matches(&self, instance: &InstanceId) -> bool {
        let on_target = |(stacks, targets): &(Pattern, Pattern)| {
            stacks.matches_stack(instance.stack()) && targets.matches(instance.target())
        };
        self.stacks.as_ref().is_some_and(|stacks| stacks.matches_stack(instance.stack()))
            || self.stacks_on_targets.as_ref().is_some_and(on_target)
    }
}
