//! Converts times between zones in SQL, from the zones' own rules. Many servers have not loaded any named zone.

use jiff::{
    Timestamp,
    tz::{Offset, TimeZone},
};

use crate::sql::{Fragment, list, sql};

/// A zone's changes are written out from 1970 up to this moment, in 2060.
const LAST_CHANGE: Timestamp = Timestamp::constant(2_840_140_800, 0);
/// `TO_SECONDS('1970-01-01')`
const EPOCH_SECONDS: i64 = 62_167_219_200;

/// Such as `+05:30`.
pub(super) fn offset_text(offset: Offset) -> String {
    let minutes = offset.seconds().abs() / 60;
    format!("{}{:02}:{:02}", if offset.is_negative() { '-' } else { '+' }, minutes / 60, minutes % 60)
}

struct Offsets {
    first: i64,
    /// Each Unix time at which the offset changes, with the new offset. All are in seconds.
    changes: Vec<(i64, i64)>,
}

impl Offsets {
    fn of(zone: &TimeZone) -> Self {
        let changes =
            zone.following(Timestamp::UNIX_EPOCH).take_while(|change| change.timestamp() < LAST_CHANGE);
        Self {
            first: zone.to_offset(Timestamp::UNIX_EPOCH).seconds().into(),
            changes: changes
                .map(|change| (change.timestamp().as_second(), change.offset().seconds().into()))
                .collect(),
        }
    }

    /// The offset at `time`. `threshold` gets a change with the offset before it, and says from which time on it counts.
    fn at(&self, time: &Fragment, threshold: fn(i64, i64, i64) -> i64) -> Fragment {
        let number = |number: i64| sql!("{number}", number);
        let offsets = || [self.first].into_iter().chain(self.changes.iter().map(|(_, offset)| *offset));
        let thresholds = self
            .changes
            .iter()
            .zip(offsets())
            .map(|((at, after), before)| EPOCH_SECONDS + threshold(*at, before, *after));
        match list(thresholds.map(number)).non_empty() {
            None => number(self.first),
            Some(thresholds) => sql!(
                "CAST(ELT(1 + INTERVAL(TO_SECONDS({time}), {thresholds}), {offsets}) AS SIGNED)",
                time,
                thresholds,
                offsets = list(offsets().map(number))
            ),
        }
    }
}

/// Whether the zone's clocks never change.
pub(super) fn is_fixed(zone: &TimeZone) -> bool {
    zone.following(Timestamp::UNIX_EPOCH).next().is_none()
}

pub(super) fn is_utc(zone: &TimeZone) -> bool {
    is_fixed(zone) && zone.to_offset(Timestamp::UNIX_EPOCH) == Offset::UTC
}

pub(super) fn from_utc(utc: Fragment, zone: &TimeZone) -> Fragment {
    if is_utc(zone) {
        return utc;
    }
    sql!("({utc} + INTERVAL {offset} SECOND)", utc, offset = Offsets::of(zone).at(&utc, |at, _, _| at))
}

/// A local time that occurs twice is its first occurrence, and one that is skipped moves forward.
pub(super) fn to_utc(local: Fragment, zone: &TimeZone) -> Fragment {
    if is_utc(zone) {
        return local;
    }
    let offset = Offsets::of(zone).at(&local, |at, before, after| at + before.max(after));
    sql!("({local} - INTERVAL {offset} SECOND)", local, offset)
}

/// A `TIMESTAMP`, which the server gives in the connection's zone.
pub(super) fn session_to_utc(value: Fragment) -> Fragment {
    sql!("CONVERT_TZ({value}, @@session.time_zone, '+00:00')", value)
}

pub(super) fn utc_to_session(value: Fragment) -> Fragment {
    sql!("CONVERT_TZ({value}, '+00:00', @@session.time_zone)", value)
}
