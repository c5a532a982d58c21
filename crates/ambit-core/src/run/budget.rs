//! A run's limits, and how much of them it has used.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Reason};

const MILLION: u64 = 1_000_000;

/// An amount in millionths of whatever currency the prices are in. It is written as a decimal string.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Cost(pub u64);

impl Cost {
    /// `None` if `units` is negative or not finite.
    pub fn from_units(units: f64) -> Option<Self> {
        (units.is_finite() && units >= 0.0).then(|| Self((units * MILLION as f64).round() as u64))
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:06}", self.0 / MILLION, self.0 % MILLION)
    }
}

impl From<Cost> for String {
    fn from(cost: Cost) -> Self {
        cost.to_string()
    }
}

impl TryFrom<String> for Cost {
    type Error = std::num::ParseIntError;

    fn try_from(written: String) -> Result<Self, Self::Error> {
        written.replace('.', "").parse().map(Self)
    }
}

/// What a million tokens cost.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Price {
    pub input: Cost,
    pub output: Cost,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cached_input: Option<Cost>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_write: Option<Cost>,
}

impl Price {
    /// Rounded up, so that many small turns are not free.
    pub fn of(self, tokens: Tokens) -> Cost {
        let part = |count: u64, Cost(price)| u128::from(count) * u128::from(price);
        let parts = [
            part(
                tokens.input.saturating_sub(tokens.cached_input).saturating_sub(tokens.cache_write),
                self.input,
            ),
            part(tokens.cached_input, self.cached_input.unwrap_or(self.input)),
            part(tokens.cache_write, self.cache_write.unwrap_or(self.input)),
            part(tokens.output, self.output),
        ];
        let sum = parts.into_iter().fold(0, u128::saturating_add);
        Cost(sum.div_ceil(MILLION.into()).try_into().unwrap_or(u64::MAX))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
    /// The part of `input` that was read from the provider's cache.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub cached_input: u64,
    /// The part of `input` that was written to it.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub cache_write: u64,
    /// Whether some counts were estimated from bytes, because the model reported none.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub estimated: bool,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Tokens {
    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        Self {
            input: self.input.saturating_add(other.input),
            output: self.output.saturating_add(other.output),
            cached_input: self.cached_input.saturating_add(other.cached_input),
            cache_write: self.cache_write.saturating_add(other.cache_write),
            estimated: self.estimated || other.estimated,
        }
    }
}

/// What a number of model turns took together.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Spent {
    pub turns: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// A model without a price adds nothing.
    pub cost: Cost,
}

impl Spent {
    /// A provider can report any number, so each is capped, and a database can sum millions of them.
    pub fn of_turn(tokens: Tokens, cost: Option<Cost>) -> Self {
        let capped = |count: u64| count.min(1 << 40);
        Self {
            turns: 1,
            input_tokens: capped(tokens.input),
            output_tokens: capped(tokens.output),
            cost: Cost(capped(cost.unwrap_or_default().0)),
        }
    }

    pub fn tokens(self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl std::iter::Sum for Spent {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, more| Self {
            turns: sum.turns.saturating_add(more.turns),
            input_tokens: sum.input_tokens.saturating_add(more.input_tokens),
            output_tokens: sum.output_tokens.saturating_add(more.output_tokens),
            cost: Cost(sum.cost.0.saturating_add(more.cost.0)),
        })
    }
}

/// An agent run's limits. Zero means none are allowed, and exceeding a limit fails the run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Budget {
    pub max_turns: u32,
    pub max_tool_calls: u32,
    pub max_calls_per_tool: Option<u32>,
    pub max_tokens: Option<u64>,
    pub max_active_ms: u64,
    pub max_cost: Option<Cost>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Used {
    pub turns: u32,
    /// Counts only the calls that were executed.
    pub tool_calls: u32,
    pub tokens: Tokens,
    /// Excludes the time in which the run waited or had no driver.
    pub active_ms: u64,
    /// `None` if the model has no price.
    pub cost: Option<Cost>,
}

impl Used {
    pub(super) fn add_turn(&mut self, tokens: Tokens, cost: Option<Cost>) {
        self.turns += 1;
        self.tokens = self.tokens.plus(tokens);
        self.cost = cost.map(|Cost(cost)| Cost(cost.saturating_add(self.cost.unwrap_or_default().0)));
    }
}

impl Budget {
    /// Tokens and cost are known only after a turn, so the last one can go past them.
    pub(super) fn check_spending(&self, used: &Used) -> Result<(), Error> {
        self.leaves_room(used, 0)
    }

    pub(super) fn check_next_turn(&self, used: &Used) -> Result<(), Error> {
        if used.turns >= self.max_turns {
            return Err(exhausted("max_turns", self.max_turns));
        }
        self.leaves_room(used, 1)
    }

    fn leaves_room(&self, used: &Used, more: u64) -> Result<(), Error> {
        let tokens = used.tokens.input.saturating_add(used.tokens.output).saturating_add(more);
        let cost = Cost(used.cost.unwrap_or_default().0.saturating_add(more));
        match (self.max_tokens, self.max_cost) {
            (Some(max), _) if tokens > max => Err(exhausted("max_tokens", max)),
            (_, Some(max)) if cost > max => Err(exhausted("max_cost", max)),
            _ => Ok(()),
        }
    }
}

pub(super) fn exhausted(budget: &str, limit: impl fmt::Display) -> Error {
    let message = format!("The run has used up its budget: `{budget}` is {limit}. Ask for less at a time.");
    Error::new(Reason::BUDGET_EXHAUSTED, message).with_details(serde_json::json!({ "budget": budget }))
}
