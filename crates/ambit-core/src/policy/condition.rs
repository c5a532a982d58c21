//! A rule's `when`: CEL over `args`, `run` and `caller`.

use std::{
    cell::OnceCell,
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use cel::{
    Context, Env, ExecutionError,
    parser::{Expression, Parser},
};
use serde_json::{Value, json};

use crate::{
    caller::{Caller, Identity, Issuer},
    names::UserId,
    seen::{Mark, Seen},
    text::{abridged, quoted},
};

const MAX_SOURCE_BYTES: usize = 4096;
/// Parsing and evaluating recurse, and must fit the stack of any thread.
const MAX_NESTING: u16 = 24;
const MAX_CAUSE_BYTES: usize = 200;

static STANDARD_LIBRARY: LazyLock<Arc<Env>> = LazyLock::new(|| Arc::new(Env::stdlib()));

#[derive(Debug)]
pub(super) struct Condition {
    program: Expression,
    reads_arguments: bool,
    reads_run: bool,
}

impl Condition {
    pub(super) fn compile(source: &str) -> Result<Self, String> {
        if source.len() > MAX_SOURCE_BYTES {
            return Err(format!("a condition holds at most {MAX_SOURCE_BYTES} bytes"));
        }
        let program = Parser::new().max_recursion_depth(MAX_NESTING).parse(source).map_err(|failure| {
            let first = failure.errors.first().map_or("", |error| &error.msg);
            format!("this is not valid CEL: {}", abridged(first, MAX_CAUSE_BYTES))
        })?;
        let reads_arguments = program.references().has_variable("args");
        let reads_run = program.references().has_variable("run");
        Ok(Self { program, reads_arguments, reads_run })
    }

    /// Whether the caller alone does not decide it.
    pub(super) fn depends_on_call(&self) -> bool {
        self.reads_arguments || self.reads_run
    }

    /// Evaluates the condition on a sample caller to find likely mistakes. Branches that the sample does not reach
    /// are not checked.
    pub(super) fn likely_mistake(&self, source: &str) -> Option<String> {
        let compact = source.replace(char::is_whitespace, "");
        let mut compared = compact
            .split("caller.tenant")
            .skip(1)
            .flat_map(|rest| ["==", "!=", "in["].map(|sign| rest.strip_prefix(sign)));
        if compared
            .any(|value| value.is_some_and(|value| value.starts_with(|first: char| first.is_ascii_digit())))
        {
            return Some("a tenant is a string, and never equals a number; put the number in quotes".into());
        }
        let before_tests = compact.match_indices("inrun.seen").map(|(at, _)| &compact[..at]);
        let mut tested =
            before_tests.filter_map(|before| before.strip_suffix(['"', '\''])?.rsplit(['"', '\'']).next());
        if let Some(name) = tested.find(|name| name.parse::<Mark>().is_err()) {
            return Some(format!(
                "`run.seen` never holds {}; it may hold `untrusted` and `sensitive`",
                quoted(name)
            ));
        }
        let caller = Issuer::Local.issue(Identity::new(UserId::local()).with_tenant("1".parse().ok()));
        match Variables::new(&caller, Some((&json!({}), Seen::NOTHING)))
            .context()
            .resolve(&self.program)
            .err()?
        {
            ExecutionError::UndeclaredReference(name) => Some(format!(
                "there is no variable or function {}, so this rule denies; use `args`, `run` and `caller`",
                quoted(&name)
            )),
            ExecutionError::NoSuchKey(name) if !self.depends_on_call() && !compact.contains("attributes") => {
                Some(format!(
                    "`caller` has no {}, so this rule denies; it has `tenant`, `user`, `roles`, `scopes`, `attributes` and `timeZone`",
                    quoted(&name)
                ))
            }
            _ => None,
        }
    }

    pub(super) fn holds(&self, variables: &Variables<'_>) -> Result<bool, String> {
        match variables.context().resolve(&self.program) {
            Ok(cel::Value::Bool(verdict)) => Ok(verdict),
            Ok(other) => Err(format!("it gave a {}, not true or false", other.type_of())),
            Err(error) => Err(abridged(&error.to_string(), MAX_CAUSE_BYTES).into_owned()),
        }
    }
}

/// The CEL variables of one decision. They are converted on first use, because most rules have no condition.
pub(super) struct Variables<'a> {
    caller: &'a Caller,
    /// Its arguments, and what its run has seen.
    call: Option<(&'a Value, &'a Seen)>,
    context: OnceCell<Context<'static, 'static>>,
}

impl<'a> Variables<'a> {
    pub(super) fn new(caller: &'a Caller, call: Option<(&'a Value, &'a Seen)>) -> Self {
        Self { caller, call, context: OnceCell::new() }
    }

    fn context(&self) -> &Context<'static, 'static> {
        self.context.get_or_init(|| {
            let mut context = Context::with_env(STANDARD_LIBRARY.clone());
            let mut caller = json!(self.caller.identity());
            // It is there even if it is empty, so that `has(caller.attributes.team)` can be asked.
            caller["attributes"] = json!(self.caller.attributes());
            context.add_variable_from_value("caller", to_cel(&caller));
            if let Some((arguments, seen)) = self.call {
                let run = json!({ "seen": Vec::from_iter(seen.marks()) });
                context.add_variable_from_value("run", to_cel(&run));
                context.add_variable_from_value("args", to_cel(arguments));
            }
            context
        })
    }
}

/// Serde would make `5` unsigned, and CEL refuses to add its signed literals to that.
fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => cel::Value::Bool(*flag),
        Value::Number(number) => (number.as_i64().map(cel::Value::Int))
            .or_else(|| number.as_u64().map(cel::Value::UInt))
            .or_else(|| number.as_f64().map(cel::Value::Float))
            .unwrap_or(cel::Value::Null),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Value::Object(members) => members
            .iter()
            .map(|(name, member)| (name.as_str(), to_cel(member)))
            .collect::<HashMap<_, _>>()
            .into(),
    }
}
