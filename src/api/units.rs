//! Durations and sizes as users type them.

use std::borrow::Cow;

use jiff::SignedDuration;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// A duration such as `90s`, `5m` or `1h30m`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Span(pub SignedDuration);

impl Span {
    pub const fn minutes(minutes: i64) -> Self {
        Self(SignedDuration::from_mins(minutes))
    }

    pub const fn hours(hours: i64) -> Self {
        Self(SignedDuration::from_hours(hours))
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        format!("{:#}", span.0).replace(' ', "")
    }
}

impl TryFrom<String> for Span {
    type Error = jiff::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}

impl JsonSchema for Span {
    fn schema_name() -> Cow<'static, str> {
        "Span".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "string", "minLength": 2, "maxLength": 21,
            "pattern": "^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$",
        })
    }
}

/// A number of bytes, such as `512Mi`, `1.5Gi` or `8G`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Size(pub u64);

const UNITS: [(&str, u64); 5] = [("Gi", 1 << 30), ("Mi", 1 << 20), ("G", 1_000_000_000), ("M", 1_000_000), ("", 1)];

impl From<Size> for String {
    fn from(Size(bytes): Size) -> Self {
        let fitting = UNITS.into_iter().find(|(_, unit)| bytes.is_multiple_of(*unit));
        let (suffix, unit) = fitting.unwrap_or(("", 1));
        format!("{}{suffix}", bytes / unit)
    }
}

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        UNITS
            .into_iter()
            .find_map(|(suffix, unit)| {
                let number: f64 = text.strip_suffix(suffix)?.parse().ok()?;
                Some(Self((number * unit as f64) as u64))
            })
            .ok_or_else(|| format!("{text:?} is not a size such as 512Mi or 8Gi"))
    }
}

impl JsonSchema for Size {
    fn schema_name() -> Cow<'static, str> {
        "Size".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "string", "maxLength": 16,
            "pattern": r"^([0-9]{1,13}|[0-9]{1,6}(\.[0-9]{1,3})?[MG]i?)$",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_in_binary_and_decimal_units() {
        let bytes = |text: &str| Size::try_from(text.to_owned()).unwrap().0;
        assert_eq!(bytes("8Gi"), 8_589_934_592);
        assert_eq!(bytes("1.5Gi"), 1_610_612_736);
        assert_eq!(bytes("500M"), 500_000_000);
        assert_eq!(bytes("4096"), 4096);
        assert_eq!(String::from(Size(1_610_612_736)), "1536Mi");
    }

    #[test]
    fn durations_are_read_and_written_as_in_go() {
        let span = Span::try_from("1h90m5s".to_owned()).unwrap();
        assert_eq!(span.0.as_secs(), 9005);
        assert_eq!(String::from(span), "2h30m5s");
        assert_eq!(String::from(Span::hours(8760)), "8760h");
    }
}
