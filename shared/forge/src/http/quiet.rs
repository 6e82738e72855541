//! Rate limits: reading them, and keeping quiet until they pass.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use reqwest::StatusCode;
use stackhook_domain::time::Timestamp;
use tokio::time::Instant;

use super::Answer;
use crate::cache::lock;
use crate::time;

const SHORTEST: Duration = Duration::from_secs(1);
/// The wait for a limit that names none. It doubles each time that the limit is met again.
const UNNAMED: Duration = Duration::from_secs(60);
/// No forge counts over a longer window, so a longer wait is a wrong clock.
const LONGEST: Duration = Duration::from_secs(3600);

/// The silences that each of the forge's budgets has asked for.
#[derive(Default)]
pub(super) struct Quiet(Mutex<HashMap<String, Silence>>);

struct Silence {
    until: Instant,
    length: Duration,
}

impl Quiet {
    /// How much longer `budget` must not be used.
    pub(super) fn remaining(&self, budget: &str) -> Option<Duration> {
        let until = lock(&self.0).get(budget)?.until;
        until.checked_duration_since(Instant::now()).filter(|left| !left.is_zero())
    }

    /// Starts a silence if `answer` asks for one, and says how long it is.
    pub(super) fn heed(&self, budget: &str, answer: &Answer) -> Option<Duration> {
        let asked = asked_wait(answer);
        let limited = match answer.status {
            StatusCode::TOO_MANY_REQUESTS => true,
            StatusCode::FORBIDDEN => {
                asked.is_some() || answer.says(&["rate limit", "abuse detection"])
            }
            StatusCode::SERVICE_UNAVAILABLE => answer.header("retry-after").is_some(),
            // GitHub's limit on new content can come as a failed validation.
            StatusCode::UNPROCESSABLE_ENTITY => answer.says(&["submitted too quickly"]),
            _ => false,
        };
        if !limited {
            return None;
        }
        let now = Instant::now();
        let mut silences = lock(&self.0);
        let length = asked.unwrap_or_else(|| match silences.get(budget) {
            Some(last) if now < last.until => last.until - now,
            Some(last) if now < last.until + UNNAMED => (last.length * 2).max(UNNAMED),
            _ => UNNAMED,
        });
        let length = length.clamp(SHORTEST, LONGEST);
        silences.insert(budget.to_owned(), Silence { until: now + length, length });
        Some(length)
    }
}

fn asked_wait(answer: &Answer) -> Option<Duration> {
    if let Some(after) = answer.header("retry-after") {
        let until = || time::http_date(after).map(|end| end.since(answer.date()));
        return after.parse().ok().map(Duration::from_secs).or_else(until);
    }
    ["x-ratelimit", "ratelimit"].into_iter().find_map(|prefix| {
        answer.header(&format!("{prefix}-remaining")).filter(|left| *left == "0")?;
        let reset: u64 = answer.header(&format!("{prefix}-reset"))?.parse().ok()?;
        Some(Timestamp(reset.saturating_mul(1000)).since(answer.date()))
    })
}
