//! The stored form of every document: JSON with a format number.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u64,
    content: T,
}

/// Something that one program stores and another reads, perhaps after an upgrade.
pub trait Document: Serialize + DeserializeOwned {
    /// What an error calls it.
    const NAME: &str;
    /// The number of its layout. A document that raises it must go on decoding the earlier ones.
    const FORMAT: u64 = 1;

    /// The stored form.
    fn encode(&self) -> Value {
        serde_json::to_value(Stored { version: Self::FORMAT, content: self }).unwrap_or_default()
    }

    /// Reads the stored form.
    fn decode(stored: &Value) -> Result<Self, String> {
        match stored.get("version").and_then(Value::as_u64) {
            Some(format) if format == Self::FORMAT => Stored::deserialize(stored)
                .map(|stored: Stored<Self>| stored.content)
                .map_err(|error| format!("{} cannot be read: {error}", Self::NAME)),
            Some(format) => Err(format!(
                "{} is in format {format}, and this stackhook reads format {}. Upgrade stackhook.",
                Self::NAME,
                Self::FORMAT
            )),
            None => Err(format!("{} has no version", Self::NAME)),
        }
    }

    /// The stored form, as the content of an object.
    fn to_bytes(&self) -> Vec<u8> {
        self.encode().to_string().into_bytes()
    }

    /// Reads the content of an object.
    fn from_bytes(bytes: &[u8]) -> Result<Self, String> {
        let stored = serde_json::from_slice(bytes)
            .map_err(|error| format!("{} is not JSON: {error}", Self::NAME))?;
        Self::decode(&stored)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Verdict;

    #[test]
    fn the_stored_form_is_stable_and_a_newer_one_is_named() {
        assert_eq!(Verdict::from_bytes(br#"{"version":1,"content":"stop"}"#), Ok(Verdict::Stop));
        assert_eq!(Verdict::from_bytes(&Verdict::Proceed.to_bytes()), Ok(Verdict::Proceed));
        let newer = Verdict::from_bytes(br#"{"version":2,"content":"stop"}"#).unwrap_err();
        assert!(newer.contains("format 2"), "{newer}");
    }
}
