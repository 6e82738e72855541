//! Runs Jinja with bounded work and no I/O, for the engine and for `stackhook init`.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use minijinja::value::ValueKind;
use minijinja::{AutoEscape, Environment, Error, ErrorKind, UndefinedBehavior, Value};

/// How many files one template may include.
pub const MAX_INCLUDES: usize = 100;

/// About as many instructions, or 64 times as many bytes of memory.
pub(super) const FUEL: u64 = 500_000;

/// Low enough for the smallest thread stack.
const MAX_RECURSION: usize = 100;

/// The texts of a template and its includes, by the names used. `None` is known to be missing.
pub type Sources = BTreeMap<String, Option<String>>;

/// How booleans print.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Booleans {
    /// `true`, as it was typed and as JSON has it.
    Json,
    /// `True`.
    Python,
}

/// What one attempt to render came to.
#[derive(Debug)]
pub enum Attempt {
    /// The text, or why there can be none.
    Ended(Result<String, Error>),
    /// Add this name to the sources, and try again.
    Needs(String),
}

/// Renders the one of `sources` that is called `name`.
pub fn render(name: &str, sources: &Arc<Sources>, context: Value, booleans: Booleans) -> Attempt {
    let needed = Arc::new(OnceLock::<String>::new());
    let (known, asked) = (sources.clone(), needed.clone());
    let mut environment = environment(booleans);
    environment.set_loader(move |name| {
        known.get(name).cloned().ok_or_else(|| {
            asked.get_or_init(|| name.to_owned());
            Error::from(ErrorKind::InvalidOperation)
        })
    });
    let rendered = environment.get_template(name).and_then(|found| found.render(context));
    needed.get().cloned().map_or(Attempt::Ended(rendered), Attempt::Needs)
}

fn environment(booleans: Booleans) -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_fuel(Some(FUEL));
    environment.set_recursion_limit(MAX_RECURSION);
    environment.set_debug(true);
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    if booleans == Booleans::Json {
        environment.set_formatter(|out, state, value| match value.kind() {
            ValueKind::Bool => Ok(write!(out, "{}", value.is_true())?),
            _ => minijinja::escape_formatter(out, state, value),
        });
    }
    environment
}
