//! The rule `window`: the minutes in which applies and heals may start.

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::tz::{TimeZone, TimeZoneDatabase};
use serde::{Deserialize, Serialize};

use crate::problem::quoted;
use crate::time::Timestamp;

const MINUTE: u64 = 60_000;
const LONGEST: usize = 200;
/// How often [`opening`] moves on to another window's next minute before it gives up.
const MOST_TURNS: usize = 200;

/// Five cron fields and a time zone. It is open during every minute that they match.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Window(String);

struct Schedule {
    cron: Cron,
    zone: TimeZone,
}

impl Window {
    /// Reads a text such as `* 9-16 * * MON-THU Europe/Berlin`, or says what is wrong with it.
    pub fn new(text: &str) -> Result<Self, String> {
        if text.len() > LONGEST {
            return Err(format!("the window is longer than {LONGEST} bytes"));
        }
        let window = Self(text.split_whitespace().collect::<Vec<_>>().join(" "));
        let schedule = window.schedule()?;
        if text.split_whitespace().next().is_some_and(|minute| minute.parse::<u8>().is_ok()) {
            return Err("the window would be open for only one minute at a time".to_owned());
        }
        match schedule.next(Timestamp::default()) {
            Some(_) => Ok(window),
            None => Err("the window never opens".to_owned()),
        }
    }

    fn schedule(&self) -> Result<Schedule, String> {
        let parts = self.0.rsplit_once(' ').filter(|(cron, _)| cron.split(' ').count() == 5);
        let (cron, zone) = parts.ok_or("a window is five cron fields and a time zone")?;
        // The bundled zones, so that the command line and the functions agree.
        let zone = (TimeZoneDatabase::bundled().get(zone))
            .map_err(|_| format!("{} is not a time zone", quoted(zone)))?;
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed);
        let cron = (parser.build().parse(cron))
            .map_err(|cause| format!("{} is not a cron expression: {cause}", quoted(cron)))?;
        Ok(Schedule { cron, zone })
    }
}

impl Schedule {
    /// The first minute that is open, from the one that `time` is in.
    fn next(&self, time: Timestamp) -> Option<Timestamp> {
        let minute = i64::try_from(time.0 / MINUTE * MINUTE).ok()?;
        let from = jiff::Timestamp::from_millisecond(minute).ok()?;
        let found =
            self.cron.find_next_occurrence(&from.to_zoned_datetime(self.zone.clone()), true);
        u64::try_from(found.ok()?.timestamp().as_millisecond()).ok().map(Timestamp)
    }
}

/// The first moment from `now` on at which all of `windows` are open. `None` if none was found.
pub(super) fn opening(windows: &[Window], now: Timestamp) -> Option<Timestamp> {
    let schedules: Vec<_> = windows.iter().map(|it| it.schedule().ok()).collect::<Option<_>>()?;
    let mut time = now;
    for _ in 0..MOST_TURNS {
        let latest =
            schedules.iter().try_fold(time, |latest, it| Some(latest.max(it.next(time)?)))?;
        if latest == time {
            return Some(time);
        }
        time = latest;
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn opens(windows: &[&str], now: &str) -> Option<String> {
        let windows: Vec<_> = windows.iter().map(|text| Window::new(text).unwrap()).collect();
        let now = now.parse::<jiff::Timestamp>().unwrap().as_millisecond();
        let time = opening(&windows, Timestamp(now.try_into().unwrap()))?;
        Some(jiff::Timestamp::from_millisecond(time.0.try_into().unwrap()).unwrap().to_string())
    }

    #[test]
    fn it_is_open_to_the_end_of_its_last_minute_and_follows_summer_time() {
        let office = ["* 9-16 * * MON-FRI Europe/Berlin"];
        assert_eq!(opens(&office, "2027-03-26T15:59:59Z").unwrap(), "2027-03-26T15:59:59Z");
        assert_eq!(opens(&office, "2027-03-26T16:00:00Z").unwrap(), "2027-03-29T07:00:00Z");
    }

    #[test]
    fn several_windows_must_all_be_open() {
        let [monday, tuesday, noon] = ["* * * * MON UTC", "* * * * TUE UTC", "* 12 * * * UTC"];
        let friday = "2027-03-26T00:00:00Z";
        assert_eq!(opens(&[monday, noon], friday).unwrap(), "2027-03-29T12:00:00Z");
        assert_eq!(opens(&[monday, tuesday], friday), None);
    }

    #[test]
    fn mistakes_are_named() {
        for (text, cause) in [
            ("* 9-16 * * MON-FRI", "five cron fields and a time zone"),
            ("* 9-16 * * * Europe/Berln", "not a time zone"),
            ("* 25 * * * UTC", "not a cron expression"),
            ("0 9-16 * * * UTC", "only one minute"),
            ("* * 30 2 * UTC", "never opens"),
        ] {
            let error = Window::new(text).unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_window_that_is_accepted_opens(text in "((\\*|[0-9]{1,2}|L|é)([-/,#][0-9]{1,3})? ){5}UTC") {
            if let Ok(window) = Window::new(&text) {
                let now = Timestamp(1_800_000_000_000);
                prop_assert!(opening(&[window], now) >= Some(now));
            }
        }
    }
}
