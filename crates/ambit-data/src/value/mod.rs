//! Values without any column or database: literals on their way in, and cells on their way out.

pub(crate) mod boolean;
mod cell;
pub(crate) mod decimal;
mod kind;
mod literal;
mod raw;
pub(crate) mod text;
pub(crate) mod time;
mod unreadable;

pub(crate) use self::{
    cell::{Cell, FETCHED_CELL_BYTES, Format, MAX_CELL_BYTES},
    decimal::{AVERAGE_PLACES, Rounding, Total},
    kind::Kind,
    literal::{Literal, canonical_uuid},
    raw::RawValue,
    text::folded,
    time::{Bucket, Instant, ParsedTime, TimeUnit, zone_text},
    unreadable::is_unreadable,
};
