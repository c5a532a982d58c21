//! Values without any column or database: literals on their way in, and cells on their way out.

pub(crate) mod boolean;
mod cell;
pub(crate) mod decimal;
mod kind;
mod labels;
mod literal;
mod money;
mod numeral;
mod raw;
pub(crate) mod text;
pub(crate) mod time;
mod unreadable;

pub(crate) use self::{
    cell::{Cell, FETCHED_CELL_BYTES, Format, MAX_CELL_BYTES},
    decimal::{AVERAGE_PLACES, Rounding, Total},
    kind::Kind,
    labels::{Code, Labels, MAX_LABELS},
    literal::{Literal, canonical_uuid, text as json_text},
    money::{Currency, Money},
    numeral::Numeral,
    raw::RawValue,
    text::folded,
    time::{Bucket, Instant, ParsedTime, TimeUnit, zone_text},
    unreadable::is_unreadable,
};
