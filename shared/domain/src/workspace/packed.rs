//! An instance's spec, as text: a tree of values takes ten times the memory.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use serde_json::Value;

/// JSON that is parsed only for those who look inside. Clones share the text.
#[derive(Clone, Debug)]
pub struct PackedSpec {
    text: Arc<str>,
    parsed: OnceLock<Value>,
}

impl PackedSpec {
    pub(super) fn of(spec: &Value) -> Self {
        // The same text as `Display` gives, but faster. A `Value` always serialises.
        let text = serde_json::to_string(spec).unwrap_or_default();
        Self { text: text.into(), parsed: OnceLock::new() }
    }

    /// A copy, of which nothing stays in memory here. One that is nested too deeply to be sent to a
    /// worker is `null`, which every engine refuses.
    pub fn unpack(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_default()
    }
}

impl Deref for PackedSpec {
    type Target = Value;

    fn deref(&self) -> &Value {
        self.parsed.get_or_init(|| self.unpack())
    }
}

impl PartialEq for PackedSpec {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for PackedSpec {}

impl PartialEq<Value> for PackedSpec {
    fn eq(&self, other: &Value) -> bool {
        **self == *other
    }
}
