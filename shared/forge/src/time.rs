//! Moments, as forges write them.

use serde::Deserialize;
use stackhook_domain::time::Timestamp;

/// A moment in a JSON answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(from = "jiff::Timestamp")]
pub(crate) struct Time(pub(crate) Timestamp);

impl From<jiff::Timestamp> for Time {
    fn from(time: jiff::Timestamp) -> Self {
        Self(Timestamp(u64::try_from(time.as_millisecond()).unwrap_or_default()))
    }
}

/// The present, by this machine's clock.
pub(crate) fn now() -> Timestamp {
    Time::from(jiff::Timestamp::now()).0
}

/// Reads the date of an HTTP header.
pub(crate) fn http_date(text: &str) -> Option<Timestamp> {
    let time = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
    Some(Time::from(time).0)
}

/// A bound for a query that lets `time` through, whether the forge's test is strict or not.
pub(crate) fn just_before(time: Timestamp) -> jiff::Timestamp {
    let second = i64::try_from(time.seconds().saturating_sub(1)).unwrap_or_default();
    jiff::Timestamp::from_second(second).unwrap_or_default()
}
