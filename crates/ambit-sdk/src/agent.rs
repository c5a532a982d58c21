//! Defines an agent in code.

use std::{num::NonZeroU32, sync::Arc, time::Duration};

use ambit_core::{Error, InvalidName, run::OnDenied};
use ambit_engine::{AgentSpec, AsTool};
use futures_util::FutureExt;
use serde_json::Value;

use crate::call::{Call, Started};

/// An agent in code. It counts exactly as an `[agents.NAME]` table of the configuration does.
///
/// It has no rights of its own: its run acts as the caller who starts it, and rules judge each call. Going
/// past a budget fails the run as `budget_exhausted`, and zero allows none.
#[derive(Clone)]
pub struct Agent {
    pub(crate) name: String,
    pub(crate) spec: AgentSpec,
    pub(crate) problems: Vec<InvalidName>,
}

impl Agent {
    /// `model` names one of the configuration, or one given to [`Ambit::model`](crate::Ambit::model).
    pub fn new(name: impl Into<String>, model: impl Into<String>, instructions: impl Into<String>) -> Self {
        let spec =
            AgentSpec { model: model.into(), instructions: instructions.into(), ..AgentSpec::default() };
        Self { name: name.into(), spec, problems: Vec::new() }
    }

    /// The tools that it may ask for, by name or id, with `*` and `?`. It has none by default.
    pub fn tools<'a>(mut self, patterns: impl IntoIterator<Item = &'a str>) -> Self {
        self.spec.tools.extend(patterns.into_iter().map(Into::into));
        self
    }

    /// Only callers with one of these roles may start it. By default, any caller who is offered one of its tools may.
    pub fn roles<'a>(mut self, roles: impl IntoIterator<Item = &'a str>) -> Self {
        let legal = roles
            .into_iter()
            .filter_map(|role| role.parse().map_err(|illegal| self.problems.push(illegal)).ok());
        self.spec.roles = Some(legal.collect());
        self
    }

    /// The most replies of the model in one run: 16 by default.
    pub fn max_turns(mut self, turns: u32) -> Self {
        self.spec.budget.max_turns = turns;
        self
    }

    /// The most tool calls that one run executes: 32 by default.
    pub fn max_tool_calls(mut self, calls: u32) -> Self {
        self.spec.budget.max_tool_calls = calls;
        self
    }

    /// The most calls of any one tool that one run executes.
    pub fn max_calls_per_tool(mut self, calls: u32) -> Self {
        self.spec.budget.max_calls_per_tool = Some(calls);
        self
    }

    /// The most tokens that one run reads and writes, over all turns.
    pub fn max_tokens(mut self, tokens: u64) -> Self {
        self.spec.budget.max_tokens = Some(tokens);
        self
    }

    /// The longest that a run may be active, not counting waits for a person: 10 minutes by default.
    pub fn max_active_time(mut self, time: Duration) -> Self {
        self.spec.budget.max_active_ms = time.as_millis().try_into().unwrap_or(u64::MAX);
        self
    }

    /// The most that one run may cost. The model must have a price, and this is in the same currency.
    pub fn max_cost(mut self, cost: f64) -> Self {
        self.spec.budget.max_cost = Some(cost);
        self
    }

    /// How much of a conversation's history its model is shown: 16,000 tokens by default.
    pub fn max_history_tokens(mut self, tokens: u64) -> Self {
        self.spec.budget.max_history_tokens = tokens;
        self
    }

    /// Offers it to MCP clients as one tool, to which they can hand a whole question.
    pub fn as_tool(mut self, name: impl Into<String>, description: impl Into<String>) -> Self {
        self.spec.as_tool = Some(AsTool { name: name.into(), description: description.into() });
        self
    }

    /// Fails the run when a call is denied. Otherwise the model reads the denial, and goes on.
    pub fn fail_on_denied(mut self) -> Self {
        self.spec.on_denied = OnDenied::Fail;
        self
    }

    /// A JSON Schema of an object, which a run's input must fit.
    pub fn input_schema(mut self, schema: impl Into<Value>) -> Self {
        self.spec.input_schema = Some(schema.into());
        self
    }

    /// A JSON Schema of an object. The output is then JSON, and a run whose output does not fit fails.
    pub fn output_schema(mut self, schema: impl Into<Value>) -> Self {
        self.spec.output_schema = Some(schema.into());
        self
    }

    /// Lets it ask its user questions, each of which expires after this time, in whole seconds.
    pub fn may_ask(mut self, timeout: Duration) -> Self {
        let seconds = NonZeroU32::new(timeout.as_secs().try_into().unwrap_or(u32::MAX));
        self.spec.may_ask = true;
        self.spec.answer_timeout_s = seconds.or(Some(NonZeroU32::MIN));
        self
    }

    /// Adds a check of the final output, after that of its schema. An error fails the run, as a panic or
    /// taking 30 seconds does. After a crash it may run again.
    ///
    /// A run pins its verifiers by name, so rename one whose meaning changes.
    pub fn verifier<F>(mut self, name: &str, check: impl Fn(Value, Call) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), Error>> + Send + 'static,
    {
        let services = Started::new();
        services.set(());
        let check = Arc::new(check);
        let verify = move |output, context| {
            let check = check.clone();
            let call = Call::new(context, &services);
            async move { check(output, call?).await }.boxed()
        };
        match name.parse() {
            Ok(name) => self.spec.verifiers.push((name, Arc::new(verify))),
            Err(illegal) => self.problems.push(illegal),
        }
        self
    }
}
