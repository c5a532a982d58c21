//! `ambit call`: makes one tool call.

use std::io;

use ambit_core::{IdempotencyKey, Reason};
use ambit_engine::{CallReply, CallRequest, CancellationToken, Refusal};
use ambit_host::{Purpose, process::on_signal};
use clap::Args;
use serde_json::Value;

use super::context::Context;
use crate::{caller::CallerFlags, failure::Failure, input, output, run_display};

#[derive(Args)]
pub(crate) struct CallArgs {
    /// As `ambit tools` lists it
    pub(super) tool: String,
    /// The arguments, or `-` to read them from standard input
    #[arg(value_name = "JSON", default_value = "{}")]
    arguments: String,
    #[command(flatten)]
    pub(super) caller: CallerFlags,
}

#[derive(Args)]
pub(crate) struct CallCommand {
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// The same call with the same key happens once, and gets its first reply again
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<IdempotencyKey>,
    #[command(flatten)]
    call: CallArgs,
}

impl CallCommand {
    pub(super) async fn run(self, context: &Context) -> Result<(), Failure> {
        let Self { dry_run, idempotency_key, call } = self;
        let host = context.host(Purpose::Local).await?;
        let arguments = call.arguments()?;
        // A call that a signal cuts short is still recorded.
        let stop = on_signal()?;
        // A signal does not cancel a write, because that would leave its outcome unknown.
        let risk = host.engine().snapshot().registry.get(&call.tool).map(|tool| tool.spec.security.risk);
        let writes = !dry_run && risk.is_some_and(|risk| risk.changes_state());
        let request = CallRequest {
            dry_run,
            idempotency_key,
            cancel: if writes { CancellationToken::new() } else { stop.clone() },
            ..CallRequest::new(call.caller.issue(), call.tool, arguments)
        };
        show(host.during(&stop, host.engine().calls().call(request)).await?, context)
    }
}

pub(super) fn show(outcome: Result<CallReply, Refusal>, context: &Context) -> Result<(), Failure> {
    let reply = outcome.inspect_err(|refusal| {
        if let Some(run) = &refusal.run_id
            && *refusal.error.reason() == Reason::OUTCOME_UNKNOWN
        {
            output::warn(run_display::how_to_resolve(run));
        }
    })?;
    context.output.show(&reply, describe)?;
    if reply.approval.is_some() { Err(Failure::Waiting) } else { Ok(()) }
}

pub(super) fn describe(reply: &CallReply) -> String {
    match (&reply.approval, &reply.preview) {
        (Some(approval), _) => {
            format!("{}\n{} {}.", run_display::approval(approval), reply.run_id, reply.status)
        }
        (_, Some(preview)) => {
            format!("Nothing was changed. {} would do this:\n{}", reply.tool, run_display::preview(preview))
        }
        _ => output::result(&reply.result),
    }
}

impl CallArgs {
    /// Invalid JSON is passed on as a string, so that the engine refuses and records it like any bad argument.
    pub(super) fn arguments(&self) -> io::Result<Value> {
        input::arguments(&self.arguments)
    }
}
