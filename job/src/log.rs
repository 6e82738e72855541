//! What the tools printed, without secrets.

use std::sync::{Mutex, MutexGuard, PoisonError};

use stackhook_aws::Masker;

/// Past this, the middle of the log is left out.
const LONGEST: usize = 16 << 20;
const GAP: &str = "\n[The log is too long: a part of it is left out here.]\n";

#[derive(Default)]
pub(crate) struct Log {
    masker: Mutex<Masker>,
    text: Mutex<String>,
}

impl Log {
    pub(crate) fn add_secret(&self, secret: &str) {
        self.masker().add(secret);
    }

    pub(crate) fn masker(&self) -> MutexGuard<'_, Masker> {
        self.masker.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn write(&self, lines: &str) {
        let masked = self.masker().mask(lines);
        let mut text = self.text();
        text.push_str(&masked);
        if !masked.ends_with('\n') {
            text.push('\n');
        }
        if text.len() > LONGEST {
            let start = text.floor_char_boundary(LONGEST / 4);
            let end = text.floor_char_boundary(text.len() - LONGEST / 2);
            text.replace_range(start..end, GAP);
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.text().len()
    }

    /// All of it, also without the secrets that became known after they were printed.
    pub(crate) fn whole(&self) -> String {
        let text = self.text().clone();
        self.masker().mask(&text)
    }

    fn text(&self) -> MutexGuard<'_, String> {
        self.text.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// `text` without colours and other escape sequences.
pub(crate) fn plain(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_that_is_learned_late_is_masked_too() {
        let log = Log::default();
        log.write("\x1b[1mkey\x1b[0m = open-sesame");
        log.add_secret("open-sesame");
        assert_eq!(log.whole(), "\x1b[1mkey\x1b[0m = ****\n");
        assert_eq!(plain(&log.whole()), "key = ****\n");
    }

    #[test]
    fn a_long_log_keeps_its_start_and_its_end() {
        let log = Log::default();
        log.write("first");
        log.write(&"é".repeat(LONGEST / 2));
        log.write("last");
        let whole = log.whole();
        assert!(whole.starts_with("first\n") && whole.ends_with("last\n") && whole.contains(GAP));
        assert!(whole.len() < LONGEST);
    }
}
