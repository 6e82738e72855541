//! The webhook's secrets, and when to read them again.

use std::time::Duration;

use stackhook_domain::time::Timestamp;

/// How long a secret that was taken out of the parameter may still pass.
const FRESH_FOR: Duration = Duration::from_secs(300);
/// The least time between two reads, since anyone can send a wrong signature.
const PAUSE: Duration = Duration::from_secs(10);

/// The secrets that are valid now: two, during a rotation.
#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// Reads one secret per line. An empty line is no secret.
    pub fn parse(text: &str) -> Self {
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
        Self(lines.filter(|line| !line.is_empty()).map(str::to_owned).collect())
    }

    /// In the order of their lines.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }
}

/// Secrets that are kept between hooks, so that a hook costs no read.
#[derive(Default)]
pub struct KeptSecrets {
    secrets: Option<Secrets>,
    read: Timestamp,
    tried: Timestamp,
}

impl KeptSecrets {
    /// What the last successful read gave.
    pub fn get(&self) -> Option<&Secrets> {
        self.secrets.as_ref()
    }

    /// Whether they should be read before the next hook is judged.
    pub fn stale(&self, now: Timestamp) -> bool {
        self.may_read(now) && (self.secrets.is_none() || now.since(self.read) >= FRESH_FOR)
    }

    /// Whether a mismatch, which may come from a new secret, is worth another read.
    pub fn may_read(&self, now: Timestamp) -> bool {
        now.since(self.tried) >= PAUSE
    }

    /// Notes a read. One that failed leaves the old secrets in use.
    pub fn record(&mut self, now: Timestamp, secrets: Option<Secrets>) {
        self.tried = now;
        if secrets.is_some() {
            (self.secrets, self.read) = (secrets, now);
        }
    }
}
