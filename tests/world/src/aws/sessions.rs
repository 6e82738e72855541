//! The role sessions that the emulator handed out through the proxy.

use std::collections::HashMap;
use std::sync::Mutex;

use super::lock;
use super::wire::{Answer, between};

#[derive(Clone)]
pub(super) struct Session {
    pub role: String,
}

#[derive(Default)]
pub(super) struct Sessions(Mutex<HashMap<String, Session>>);

impl Sessions {
    /// Notes the session in an answer to `AssumeRole`.
    pub(super) fn learn(&self, answer: &Answer) -> Option<()> {
        let text = answer.text();
        let access_key = between(text, "<AccessKeyId>", "<")?.to_owned();
        let role = between(text, ":assumed-role/", "/")?.to_owned();
        lock(&self.0).insert(access_key, Session { role });
        Some(())
    }

    pub(super) fn get(&self, access_key: &str) -> Option<Session> {
        lock(&self.0).get(access_key).cloned()
    }
}
