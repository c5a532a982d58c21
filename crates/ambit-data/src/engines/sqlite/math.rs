//! SQLite's optional math and percentile functions, which the bundled library is built without.

use rusqlite::{
    Connection, Error, Result,
    functions::{Aggregate, Context, FunctionFlags, WindowAggregate},
    types::ValueRef,
};

use super::memory;
use crate::value::Cell;

pub(super) const SCALAR_FUNCTIONS: &str = "acos acosh asin asinh atan atan2 atanh ceil ceiling cos cosh degrees exp \
    floor ln log log10 log2 mod pi pow power radians sin sinh sqrt tan tanh trunc";
pub(super) const AGGREGATES: &str = "median percentile percentile_cont percentile_disc";

const FLAGS: FunctionFlags = FunctionFlags::SQLITE_UTF8.union(FunctionFlags::SQLITE_DETERMINISTIC);

type Unary = (&'static str, fn(f64) -> f64);
type Binary = (&'static str, fn(f64, f64) -> f64);

/// These leave an integer as it is.
const ROUNDING: [Unary; 4] =
    [("ceil", f64::ceil), ("ceiling", f64::ceil), ("floor", f64::floor), ("trunc", f64::trunc)];
const UNARY: [Unary; 20] = [
    ("acos", f64::acos),
    ("acosh", f64::acosh),
    ("asin", f64::asin),
    ("asinh", f64::asinh),
    ("atan", f64::atan),
    ("atanh", f64::atanh),
    ("cos", f64::cos),
    ("cosh", f64::cosh),
    ("degrees", f64::to_degrees),
    ("exp", f64::exp),
    ("ln", |number| positive(number).ln()),
    ("log", |number| positive(number).log10()),
    ("log10", |number| positive(number).log10()),
    ("log2", |number| positive(number).log2()),
    ("radians", f64::to_radians),
    ("sin", f64::sin),
    ("sinh", f64::sinh),
    ("sqrt", f64::sqrt),
    ("tan", f64::tan),
    ("tanh", f64::tanh),
];
const BINARY: [Binary; 5] = [
    ("atan2", f64::atan2),
    ("log", |base, number| positive(number).ln() / positive(base.ln())),
    ("mod", |number, divisor| number % divisor),
    ("pow", f64::powf),
    ("power", f64::powf),
];

/// SQLite turns a result that is not a number into null.
pub(super) fn register(connection: &Connection) -> Result<()> {
    connection.create_scalar_function("pi", 0, FLAGS, |_| Ok(std::f64::consts::PI))?;
    for (name, round) in ROUNDING {
        connection.create_scalar_function(name, 1, FLAGS, move |call| {
            Ok(match number(call, 0) {
                Cell::Real(real) => Cell::Real(round(real)),
                other => other,
            })
        })?;
    }
    for (name, function) in UNARY {
        connection.create_scalar_function(name, 1, FLAGS, move |call| Ok(real(call, 0).map(function)))?;
    }
    for (name, function) in BINARY {
        connection.create_scalar_function(name, 2, FLAGS, move |call| {
            Ok(real(call, 0).zip(real(call, 1)).map(|(first, second)| function(first, second)))
        })?;
    }
    connection.create_window_function("median", 1, FLAGS, Percentile { whole: 1.0, interpolates: true })?;
    connection.create_window_function(
        "percentile",
        2,
        FLAGS,
        Percentile { whole: 100.0, interpolates: true },
    )?;
    connection.create_window_function(
        "percentile_cont",
        2,
        FLAGS,
        Percentile { whole: 1.0, interpolates: true },
    )?;
    connection.create_window_function(
        "percentile_disc",
        2,
        FLAGS,
        Percentile { whole: 1.0, interpolates: false },
    )
}

fn positive(number: f64) -> f64 {
    if number > 0.0 { number } else { f64::NAN }
}

/// Null for anything that is neither a number nor the text of one.
fn number(call: &Context<'_>, position: usize) -> Cell {
    match memory::argument(call, position) {
        ValueRef::Integer(integer) => Cell::Integer(integer),
        ValueRef::Real(real) => Cell::Real(real),
        ValueRef::Text(text) => {
            let text = str::from_utf8(text).unwrap_or_default().trim();
            let real =
                || text.parse().ok().filter(|real: &f64| real.is_finite()).map_or(Cell::Null, Cell::Real);
            text.parse().map_or_else(|_| real(), Cell::Integer)
        }
        ValueRef::Null | ValueRef::Blob(_) => Cell::Null,
    }
}

fn real(call: &Context<'_>, position: usize) -> Option<f64> {
    match number(call, position) {
        Cell::Integer(integer) => Some(integer as f64),
        Cell::Real(real) => Some(real),
        _ => None,
    }
}

struct Percentile {
    /// The argument that asks for the greatest value.
    whole: f64,
    interpolates: bool,
}

struct Sample {
    values: Vec<f64>,
    /// Whether `values` is sorted. It stays so once a window has asked for a result.
    is_sorted: bool,
    fraction: f64,
}

impl Sample {
    fn sorted(&mut self) -> &mut Vec<f64> {
        if !std::mem::replace(&mut self.is_sorted, true) {
            self.values.sort_by(f64::total_cmp);
        }
        &mut self.values
    }
}

impl Aggregate<Sample, Option<f64>> for Percentile {
    fn init(&self, call: &mut Context<'_>) -> Result<Sample> {
        let fraction = if call.len() == 1 { Some(0.5) } else { real(call, 1).map(|rank| rank / self.whole) };
        let fraction = fraction.filter(|fraction| (0.0..=1.0).contains(fraction));
        let out_of_range =
            || Error::UserFunctionError(format!("a percentile is between 0 and {}", self.whole).into());
        Ok(Sample { values: Vec::new(), is_sorted: false, fraction: fraction.ok_or_else(out_of_range)? })
    }

    fn step(&self, call: &mut Context<'_>, sample: &mut Sample) -> Result<()> {
        let Some(value) = real(call, 0) else { return Ok(()) };
        memory::reserve(2 * size_of::<f64>())?;
        let position = if sample.is_sorted {
            sample.values.partition_point(|other| *other < value)
        } else {
            sample.values.len()
        };
        sample.values.insert(position, value);
        Ok(())
    }

    fn finalize(&self, _: &mut Context<'_>, mut sample: Option<Sample>) -> Result<Option<f64>> {
        self.value(sample.as_mut())
    }
}

impl WindowAggregate<Sample, Option<f64>> for Percentile {
    fn value(&self, sample: Option<&mut Sample>) -> Result<Option<f64>> {
        let Some(sample) = sample.filter(|sample| !sample.values.is_empty()) else { return Ok(None) };
        let rank = sample.fraction * (sample.values.len() - 1) as f64;
        let [below, above] = [rank.floor(), rank.ceil()].map(|position| sample.sorted()[position as usize]);
        Ok(Some(if self.interpolates { below + (above - below) * rank.fract() } else { below }))
    }

    fn inverse(&self, call: &mut Context<'_>, sample: &mut Sample) -> Result<()> {
        let values = sample.sorted();
        let position = real(call, 0).and_then(|value| values.iter().position(|other| *other == value));
        position.into_iter().for_each(|position| _ = values.remove(position));
        Ok(())
    }
}
