//! The role sessions that the emulator handed out through the proxy.
//!
//! The emulator checks signatures, so a call that the stand-in has to reword is signed again with
//! the caller's own session. That keeps the emulator's IAM the judge of every call.

use std::collections::HashMap;
use std::sync::Mutex;

use super::lock;
use super::signing::Keys;
use super::wire::{Answer, between};

struct Session {
    role: String,
    keys: Keys,
}

#[derive(Default)]
pub(super) struct Sessions(Mutex<HashMap<String, Session>>);

impl Sessions {
    /// Notes the session in an answer to `AssumeRole`.
    pub(super) fn learn(&self, answer: &Answer) -> Option<()> {
        let part = |start, end| between(answer.text(), start, end).map(str::to_owned);
        let keys = Keys {
            account: part(":sts::", ":")?,
            id: part("<AccessKeyId>", "<")?,
            secret: part("<SecretAccessKey>", "<")?,
            token: Some(part("<SessionToken>", "<")?),
        };
        lock(&self.0).insert(keys.id.clone(), Session { role: part(":assumed-role/", "/")?, keys });
        Some(())
    }

    pub(super) fn role(&self, access_key: &str) -> Option<String> {
        lock(&self.0).get(access_key).map(|session| session.role.clone())
    }

    /// The keys to sign with in this caller's name.
    pub(super) fn keys(&self, access_key: &str) -> Option<Keys> {
        Keys::of_administrator(access_key)
            .or_else(|| lock(&self.0).get(access_key).map(|session| session.keys.clone()))
    }
}
