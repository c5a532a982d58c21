//! One run, and what can be done with it.

use ambit_core::{Error, RunId, refusal::unknown_run, text::printable};
use ambit_engine::{AllowedActions, Question, Resolution, RunView};
use axum::{Json, http::header, response::IntoResponse};
use maud::{Markup, html};
use serde_json::Value;

use super::{
    Page,
    layout::{badge, complaint, duration},
    preview::{json, result},
    runs::name,
    timeline::timeline,
};
use crate::http::routes::Reply;

const RESOLUTIONS: [(&str, &str, Resolution); 3] = [
    ("happened", "It happened", Resolution::Happened),
    ("failed", "It did not happen", Resolution::Failed),
    ("retry", "It did not happen; send it again", Resolution::Retry),
];

impl Page {
    pub(super) fn run_id(&self) -> Result<RunId, Error> {
        self.subject().parse().map_err(|_| unknown_run())
    }

    /// A form whose buttons each name an action on the run.
    pub(super) fn steering(&self, run: &RunId, back: &str, controls: Markup) -> Markup {
        html! {
            form.actions method="post" action=(self.url(&format!("/runs/{run}"))) {
                (self.form_fields())
                input type="hidden" name="back" value=(back);
                (controls)
            }
        }
    }
}

pub(super) async fn show(page: Page) -> Reply {
    let (history, viewer, id) = (page.engine().runs(), page.viewer()?, page.run_id()?);
    let (run, choices) =
        (history.get_with_events(viewer, &id).await?, history.allowed_actions(viewer, &id).await?);
    let (here, version) = (format!("/runs/{id}"), run.event_types.len());
    Ok(page.framed(
        name(&run).0,
        html! {
            div.stack #live data-live[!run.status.has_ended()] {
                div.stack #summary data-version=(version) { (summary(&page, &run, choices, &here)) }
                @if let Some(question) = &run.question { (ask(&page, &id, question, choices.answer, &here)) }
                @for approval in &run.approvals { (page.card(approval, &here)) }
                section #timeline data-version=(version) { h2 { "Timeline" } (timeline(&run)) }
            }
        },
    ))
}

fn summary(page: &Page, run: &RunView, choices: AllowedActions, here: &str) -> Markup {
    let ((name, kind), RunView { run_id: id, used, .. }) = (name(run), run);
    html! {
        div.heading.split {
            div { h1 { (name) " " (badge(run.status)) } p { (kind) " · " code { (id) } } }
            (page.steering(id, here, html! {
                @if run.evidence_digest.is_some() { a.button href=(page.url(&format!("{here}/evidence"))) { "Download evidence" } }
                @if choices.undo { button.danger name="action" value="undo" { "Undo" } }
                @if choices.cancel { button.danger name="action" value="cancel" { "Cancel run" } }
            }))
        }
        dl.card.figures {
            div { dt { "User" } dd { (printable(run.user.as_ref().map_or("—", |user| user.as_str()))) } }
            div { dt { "Started" } dd { (page.time(run.started_at)) } }
            @if let Some(end) = run.ended_at { div { dt { "Took" } dd { (duration(run.started_at, end)) } } }
            div { dt { "Tool calls" } dd { (used.tool_calls) } }
            @if run.agent.is_some() {
                div { dt { "Tokens" } dd { @if used.tokens.estimated { "about " } (used.tokens.input.saturating_add(used.tokens.output)) } }
            }
            @if let Some(cost) = used.cost { div { dt { "Cost" } dd { (cost) } } }
        }
        @if run.hidden { p.notice { "This run touched fields that your roles hide, so its contents are not shown." } }
        @if run.erased { p.notice { "This run's contents were erased. Its events remain." } }
        @if let Some(undoes) = &run.undoes {
            p.notice {
                "This reverses " a href=(page.url(&format!("/runs/{}", undoes.run_id))) { "an earlier run" } "."
                @for write in &undoes.irreversible { " Its call of " code { (write.tool) } " cannot be undone." }
            }
        }
        @if let Some(body) = &run.error { (complaint(&body.error)) }
        @if choices.resolve {
            section.card {
                h2 { "Did the write happen?" }
                p.quiet { "Check the system that it was sent to, and then say what you found." }
                (page.steering(id, here, html! { @for (action, label, _) in RESOLUTIONS { button name="action" value=(action) { (label) } } }))
            }
        }
        @if let Some(output) = run.output.as_ref().filter(|_| run.undoes.is_none()) {
            section.card { h2 { "Result" } @if let Value::String(text) = output { p.text { (text) } } @else { (result(output)) } }
        }
    }
}

fn ask(page: &Page, run: &RunId, question: &Question, may_answer: bool, here: &str) -> Markup {
    html! {
        section.card id=(format!("question-{}", question.id)) data-version="0" {
            h2 { "The agent asks" }
            p.text { (question.text) }
            details { summary { "What the answer must fit" } (json(&question.schema)) }
            @if may_answer {
                (page.steering(run, here, html! {
                    input type="hidden" name="question" value=(question.id);
                    textarea name="answer" rows="2" required aria-label="Your answer" {}
                    button.primary name="action" value="answer" { "Answer" }
                }))
            }
        }
    }
}

pub(super) async fn steer(page: Page) -> Reply {
    let (engine, viewer, id, once) = (page.engine(), page.viewer()?, page.run_id()?, page.once());
    match page.field("action") {
        "cancel" => engine.runs().cancel(viewer, &id).await?,
        "answer" => {
            // The answer's schema turns text into the number, list or object that it wants.
            engine
                .runs()
                .answer(
                    viewer,
                    &id,
                    Some(page.parsed("question")?),
                    page.field("answer").into(),
                    once.as_ref(),
                )
                .await?
        }
        "undo" => {
            let undo = engine.runs().undo(viewer, &id, page.visit.request_id.clone(), once.as_ref()).await?;
            return Ok(page.redirect(&format!("/runs/{}", undo.run_id)));
        }
        action => {
            let known = RESOLUTIONS.into_iter().find(|(known, ..)| *known == action);
            let (.., resolution) =
                known.ok_or_else(|| Error::invalid_arguments("There is no such action."))?;
            engine.runs().resolve(viewer, &id, resolution, once.as_ref()).await?
        }
    };
    Ok(page.redirect(page.field("back")))
}

pub(super) async fn evidence(page: Page) -> Reply {
    let id = page.run_id()?;
    let envelope = page.engine().runs().evidence(page.viewer()?, &id).await?;
    Ok(([(header::CONTENT_DISPOSITION, format!("attachment; filename=\"{id}.json\""))], Json(envelope))
        .into_response())
}
