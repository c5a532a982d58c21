//! Driving a run from the command line, until it ends or waits.

use std::io::{self, IsTerminal};

use ambit_core::{Error, RunId, run::Status};
use ambit_engine::{Dropped, Engine, FollowOptions, RunRequest, RunView, Viewer, new_request_id};
use ambit_host::{
    Purpose,
    process::{on_interrupt, on_signal, on_terminate},
};
use clap::Args;
use futures_util::TryStreamExt;

use super::Context;
use crate::{
    caller::CallerFlags,
    failure::Failure,
    input,
    output::{Output, warn},
    story::{self, Narrator},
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
        let (goal, input) = (input::text(&self.goal)?, self.input.as_deref().map(input::json).transpose()?);
        let request = RunRequest {
            caller: self.caller.issue(),
            agent: self.agent,
            goal,
            input,
            request_id: new_request_id(),
        };
        drive(context, Purpose::Running, Viewer::Host, async |engine| {
            engine.runs().start(request, None).await
        })
        .await
    }
}

/// `begin` gives the run as it stands once this command has done its part.
pub(super) async fn drive(
    context: &Context,
    purpose: Purpose,
    viewer: Viewer<'_>,
    begin: impl AsyncFnOnce(&Engine) -> Result<RunView, Error>,
) -> Result<(), Failure> {
    let host = context.host(purpose).await?;
    let (engine, interrupt, terminate) = (host.engine(), on_interrupt()?, on_terminate()?);
    // The steps are told as they were recorded, with fields that a named caller's roles may hide.
    let is_watched =
        context.output == Output::Text && io::stdout().is_terminal() && matches!(viewer, Viewer::Host);
    let mut narrator = is_watched.then(Narrator::default);
    let work = async {
        let begun = begin(engine).await?;
        warn_of_withheld(engine, &begun);
        let id = &begun.run_id;
        let attending = Box::pin(attend(engine, id, begun.event_types.len(), narrator.as_mut()));
        let ended = match terminate.run_until_cancelled(interrupt.run_until_cancelled(attending)).await {
            Some(Some(ended)) => ended.map_err(Failure::from),
            // Ctrl-C means "stop". A process that is told to end leaves its run to the next.
            Some(None) => engine.runs().cancel_between_writes(Viewer::Host, id).await.map_err(Failure::from),
            None => Err(Failure::Failed("the run was interrupted".into())),
        };
        let ended = match ended {
            Ok(run) => engine.runs().redact_for(viewer, run).await.map_err(Failure::from),
            failed => failed,
        };
        ended.inspect_err(|_| {
            warn(format_args!("The run is kept. `ambit runs resume {id}` or `ambit serve` takes it up."))
        })
    };
    let run = host.during(&on_signal()?, work).await??;
    conclude(&run, narrator.is_some_and(Narrator::finish), context)
}

/// Prints a run that has come to rest, and ends the command as that run stands.
pub(super) fn conclude(run: &RunView, has_told_answer: bool, context: &Context) -> Result<(), Failure> {
    context.output.show(run, |run| story::ending(run, has_told_answer))?;
    match run.status {
        Status::Completed => Ok(()),
        Status::WaitingForInput | Status::WaitingForApproval | Status::NeedsReconciliation => {
            Err(Failure::Waiting)
        }
        _ => Err(Failure::Reported),
    }
}

/// Otherwise a model that lacks its tools would just seem unhelpful.
fn warn_of_withheld(engine: &Engine, run: &RunView) {
    let agent = run.agent.as_ref().and_then(|name| engine.snapshot().agents.get(name).cloned());
    for Dropped { name, reason } in agent.iter().flat_map(|agent| &agent.withheld) {
        tracing::warn!(name, reason, "a tool is withheld");
    }
}

async fn attend(
    engine: &Engine,
    id: &RunId,
    from: usize,
    narrator: Option<&mut Narrator>,
) -> Result<RunView, Error> {
    let narrating = async {
        let Some(narrator) = narrator else { return Ok(()) };
        let following = FollowOptions { from, with_text: true, stops_at_a_wait: true };
        let mut updates = engine.runs().follow(Viewer::Host, id, following).await?;
        while let Some(update) = updates.try_next().await? {
            narrator.tell(update);
        }
        Ok(())
    };
    futures_util::future::try_join(narrating, engine.runs().wait(Viewer::Host, id)).await.map(|((), run)| run)
}
