//! `ambit approvals`: lists, approves and rejects the calls that wait for a person.

use ambit_core::run::ApprovalId;
use ambit_engine::{
    ApprovalDecision, ApprovalOutcome, ApprovalPage, Decided, Engine, Refusal, Viewer, new_request_id,
};
use ambit_host::{Purpose, process::on_signal};
use clap::{Args, Subcommand};

use super::{
    call,
    context::Context,
    run::{drive_run, finish_with_run},
};
use crate::{
    caller::{CallerFlags, viewer},
    failure::Failure,
    output::Output,
    run_display,
};

#[derive(Subcommand)]
pub(crate) enum Approvals {
    /// List what waits, newest first: every tenant's, or what the named caller may decide
    List {
        /// At most 200 [default: 20]
        #[arg(long)]
        limit: Option<usize>,
        /// Go on from an earlier list
        #[arg(long)]
        cursor: Option<String>,
        #[command(flatten)]
        caller: CallerFlags,
    },
    /// Show one approval with every row that it changes, and its outcome
    Show(ApprovalArgs),
    /// Approve as the named caller, carry the work on, and print what the original command would have
    Approve(DecisionArgs),
    /// Reject as the named caller
    Reject(DecisionArgs),
    /// Ask again, as its requester, for a call that went stale, failed or expired
    Repeat(ApprovalArgs),
}

#[derive(Args)]
pub(crate) struct ApprovalArgs {
    /// As `ambit approvals list` shows it
    id: String,
    #[command(flatten)]
    caller: CallerFlags,
}

#[derive(Args)]
pub(crate) struct DecisionArgs {
    /// As `ambit approvals list` shows it
    id: String,
    /// It is recorded, and with a rejection the model reads it
    #[arg(long)]
    comment: Option<String>,
    #[command(flatten)]
    caller: CallerFlags,
}

impl Approvals {
    pub(super) async fn run(self, context: &Context) -> Result<(), Failure> {
        match self {
            Self::List { limit, cursor, caller } => {
                let caller = caller.caller_if_named();
                let page = match context.journal_engine(&caller).await? {
                    Some(engine) => {
                        engine.approvals().list(viewer(&caller), limit, cursor.as_deref()).await?
                    }
                    None => ApprovalPage::default(),
                };
                context.output.show(&page, |page| list(page, caller.is_some()))
            }
            Self::Show(ApprovalArgs { id, caller }) => {
                let caller = caller.caller_if_named();
                let approval =
                    context.existing_engine(&caller).await?.approvals().get(viewer(&caller), &id).await?;
                context.output.show(&approval, |approval| {
                    let ending = match approval.outcome {
                        ApprovalOutcome::Waiting => run_display::how_to_approve(approval),
                        _ => approval.outcome_text(),
                    };
                    format!("{}\n{ending}", run_display::description(&approval.lines_with_every_row()))
                })
            }
            Self::Repeat(ApprovalArgs { id, caller }) => {
                let host = context.host(Purpose::Local).await?;
                let caller = caller.issue();
                let repeat = host.engine().approvals().repeat(&caller, &id, new_request_id());
                call::show(host.during(&on_signal()?, repeat).await?, context)
            }
            Self::Approve(arguments) => arguments.run(true, context).await,
            Self::Reject(arguments) => arguments.run(false, context).await,
        }
    }
}

impl DecisionArgs {
    async fn run(self, approved: bool, context: &Context) -> Result<(), Failure> {
        let caller = self.caller.issue();
        let decision = ApprovalDecision { approved, comment: self.comment };
        let decide = async |engine: &Engine| {
            engine.approvals().decide_and_wait(&caller, &self.id, &decision, None).await
        };
        let purpose =
            context.purpose_for(self.id.parse::<ApprovalId>().ok().as_ref().map(|id| &id.run)).await?;
        if purpose == Purpose::Running {
            return drive_run(context, purpose, Viewer::Caller(&caller), async |engine| {
                Ok(decide(engine).await?.run)
            })
            .await;
        }
        let host = context.host(purpose).await?;
        match host.during(&on_signal()?, decide(host.engine())).await?? {
            Decided { run, .. } if !approved => context
                .output
                .show(&run, |run| format!("Rejected. {} has ended, and the call was not made.", run.run_id)),
            Decided { reply: Some(Err(refusal)), .. } if context.output == Output::Text => call::show(
                Err(Refusal { error: run_display::for_people(&refusal.error), ..refusal }),
                context,
            ),
            Decided { reply: Some(reply), .. } => call::show(reply, context),
            Decided { run, .. } => finish_with_run(&run, false, context),
        }
    }
}

fn list(page: &ApprovalPage, is_for_a_caller: bool) -> String {
    let mut parts: Vec<_> = page.approvals.iter().map(run_display::approval).collect();
    parts.extend(page.next_cursor.as_ref().map(|cursor| format!("Older approvals: --cursor {cursor}")));
    match (parts.is_empty(), is_for_a_caller) {
        (false, _) => parts.join("\n"),
        (true, false) => "Nothing waits for approval.".into(),
        (true, true) => {
            "Nothing waits that this caller may decide. Leave out the caller's flags to see all.".into()
        }
    }
}
