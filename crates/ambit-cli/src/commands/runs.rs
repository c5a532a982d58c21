//! `ambit runs`: lists, shows, continues, cancels, undoes and erases runs.

use ambit_core::{
    Error, RunId,
    run::{Rating, Status},
    text::{abridged, counted},
};
use ambit_engine::{
    Engine, Erasure, EventView, Resolution, RunListRequest, RunPage, RunQuery, RunView, StatusFilter, Viewer,
    new_request_id,
};
use ambit_host::Purpose;
use clap::{Args, Subcommand, ValueEnum};
use serde_json::{Value, json};

use super::{context::Context, run::drive_run};
use crate::{
    caller::{CallerFlags, viewer},
    failure::Failure,
    input,
    output::{columns, indented},
    run_display::outcome,
};

const MAX_PAYLOAD_BYTES: usize = 400;

#[derive(Subcommand)]
pub(crate) enum Runs {
    /// List runs, newest first: every tenant's, or those that the named caller may see
    List {
        /// At most 200 [default: 20]
        #[arg(long)]
        limit: Option<usize>,
        /// Go on from an earlier list
        #[arg(long)]
        cursor: Option<RunId>,
        /// Only runs with this status, or that ended as `rejected`, `expired`, `stale`, `denied` or `error`
        #[arg(long)]
        status: Option<StatusFilter>,
        /// Only answers that their user rated `up` or `down`
        #[arg(long)]
        rating: Option<Rating>,
        #[command(flatten)]
        caller: CallerFlags,
    },
    /// Show one run with its events
    Show(RunArgs),
    /// Show a run's output, with its address and its verifications
    Artifacts(RunArgs),
    /// Print a run's question as an entry for `ambit eval`
    Question(RunArgs),
    /// Stop a run, in whichever process it is
    Cancel(RunArgs),
    /// Take up a run whose process has ended
    Resume(RunArgs),
    /// Answer a run's question, and carry the run on
    Answer {
        #[command(flatten)]
        target: RunArgs,
        /// JSON or plain text, or `-` to read it from standard input
        #[arg(allow_negative_numbers = true)]
        answer: String,
    },
    /// Say what became of a write whose outcome is unknown, and carry the run on
    Resolve {
        #[command(flatten)]
        target: RunArgs,
        #[arg(value_enum)]
        outcome: WriteOutcome,
    },
    /// Reverse a run's writes, last first, under the same rules
    Undo(RunArgs),
    /// Erase the payloads of one run, or of many. It cannot be undone
    Erase {
        #[arg(required_unless_present_any = ["all", "expired"])]
        run: Option<RunId>,
        /// Of all runs of the --user in the --tenant
        #[arg(long, requires = "user", conflicts_with = "run")]
        all: bool,
        /// Of all runs that are past `store.retention_days`
        #[arg(long, conflicts_with_all = ["run", "all", "user", "tenant"])]
        expired: bool,
        #[command(flatten)]
        caller: CallerFlags,
    },
}

#[derive(Args)]
pub(crate) struct RunArgs {
    run: RunId,
    #[command(flatten)]
    caller: CallerFlags,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum WriteOutcome {
    /// It was written
    Happened,
    /// It was not, and is not to be
    Failed,
    /// It was not; send it again
    Retry,
}

impl From<WriteOutcome> for Resolution {
    fn from(outcome: WriteOutcome) -> Self {
        match outcome {
            WriteOutcome::Happened => Self::Happened,
            WriteOutcome::Failed => Self::Failed,
            WriteOutcome::Retry => Self::Retry,
        }
    }
}

impl Runs {
    pub(super) async fn run(self, context: &Context) -> Result<(), Failure> {
        let output = context.output;
        match self {
            Self::List { limit, cursor, status, rating, caller } => {
                let caller = caller.caller_if_named();
                let request = RunListRequest {
                    limit,
                    cursor,
                    query: RunQuery { status, rating, ..RunQuery::default() },
                };
                let page = match context.journal_engine(&caller).await? {
                    Some(engine) => engine.runs().list(viewer(&caller), request).await?,
                    None => RunPage::default(),
                };
                output.show(&page, list)
            }
            Self::Show(RunArgs { run, caller }) => {
                let caller = caller.caller_if_named();
                let engine = context.existing_engine(&caller).await?;
                output.show(&engine.runs().get_with_events(viewer(&caller), &run).await?, show)
            }
            Self::Artifacts(RunArgs { run, caller }) => {
                let caller = caller.caller_if_named();
                let artifacts =
                    context.existing_engine(&caller).await?.runs().artifacts(viewer(&caller), &run).await?;
                output.show(&json!({ "artifacts": artifacts }), |listed| format!("{listed:#}"))
            }
            Self::Question(RunArgs { run, caller }) => {
                let caller = caller.caller_if_named();
                let engine = context.existing_engine(&caller).await?;
                let entry = engine.runs().asked_question(viewer(&caller), &run).await?.to_toml()?;
                output.show(&json!({ "entry": entry }), |_| entry.clone())
            }
            Self::Cancel(RunArgs { run, caller }) => {
                let caller = caller.caller_if_named();
                let run =
                    context.existing_engine(&caller).await?.runs().cancel(viewer(&caller), &run).await?;
                output.show(&run, |run| match run.status {
                    Status::Running => format!("{} has been asked to stop.", run.run_id),
                    _ => format!("{} is {}.", run.run_id, outcome(run)),
                })
            }
            Self::Resume(RunArgs { run, caller }) => {
                let purpose = context.purpose_for(Some(&run)).await?;
                drive_run(context, purpose, Viewer::Host, async |engine| {
                    engine.runs().get(viewer(&caller.caller_if_named()), &run).await
                })
                .await
            }
            Self::Resolve { target: RunArgs { run, caller }, outcome } => {
                let purpose = context.purpose_for(Some(&run)).await?;
                let resolve = async |engine: &Engine| {
                    engine.runs().resolve(viewer(&caller.caller_if_named()), &run, outcome.into(), None).await
                };
                match drive_run(context, purpose, Viewer::Host, resolve).await {
                    // The operator asked for the run to fail, so the command has succeeded.
                    Err(Failure::Reported) if matches!(outcome, WriteOutcome::Failed) => Ok(()),
                    driven => driven,
                }
            }
            Self::Undo(RunArgs { run, caller }) => {
                let caller = caller.caller_if_named();
                drive_run(context, Purpose::Local, viewer(&caller), async |engine| {
                    engine.runs().undo(viewer(&caller), &run, new_request_id(), None).await
                })
                .await
            }
            Self::Answer { target: RunArgs { run, caller }, answer } => {
                let caller = caller.caller_if_named();
                let typed = input::text(&answer)?;
                drive_run(context, Purpose::Running, Viewer::Host, async |engine| {
                    // An answer such as `90210` is a string if the question takes one, and is otherwise parsed as
                    // JSON.
                    let viewer = viewer(&caller);
                    let json = serde_json::from_str::<Value>(&typed).ok();
                    let question = engine.runs().get(viewer, &run).await?.question;
                    let takes_text =
                        question.is_some_and(|question| question.takes_as_text(typed.trim_end()));
                    let answer = json
                        .filter(|json| json.is_string() || !takes_text)
                        .unwrap_or_else(|| typed.trim_end().into());
                    engine.runs().answer(viewer, &run, None, answer, None).await
                })
                .await
            }
            Self::Erase { run: Some(run), caller, .. } => {
                // An erased run has no content to hide, so the tools are not needed.
                let run = context
                    .existing_engine(&None)
                    .await?
                    .runs()
                    .erase(viewer(&caller.caller_if_named()), &run)
                    .await?;
                output.show(&run, |run| format!("The payloads of {} are erased.", run.run_id))
            }
            Self::Erase { caller, .. } => erase_many(caller, context).await,
        }
    }
}

async fn erase_many(caller: CallerFlags, context: &Context) -> Result<(), Failure> {
    let engine = context.existing_engine(&None).await?;
    let erasure = match (&caller.user, context.read_config()?.retention()) {
        (Some(user), _) => engine.runs().erase_user(caller.tenant.as_ref(), user).await?,
        (None, Some(age)) => engine.runs().erase_older_than(age).await?,
        (None, None) => return Err(Failure::usage("nothing expires without `store.retention_days`")),
    };
    let missing = engine.ledger().missing_keys().await.map_err(Error::from)?;
    if let Some(key) = missing.first().filter(|_| caller.user.is_some()) {
        return Err(Failure::Failed(format!(
            "{} erased, but runs under the host key {key} cannot be found without it; add it to AMBIT_KEY",
            counted(erasure.erased as usize, "run was", "runs were")
        )));
    }
    let may_lack_tenant = erasure.erased == 0 && caller.user.is_some() && caller.tenant.is_none();
    context.output.show(&erasure, |Erasure { erased, left }| {
        let left: String = left
            .iter()
            .map(|run| format!("\n{run} has not ended, or is damaged, and keeps its payloads."))
            .collect();
        let hint = if may_lack_tenant { " A user of a tenant needs --tenant." } else { "" };
        format!("Erased the payloads of {}.{hint}{left}", counted(*erased as usize, "run", "runs"))
    })?;
    if erasure.left.is_empty() { Ok(()) } else { Err(Failure::Reported) }
}

fn or_dash(name: Option<impl ToString>) -> String {
    name.map_or("-".into(), |name| name.to_string())
}

fn agent_or_tool(run: &RunView) -> String {
    let agent = run.agent.as_ref().map(|agent| agent.as_str());
    or_dash(agent.or(run.tool.as_deref()).or(run.undoes.as_ref().map(|_| "(undo)")))
}

pub(super) fn list(page: &RunPage) -> String {
    if page.runs.is_empty() && page.unreadable.is_empty() {
        return "No runs.".into();
    }
    let header = ["RUN", "STARTED", "TENANT", "USER", "AGENT OR TOOL", "STATUS"].map(String::from);
    let rows = page.runs.iter().map(|run| {
        let tenant = or_dash(run.tenant.as_ref());
        let user = or_dash(run.user.as_ref());
        let tool = agent_or_tool(run);
        [run.run_id.to_string(), format!("{:.0}", run.started_at), tenant, user, tool, outcome(run)]
    });
    let next = page.next_cursor.as_ref().map(|cursor| format!("\nOlder runs: --cursor {cursor}"));
    let unreadable: String = page
        .unreadable
        .iter()
        .map(|run| format!("\n{run} cannot be read; `ambit audit verify` says why."))
        .collect();
    columns([header].into_iter().chain(rows)) + &unreadable + &next.unwrap_or_default()
}

fn show(run: &RunView) -> String {
    let facts = [
        ("Run", run.run_id.to_string()),
        ("Status", outcome(run)),
        (if run.agent.is_some() { "Agent" } else { "Tool" }, agent_or_tool(run)),
        ("Tenant", or_dash(run.tenant.as_ref())),
        ("User", or_dash(run.user.as_ref())),
        ("Request", run.request_id.to_string()),
        ("Chain head", run.chain_head.to_string()),
        ("Evidence", or_dash(run.evidence_digest)),
    ];
    let events = run
        .events
        .iter()
        .map(|view| [format!("{:.3}", view.event.at), view.event.kind.name().into(), event_details(view)]);
    format!(
        "{}\nEvents\n{}",
        columns(facts.map(|(name, fact)| [name.into(), fact])),
        indented(&columns(events))
    )
}

/// The rules that an event names, and the start of its payload.
fn event_details(view: &EventView) -> String {
    let event = json!(view.event);
    let rules = ["rule", "rules", "verifier"].into_iter().filter(|name| !event[name].is_null());
    let rules = rules.map(|name| format!("{name}: {}", event[name]));
    let parts: Vec<_> = rules.chain(view.payload.as_ref().map(Value::to_string)).collect();
    abridged(&parts.join(" "), MAX_PAYLOAD_BYTES).into_owned()
}
