//! `ambit.tests.toml`, which holds a configuration's tests and an agent's questions.

use std::path::{Path, PathBuf};

use ambit_core::{Mark, RuleName, policy::Effect};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::caller::CallerFlags;

pub(crate) const DEFAULT_NAME: &str = "ambit.tests.toml";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct TestsFile {
    pub(crate) tests: Vec<Case>,
    pub(crate) questions: Vec<Question>,
}

#[derive(Deserialize)]
pub(crate) struct Case {
    pub(crate) name: String,
    #[serde(default)]
    pub(crate) caller: CallerFlags,
    pub(crate) tool: String,
    #[serde(default)]
    pub(crate) arguments: Map<String, Value>,
    /// What the call's run has read.
    #[serde(default)]
    pub(crate) seen: Vec<Mark>,
    /// Whether the database is left out of it, so that the row of a write need not exist.
    #[serde(default)]
    pub(crate) rules_only: bool,
    pub(crate) expect: Expectation,
}

#[derive(Deserialize)]
pub(crate) struct Expectation {
    pub(crate) decision: Effect,
    pub(crate) rows: Option<Vec<Value>>,
    /// The reason of a refusal, as in an error.
    pub(crate) reason: Option<String>,
    /// A rule that decides the call.
    pub(crate) rule: Option<RuleName>,
}

#[derive(Deserialize)]
pub(crate) struct Question {
    #[serde(default)]
    pub(crate) caller: CallerFlags,
    pub(crate) question: String,
    /// A query whose result is the right answer. It is confined to the caller.
    pub(crate) sql: Option<String>,
    /// One value, a list of values, or a list of rows.
    pub(crate) answer: Option<Value>,
    /// Whether the order of the rows is part of the answer.
    #[serde(default)]
    pub(crate) ordered: bool,
    /// For an agent that has an input schema.
    pub(crate) input: Option<Value>,
}

/// The file that was named, or else the one beside the configuration.
pub(crate) fn path(named: Option<PathBuf>, config: &Path) -> PathBuf {
    named.unwrap_or_else(|| config.with_file_name(DEFAULT_NAME))
}
