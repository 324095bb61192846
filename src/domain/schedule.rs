use std::str::FromStr;

use croner::parser::CronParser;
use jiff::{Timestamp, Zoned, tz::TimeZone};

/// A cron schedule.
#[derive(Clone, Debug)]
pub struct Schedule(croner::Cron);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a cron schedule that ever comes round, such as \"0 * * * *\"")]
pub struct InvalidSchedule(String);

impl FromStr for Schedule {
    type Err = InvalidSchedule;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // As in a CronJob, `0/15` is a step from 0.
        let parser = CronParser::builder().sloppy_ranges(true).build();
        let schedule = parser.parse(if text.trim() == "@midnight" { "@daily" } else { text }).ok().map(Self);
        let comes_round =
            |schedule: &Self| schedule.has_times_of_day() && schedule.next_after(Timestamp::UNIX_EPOCH).is_some();
        schedule.filter(comes_round).ok_or_else(|| InvalidSchedule(text.to_owned()))
    }
}

impl Schedule {
    /// A field such as `,` is read as no value at all, and the search for one takes minutes.
    fn has_times_of_day(&self) -> bool {
        let pattern = &self.0.pattern;
        [&pattern.seconds, &pattern.minutes, &pattern.hours].iter().all(|field| !field.values().is_empty())
    }

    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        self.next_in(TimeZone::UTC, time)
    }

    pub fn next_in(&self, zone: TimeZone, after: Timestamp) -> Option<Timestamp> {
        let step = |from: &Zoned| self.0.find_next_occurrence(from, false).ok();
        let times = std::iter::successors(step(&super::whole_seconds(after).to_zoned(zone)), step);
        // When clocks go back, a later time of day can be an earlier moment, for up to two hours of seconds.
        times.take(7201).map(|next| next.timestamp()).find(|next| *next > after)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(schedule: &str) -> Option<String> {
        let now = "2026-01-01T10:00:00.5Z".parse().unwrap();
        Some(schedule.parse::<Schedule>().ok()?.next_after(now)?.to_string())
    }

    #[test]
    fn five_fields_six_fields_and_nicknames_are_read() {
        assert_eq!(next("0 * * * *").unwrap(), "2026-01-01T11:00:00Z");
        assert_eq!(next("*/5 * * * * *").unwrap(), "2026-01-01T10:00:05Z");
        assert_eq!(next("@daily").unwrap(), "2026-01-02T00:00:00Z");
        assert_eq!(next("30 2 * * 0").unwrap(), "2026-01-04T02:30:00Z");
    }

    #[test]
    fn the_spellings_of_a_cron_job_are_read() {
        assert_eq!(next("0/15 * * * *").unwrap(), "2026-01-01T10:15:00Z");
        assert_eq!(next("5 0/6 * * *").unwrap(), "2026-01-01T12:05:00Z");
        assert_eq!(next("0 2 ? * sat-sun").unwrap(), "2026-01-03T02:00:00Z");
        assert_eq!(next("@midnight").unwrap(), "2026-01-02T00:00:00Z");
    }

    #[test]
    fn a_field_without_a_value_is_refused_without_a_search() {
        for text in [", 1 * 1 * 2", ", * * * *", "0 ,, * * *"] {
            assert!(!Schedule(text.parse().unwrap()).has_times_of_day(), "{text:?}");
            assert_eq!(next(text), None, "{text:?}");
        }
    }

    #[test]
    fn nonsense_and_days_that_never_come_are_refused() {
        for text in ["", "hourly", "61 * * * *", "0 0 30 2 *", "0 0 , * *", "0 0 * , *", "0 0 * * ,"] {
            assert_eq!(next(text), None, "{text:?}");
        }
    }
}
