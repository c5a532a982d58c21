//! The report of an evaluation, as text, JSON and JUnit cases, and its comparison with an earlier one.

use std::{fmt::Write, time::Duration};

use ambit_core::{
    RunId,
    run::{Cost, Tokens},
    text::abridged,
};
use serde::{Deserialize, Serialize};

use crate::{junit, output::columns};

const SHOWN_QUESTION_BYTES: usize = 70;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report {
    pub(super) agent: String,
    pub(super) passed: usize,
    pub(super) total: usize,
    pub(super) threshold: f64,
    pub(super) tokens: u64,
    pub(super) cost: Option<Cost>,
    /// One for each time that a question was asked.
    pub(super) results: Vec<Attempt>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) comparison: Option<Comparison>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Attempt {
    pub(super) question: String,
    /// The question's caller, such as `tenant 1, user ann, roles reader`.
    pub(super) caller: String,
    pub(super) verdict: Verdict,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) reason: Option<String>,
    pub(super) calls: usize,
    pub(super) tokens: Tokens,
    pub(super) cost: Option<Cost>,
    pub(super) ms: u64,
    /// `None` if the run could not be started.
    pub(super) run_id: Option<RunId>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Verdict {
    Pass,
    Miss,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Comparison {
    earlier_passed: usize,
    earlier_total: usize,
    earlier_tokens: u64,
    /// The questions of both reports that now pass less often, and more often.
    worse: Vec<String>,
    better: Vec<String>,
}

impl Report {
    pub(super) fn new(agent: String, threshold: f64, results: Vec<Attempt>) -> Self {
        Self {
            agent,
            passed: results.iter().filter(|attempt| attempt.verdict == Verdict::Pass).count(),
            total: results.len(),
            threshold,
            tokens: results.iter().map(Attempt::token_count).sum(),
            cost: results
                .iter()
                .filter_map(|attempt| attempt.cost)
                .reduce(|Cost(sum), Cost(cost)| Cost(sum.saturating_add(cost))),
            results,
            comparison: None,
        }
    }

    pub(super) fn reaches_threshold(&self) -> bool {
        self.passed as f64 / self.total as f64 >= self.threshold
    }

    pub(super) fn compare_with(&mut self, earlier: &Self) {
        let mut comparison = Comparison {
            earlier_passed: earlier.passed,
            earlier_total: earlier.total,
            earlier_tokens: earlier.tokens,
            worse: Vec::new(),
            better: Vec::new(),
        };
        for attempt in &self.results {
            let changed = match earlier.pass_rate(attempt).zip(self.pass_rate(attempt)) {
                Some((before, now)) if now < before => &mut comparison.worse,
                Some((before, now)) if now > before => &mut comparison.better,
                _ => continue,
            };
            if !changed.contains(&attempt.name()) {
                changed.push(attempt.name());
            }
        }
        self.comparison = Some(comparison);
    }

    /// `None` if this question was not asked as this caller.
    fn pass_rate(&self, of: &Attempt) -> Option<f64> {
        let same = Vec::from_iter(
            self.results
                .iter()
                .filter(|attempt| attempt.question == of.question && attempt.caller == of.caller),
        );
        let passed = same.iter().filter(|attempt| attempt.verdict == Verdict::Pass).count();
        (!same.is_empty()).then(|| passed as f64 / same.len() as f64)
    }

    pub(super) fn junit_cases(&self) -> Vec<junit::Case> {
        let case = |attempt: &Attempt| junit::Case {
            name: attempt.name(),
            time: Duration::from_millis(attempt.ms),
            failure: attempt.reason.as_ref().map(|reason| format!("{reason}\n{}", attempt.run())),
        };
        self.results.iter().map(case).collect()
    }

    pub(super) fn describe(&self) -> String {
        let header = ["Verdict", "Calls", "Tokens", "Cost", "Run", "Question"].map(String::from);
        let rows = self.results.iter().map(|attempt| {
            let cost = attempt.cost.map_or("-".into(), |cost| cost.to_string());
            [
                attempt.verdict.word().into(),
                attempt.calls.to_string(),
                attempt.token_count().to_string(),
                cost,
                attempt.run(),
                attempt.short_question(),
            ]
        });
        let mut text = columns([header].into_iter().chain(rows));
        for attempt in &self.results {
            if let Some(reason) = &attempt.reason {
                _ = write!(text, "\n\n{}\n  {reason}", attempt.name());
            }
        }
        let cost = self.cost.map(|cost| format!(", at a cost of {cost}")).unwrap_or_default();
        _ = write!(text, "\n\n{} of {} passed, with {} tokens{cost}.", self.passed, self.total, self.tokens);
        if let Some(Comparison { earlier_passed, earlier_total, earlier_tokens, worse, better }) =
            &self.comparison
        {
            _ = write!(
                text,
                "\nEarlier, {earlier_passed} of {earlier_total} passed, with {earlier_tokens} tokens."
            );
            worse.iter().for_each(|question| _ = write!(text, "\n  Worse: {question}"));
            better.iter().for_each(|question| _ = write!(text, "\n  Better: {question}"));
        }
        text
    }
}

impl Attempt {
    pub(super) fn short_question(&self) -> String {
        abridged(&self.question, SHOWN_QUESTION_BYTES).into()
    }

    fn name(&self) -> String {
        format!("{} ({})", self.question, self.caller)
    }

    fn run(&self) -> String {
        self.run_id.as_ref().map_or("-".into(), ToString::to_string)
    }

    fn token_count(&self) -> u64 {
        self.tokens.input.saturating_add(self.tokens.output)
    }
}

impl Verdict {
    pub(super) fn word(self) -> &'static str {
        if self == Self::Pass { "pass" } else { "miss" }
    }
}
