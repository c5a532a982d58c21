//! `ambit run`, and driving a run until it ends or waits, which `runs` and `approvals` do too.

use std::io::{self, IsTerminal};

use ambit_core::{Error, RunId, run::Status};
use ambit_engine::{Dropped, Engine, FollowOptions, RunRequest, RunView, Viewer, new_request_id};
use ambit_host::{
    Purpose,
    process::{on_interrupt, on_signal, on_terminate},
};
use clap::Args;
use futures_util::TryStreamExt;

use super::context::Context;
use crate::{
    caller::CallerFlags,
    failure::Failure,
    input,
    output::{Output, warn},
    run_display::{self, LivePrinter},
};

#[derive(Args)]
pub(crate) struct Run {
    /// As in `[agents.NAME]`
    agent: String,
    /// What it should do, or `-` to read that from standard input
    goal: String,
    /// For an agent that has an input schema
    #[arg(long, value_name = "JSON")]
    input: Option<String>,
    #[command(flatten)]
    caller: CallerFlags,
}

impl Run {
    pub(super) async fn run(self, context: &Context) -> Result<(), Failure> {
        let goal = input::text(&self.goal)?;
        let input = self.input.as_deref().map(input::json).transpose()?;
        let request = RunRequest {
            caller: self.caller.issue(),
            agent: self.agent,
            goal,
            input,
            request_id: new_request_id(),
        };
        drive_run(context, Purpose::Running, Viewer::Host, async |engine| {
            engine.runs().start(request, None).await
        })
        .await
    }
}

/// Opens the host, lets `begin` start or continue a run, and prints the run once it ends or waits.
pub(super) async fn drive_run(
    context: &Context,
    purpose: Purpose,
    viewer: Viewer<'_>,
    begin: impl AsyncFnOnce(&Engine) -> Result<RunView, Error>,
) -> Result<(), Failure> {
    let host = context.host(purpose).await?;
    let engine = host.engine();
    let interrupt = on_interrupt()?;
    let terminate = on_terminate()?;
    // Live steps are not redacted, so they are not shown to a named caller, whose roles may hide fields.
    let is_watched =
        context.output == Output::Text && io::stdout().is_terminal() && matches!(viewer, Viewer::Host);
    let mut printer = is_watched.then(LivePrinter::default);
    let work = async {
        let begun = begin(engine).await?;
        warn_of_withheld(engine, &begun);
        let id = &begun.run_id;
        let waiting = Box::pin(wait_and_print(engine, id, begun.event_types.len(), printer.as_mut()));
        let finishing = async {
            // SIGTERM leaves the run for the next process to resume. Ctrl-C cancels it.
            let waited = terminate.run_until_cancelled(interrupt.run_until_cancelled(waiting)).await;
            let run = match waited.ok_or_else(|| Failure::Failed("the run was interrupted".into()))? {
                Some(run) => run?,
                None => engine.runs().cancel_between_writes(Viewer::Host, id).await?,
            };
            Ok(engine.runs().redact_for(viewer, run).await?)
        };
        finishing.await.inspect_err(|_: &Failure| {
            warn(format_args!("The run is kept. `ambit runs resume {id}` or `ambit serve` takes it up."))
        })
    };
    let run = host.during(&on_signal()?, work).await??;
    finish_with_run(&run, printer.is_some_and(LivePrinter::finish), context)
}

/// Prints a run that has ended or waits, and maps its status to the command's outcome.
pub(super) fn finish_with_run(
    run: &RunView,
    has_printed_answer: bool,
    context: &Context,
) -> Result<(), Failure> {
    context.output.show(run, |run| run_display::summary(run, has_printed_answer))?;
    match run.status {
        Status::Completed => Ok(()),
        Status::WaitingForInput | Status::WaitingForApproval | Status::NeedsReconciliation => {
            Err(Failure::Waiting)
        }
        _ => Err(Failure::Reported),
    }
}

/// Without this warning, a model that lacks its tools would just seem unhelpful.
fn warn_of_withheld(engine: &Engine, run: &RunView) {
    let agent = run.agent.as_ref().and_then(|name| engine.snapshot().agents.get(name).cloned());
    for Dropped { name, reason } in agent.iter().flat_map(|agent| &agent.withheld) {
        tracing::warn!(name, reason, "a tool is withheld");
    }
}

async fn wait_and_print(
    engine: &Engine,
    id: &RunId,
    from: usize,
    printer: Option<&mut LivePrinter>,
) -> Result<RunView, Error> {
    let printing = async {
        let Some(printer) = printer else { return Ok(()) };
        let options = FollowOptions { from, with_text: true, stops_at_a_wait: true };
        let mut updates = engine.runs().follow(Viewer::Host, id, options).await?;
        while let Some(update) = updates.try_next().await? {
            printer.print_update(update);
        }
        Ok(())
    };
    futures_util::future::try_join(printing, engine.runs().wait(Viewer::Host, id)).await.map(|((), run)| run)
}
