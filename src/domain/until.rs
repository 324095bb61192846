//! The point that a restore goes to, as people type it.

use jiff::{Span, SpanRelativeTo, Timestamp, civil::DateTime, fmt::rfc2822};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Until {
    Time(Timestamp),
    Revision(i64),
    End,
}

impl Until {
    /// `10m` means that long before `now`.
    pub fn parse(typed: &str, now: Timestamp) -> Result<Self, String> {
        let text = typed.split_whitespace().collect::<Vec<_>>().join(" ").to_ascii_lowercase();
        if text == "end" {
            return Ok(Self::End);
        }
        if let Ok(revision @ 1..) = text.parse() {
            return Ok(Self::Revision(revision));
        }
        if let Some(time) = ago(&text, now).or_else(|| absolute(&text)) {
            return Ok(Self::Time(time));
        }
        let has_no_zone = |text: &str| text.parse::<DateTime>().is_ok();
        let abbreviated = text.rsplit_once(' ').is_some_and(|(time, zone)| is_name(zone) && has_no_zone(time));
        Err(if has_no_zone(&text) || abbreviated {
            format!(
                "{typed:?} does not say its time zone for sure; end it with Z for UTC, or with an offset such as +01:00"
            )
        } else {
            format!("{typed:?} is not a time such as 2027-01-05T10:41:00Z or 10m ago, nor a revision, nor end")
        })
    }
}

fn is_name(zone: &str) -> bool {
    zone.bytes().all(|byte| byte.is_ascii_alphabetic())
}

/// `10:41:00` would pass for a span, and is meant as a time of day.
fn ago(text: &str, now: Timestamp) -> Option<Timestamp> {
    let span = text.parse::<Span>().ok().filter(|_| !text.starts_with('+') && !text.contains(':'))?;
    now.checked_sub(span.abs().to_duration(SpanRelativeTo::days_are_24_hours()).ok()?).ok()
}

/// A zone's name counts only if it is UTC's or follows an offset, as in Go's logs. CST alone has three meanings.
fn absolute(text: &str) -> Option<Timestamp> {
    let text = text.replace(" +", "+").replace(" -", "-").replace(" z", "z");
    let (before, zone) = text.rsplit_once(' ').filter(|(_, zone)| is_name(zone)).unwrap_or((&text, ""));
    let in_utc = || matches!(zone, "utc" | "gmt").then(|| format!("{before}z").parse().ok()).flatten();
    let as_kubectl_describes = || Some(rfc2822::parse(&text.replace('+', " +").replace('-', " -")).ok()?.timestamp());
    before.parse().ok().or_else(in_utc).or_else(as_kubectl_describes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Until, String> {
        Until::parse(text, "2027-01-05T10:51:00Z".parse().unwrap())
    }

    #[test]
    fn one_moment_is_read_however_it_is_typed() {
        for text in [
            "2027-01-05T10:41:00Z",
            " 2027-01-05t10:41z\r\n",
            "2027-01-05 10:41:00Z",
            "2027-01-05 10:41 UTC",
            "2027-01-05T11:41:00+01:00",
            "2027-01-05 11:41:00 +01:00",
            "2027-01-05 05:41:00 -0500 EST",
            "2027-01-05 10:41:00 +0000 UTC",
            "Tue, 05 Jan 2027 11:41:00 +0100",
            "10m",
            "-10m",
            "10m ago",
            "10 minutes ago",
            "9m60s",
        ] {
            assert_eq!(parse(text), Ok(Until::Time("2027-01-05T10:41:00Z".parse().unwrap())), "{text}");
        }
        assert_eq!(parse("1d ago"), parse("24h"));
        assert_eq!((parse("END"), parse(" 42 ")), (Ok(Until::End), Ok(Until::Revision(42))));
    }

    #[test]
    fn what_has_several_meanings_or_none_is_refused() {
        for text in ["2027-01-05T10:41:00", "2027-01-05 10:41", "2027-01-05", "2027-01-05 10:41 CST"] {
            assert!(parse(text).unwrap_err().contains("time zone"), "{text}");
        }
        for text in ["", "0", "-5", "10:41", "10:41:00", "yesterday", "+10m", "1 month ago", "2027-13-05T10:41:00Z"] {
            assert!(parse(text).unwrap_err().contains("is not a time"), "{text}");
        }
    }
}
