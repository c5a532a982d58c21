//! Instants, days and buckets. The host's own zone is never consulted.

use std::{borrow::Cow, fmt};

use jiff::{
    SignedDuration, Span, Timestamp, Unit,
    civil::{Date, DateTime, Time},
    fmt::temporal::{DateTimePrinter, Pieces},
    tz::{AmbiguousOffset, Offset, TimeZone},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A moment, as its date and time in UTC. Unlike `Timestamp`, it can hold `9999-12-31`, which apps use for "never".
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Instant(DateTime);

/// A date as it was written, with its time and offset if it had them.
pub(crate) struct ParsedTime {
    pub(crate) date: Date,
    pub(crate) time: Option<Time>,
    offset: Option<Offset>,
}

impl ParsedTime {
    /// Only text that starts with `YYYY-MM-DD` is accepted, so its first ten bytes sort by day.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        if !text.starts_with(|first: char| first.is_ascii_digit()) || text.as_bytes().get(4) != Some(&b'-') {
            return None;
        }
        // Go and Ruby put a space before the zone, as in `2026-01-31 10:00:00 +0000 UTC`.
        let text = match *text.splitn(4, ' ').collect::<Vec<_>>() {
            [date, time, "UTC"] => Cow::from(format!("{date}T{time}Z")),
            [date, time, offset, ..] if offset.starts_with(['+', '-', 'Z']) => {
                Cow::from(format!("{date}T{time}{offset}"))
            }
            [local, offset] if offset.starts_with(['+', '-', 'Z']) => Cow::from([local, offset].concat()),
            _ => Cow::from(text),
        };
        let pieces = Pieces::parse(text.as_bytes()).ok()?;
        Some(Self { date: pieces.date(), time: pieces.time(), offset: pieces.to_numeric_offset() })
    }

    /// `zone` applies if no offset was written.
    pub(crate) fn instant(&self, zone: &TimeZone) -> Instant {
        let local = self.date.to_datetime(self.time.unwrap_or_default());
        self.offset.map_or_else(|| Instant::local(local, zone), |offset| Instant::with_offset(local, offset))
    }
}

impl Instant {
    fn with_offset(local: DateTime, offset: Offset) -> Self {
        Self(local.saturating_sub(duration(offset)))
    }

    pub(crate) fn of(moment: Timestamp) -> Self {
        Self(Offset::UTC.to_datetime(moment))
    }

    /// With only this many digits of its fraction of a second.
    pub(crate) fn cut_to(self, places: u8) -> Self {
        let rest = self.0.subsec_nanosecond() % 10_i32.pow(9_u32.saturating_sub(places.into()));
        Self(self.0.saturating_sub(SignedDuration::from_nanos(rest.into())))
    }

    /// What its local time means once it is stored without a zone. That differs only in the hour that is repeated.
    pub(crate) fn as_read_back_in(self, zone: &TimeZone) -> Self {
        Self::local(self.local_in(zone), zone)
    }

    /// Resolves a local time. One that occurs twice is its first occurrence, and one that is skipped moves forward.
    fn local(local: DateTime, zone: &TimeZone) -> Self {
        let (AmbiguousOffset::Unambiguous { offset }
        | AmbiguousOffset::Gap { before: offset, .. }
        | AmbiguousOffset::Fold { before: offset, .. }) = zone.to_ambiguous_timestamp(local).offset();
        Self::with_offset(local, offset)
    }

    /// The first instant of a local day, and the first one after it.
    pub(crate) fn day(date: Date, zone: &TimeZone) -> (Self, Self) {
        let end = date.tomorrow().map_or(Self(DateTime::MAX), |next| Self::local(next.into(), zone));
        (Self::local(date.into(), zone), end)
    }

    fn offset_in(self, zone: &TimeZone) -> Offset {
        zone.to_offset(Offset::UTC.to_timestamp(self.0).unwrap_or(Timestamp::MAX))
    }

    pub(crate) fn date_in(self, zone: &TimeZone) -> Date {
        self.local_in(zone).date()
    }

    /// The start of its hour on the zone's clocks.
    pub(crate) fn hour_in(self, zone: &TimeZone) -> Self {
        let time = self.local_in(zone).time();
        Self(self.0.saturating_sub(time.duration_since(Time::constant(time.hour(), 0, 0, 0))))
    }

    /// RFC 3339, with the offset that the zone had at this instant.
    pub(crate) fn shown_in(self, zone: &TimeZone) -> String {
        let is_utc = matches!(zone.iana_name(), Some("UTC" | "Etc/UTC"));
        // RFC 3339 allows no seconds in an offset, and historical local mean times have them.
        let offset = self.offset_in(zone).round(Unit::Minute).ok().filter(|_| !is_utc);
        let local = offset.and_then(|offset| Some((self.0.checked_add(duration(offset)).ok()?, offset)));
        local.map_or_else(|| self.to_string(), |(local, at)| Pieces::from(local).with_offset(at).to_string())
    }

    pub(crate) fn fits_places(self, places: u8) -> bool {
        self.cut_to(places) == self
    }

    pub(crate) fn local_in(self, zone: &TimeZone) -> DateTime {
        self.0.saturating_add(duration(self.offset_in(zone)))
    }

    /// The number of units since 1970, if that is a whole number.
    pub(crate) fn count_in(self, unit: TimeUnit) -> Option<i64> {
        let nanoseconds = self.0.duration_since(DateTime::constant(1970, 1, 1, 0, 0, 0, 0)).as_nanos();
        let per_unit = i128::from(unit.milliseconds()) * 1_000_000;
        i64::try_from(nanoseconds / per_unit).ok().filter(|_| nanoseconds % per_unit == 0)
    }

    /// Formats the instant like another value of its column, because the application parses and sorts that text.
    pub(crate) fn formatted_like(self, example: &str, stored_in: &TimeZone) -> String {
        let separator = if example.as_bytes().get(10) == Some(&b'T') { 'T' } else { ' ' };
        let rest = example.get(19..).unwrap_or_default();
        let places = usize::from(places_of(example));
        let offset = ParsedTime::parse(example).and_then(|written| written.offset);
        let local = self.0.saturating_add(duration(offset.unwrap_or_else(|| self.offset_in(stored_in))));
        let (local, zone) = match offset {
            Some(_) => (local, rest.trim_start_matches(|c: char| c == '.' || c.is_ascii_digit())),
            None if Self::local(local, stored_in) == self => (local, ""),
            // A time in the hour that is repeated in autumn is ambiguous without a zone.
            None => (self.0, "Z"),
        };
        let time = [format!("{:.places$}", local.time()), local.time().to_string()]
            .into_iter()
            .max_by_key(String::len)
            .unwrap_or_default();
        let text = format!("{}{separator}{time}{zone}", local.date());
        let reads_back = ParsedTime::parse(&text).is_some_and(|written| written.instant(stored_in) == self);
        if reads_back { text } else { self.to_string() }
    }

    /// Text of a fixed width, which sorts as instants do.
    pub(crate) fn sortable(self) -> String {
        format!("{:.9}Z", self.0)
    }
}

impl fmt::Display for Instant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}Z", self.0)
    }
}

fn duration(offset: Offset) -> SignedDuration {
    SignedDuration::from_secs(offset.seconds().into())
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Bucket {
    Hour,
    Day,
    Week,
    Month,
    Quarter,
    Year,
    /// From 0 to 23.
    HourOfDay,
    /// From 1 for Monday to 7 for Sunday.
    DayOfWeek,
}

impl Bucket {
    /// Those that are named by their first day.
    pub(crate) const PERIODS: [Self; 5] = [Self::Day, Self::Week, Self::Month, Self::Quarter, Self::Year];

    pub(crate) fn needs_a_time(self) -> bool {
        matches!(self, Self::Hour | Self::HourOfDay)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Hour => "hour",
            Self::HourOfDay => "hour_of_day",
            Self::DayOfWeek => "day_of_week",
            Self::Day => "day",
            Self::Week => "week",
            Self::Month => "month",
            Self::Quarter => "quarter",
            Self::Year => "year",
        }
    }

    pub(crate) fn first_day(self, date: Date) -> Date {
        match self {
            Self::Hour | Self::HourOfDay | Self::Day | Self::DayOfWeek => date,
            Self::Week => date.saturating_sub(Span::new().days(date.weekday().to_monday_zero_offset())),
            Self::Month => date.first_of_month(),
            Self::Quarter => date.first_of_month().saturating_sub(Span::new().months((date.month() - 1) % 3)),
            Self::Year => date.first_of_year(),
        }
    }
}

/// The zone's IANA name, or else its offset, in a form that `jiff` can parse.
pub(crate) fn zone_text(zone: &TimeZone) -> String {
    DateTimePrinter::new().time_zone_to_string(zone).unwrap_or_default()
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize, JsonSchema)]
pub(crate) enum TimeUnit {
    #[serde(rename = "s")]
    Seconds,
    #[serde(rename = "ms")]
    Milliseconds,
}

impl TimeUnit {
    /// A count this large is taken for milliseconds. As seconds, it would lie after the year 5000.
    pub(crate) fn likely_of(count: i64) -> Self {
        if count.unsigned_abs() < 100_000_000_000 { Self::Seconds } else { Self::Milliseconds }
    }

    /// As `unix_time` takes it.
    pub(crate) fn symbol(self) -> &'static str {
        match self {
            Self::Seconds => "s",
            Self::Milliseconds => "ms",
        }
    }

    pub(crate) fn milliseconds(self) -> i64 {
        if self == Self::Seconds { 1000 } else { 1 }
    }
}

/// The digits after the seconds of a time that is written as text.
pub(crate) fn places_of(text: &str) -> u8 {
    let fraction = text.get(19..).and_then(|rest| rest.strip_prefix('.')).unwrap_or_default();
    fraction.bytes().take(9).take_while(u8::is_ascii_digit).fold(0, |count, _| count + 1)
}
