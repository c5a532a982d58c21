//! The page of one run, and the actions on it.

use ambit_core::{Error, RunId};
use ambit_engine::{AllowedActions, Feedback, Question, Resolution, RunView, UndoState, person};
use axum::{Json, http::header, response::IntoResponse};
use maud::{Markup, html};
use serde_json::Value;

use super::{
    layout::{badge, duration, run_error},
    page::Page,
    preview::{json, result},
    runs::name,
    timeline::timeline,
    undo::{undo_badge, undo_notices},
};
use crate::http::error::HttpResult;

const RESOLUTIONS: [(&str, &str, Resolution); 3] = [
    ("happened", "It happened", Resolution::Happened),
    ("failed", "It did not happen", Resolution::Failed),
    ("retry", "It did not happen; send it again", Resolution::Retry),
];

impl Page {
    /// A form whose buttons each name an action on the run.
    pub(super) fn action_form(&self, run: &RunId, back: &str, controls: Markup) -> Markup {
        html! {
            form.actions method="post" action=(self.url(&format!("/runs/{run}"))) {
                (self.hidden_fields())
                input type="hidden" name="back" value=(back);
                (controls)
            }
        }
    }
}

pub(super) async fn show(page: Page) -> HttpResult {
    let runs = page.engine().runs();
    let viewer = page.viewer()?;
    let id = page.run_id()?;
    let run = runs.get_with_events(viewer, &id).await?;
    let allowed = runs.allowed_actions(viewer, &id).await?;
    let undo = runs.undo_state(page.caller()?, &id).await?;
    let question = match run.feedback {
        Some(_) => runs.asked_question(viewer, &id).await.and_then(|asked| asked.to_toml()).ok(),
        None => None,
    };
    let is_live = undo.latest.iter().chain([&run]).any(|run| !run.status.has_ended());
    let undo_version = undo.latest.as_ref().map_or(0, |undo| undo.event_types.len());
    let current_path = format!("/runs/{id}");
    let version = run.event_types.len();
    Ok(page.render(
        name(&run).0,
        html! {
            div.stack #live data-live[is_live] {
                div.stack #summary data-version={ (version) "." (undo_version) } { (summary(&page, &run, allowed, &undo, &current_path)) }
                @if let Some(feedback) = &run.feedback { (feedback_card(feedback, question.as_deref(), version)) }
                @if let Some(question) = &run.question { (question_card(&page, &id, question, allowed.answer, &current_path)) }
                @for approval in run.all_approvals() { (page.approval_card(approval, &current_path)) }
                section #timeline data-version=(version) { h2 { "Timeline" } (timeline(&run)) }
            }
        },
    ))
}

fn summary(
    page: &Page,
    run: &RunView,
    allowed: AllowedActions,
    undo: &UndoState,
    current_path: &str,
) -> Markup {
    let (name, kind) = name(run);
    let RunView { run_id: id, used, .. } = run;
    html! {
        div.heading.split {
            div { h1 { (name) " " (badge(run)) (undo_badge(undo)) } p { (kind) " · " code { (id) } } }
            (page.action_form(id, current_path, html! {
                @if run.evidence_digest.is_some() { a.button href=(page.url(&format!("{current_path}/evidence"))) { "Download evidence" } }
                @if let Some(Ok(_)) = undo.offer { button.danger form="undo" { "Undo" } }
                @if allowed.cancel { button.danger name="action" value="cancel" { "Cancel run" } }
            }))
        }
        form #undo hidden method="get" action=(page.url(&format!("{current_path}/undo"))) {}
        (undo_notices(page, undo))
        dl.card.figures {
            div { dt { "User" } dd { (run.user.as_ref().map_or("—".into(), |user| person(user, run.user_name.as_deref()))) } }
            div { dt { "Started" } dd { (page.time(run.started_at)) } }
            @if let Some(end) = run.ended_at { div { dt { "Took" } dd { (duration(run.started_at, end)) } } }
            div { dt { "Tool calls" } dd { (used.tool_calls) } }
            @if run.agent.is_some() {
                div { dt { "Tokens" } dd { @if used.tokens.estimated { "about " } (used.tokens.input.saturating_add(used.tokens.output)) } }
            }
            @if let Some(cost) = used.cost { div { dt { "Cost" } dd { (cost) } } }
        }
        @if run.hidden { p.notice { "This run touched fields or rows that your roles hide, so its contents are not shown." } }
        @if run.erased { p.notice { "This run's contents were erased. Its events remain." } }
        @if let Some(undoes) = &run.undoes {
            p.notice {
                "This reverses " a href=(page.url(&format!("/runs/{}", undoes.run_id))) { "an earlier run" } "."
                @for write in &undoes.irreversible { " Its call of " code { (write.tool) } " cannot be undone." }
            }
        }
        (run_error(run))
        @if allowed.resolve {
            section.card {
                h2 { "Did the write happen?" }
                p.quiet { "Check the system that it was sent to, and then say what you found." }
                (page.action_form(id, current_path, html! { @for (action, label, _) in RESOLUTIONS { button name="action" value=(action) { (label) } } }))
            }
        }
        @if let Some(output) = run.output.as_deref().filter(|_| run.undoes.is_none()) {
            section.card { h2 { "Result" } @if let Value::String(text) = output { p.text { (text) } } @else { (result(output)) } }
        }
    }
}

fn feedback_card(
    Feedback { rating, comment }: &Feedback,
    eval_question: Option<&str>,
    version: usize,
) -> Markup {
    html! {
        section.card #feedback data-version=(version) {
            h2 { "Its user gave it a thumbs " (rating) }
            @if let Some(comment) = comment { p.text { (comment) } }
            @if let Some(entry) = eval_question {
                p.quiet { "To test this question with " code { "ambit eval" } ", add it to " code { "ambit.tests.toml" } ":" }
                pre tabindex="0" { (entry) }
            }
        }
    }
}

fn question_card(
    page: &Page,
    run: &RunId,
    question: &Question,
    may_answer: bool,
    current_path: &str,
) -> Markup {
    html! {
        section.card id=(format!("question-{}", question.id)) data-version="0" {
            h2 { "The agent asks" }
            p.text { (question.text) }
            details { summary { "What the answer must fit" } (json(&question.schema)) }
            @if may_answer {
                (page.action_form(run, current_path, html! {
                    input type="hidden" name="question" value=(question.id);
                    textarea name="answer" rows="2" required data-draft={ (run) " " (question.id) } aria-label="Your answer" {}
                    button.primary name="action" value="answer" { "Answer" }
                }))
            }
        }
    }
}

pub(super) async fn perform_action(page: Page) -> HttpResult {
    let engine = page.engine();
    let viewer = page.viewer()?;
    let id = page.run_id()?;
    let key = page.idempotency_key();
    match page.field("action") {
        "cancel" => engine.runs().cancel(viewer, &id).await?,
        "answer" => {
            // The engine coerces this text to the type that the question's schema requires.
            let answer = page.field("answer").into();
            engine
                .runs()
                .answer(viewer, &id, Some(page.parse_field("question")?), answer, key.as_ref())
                .await?
        }
        "undo" => {
            let undo = engine.runs().undo(viewer, &id, page.request.id.clone(), key.as_ref()).await?;
            return Ok(page.redirect(&format!("/runs/{}", undo.run_id)));
        }
        action => {
            let known = RESOLUTIONS.into_iter().find(|(known, ..)| *known == action);
            let (.., resolution) =
                known.ok_or_else(|| Error::invalid_arguments("There is no such action."))?;
            engine.runs().resolve(viewer, &id, resolution, key.as_ref()).await?
        }
    };
    Ok(page.redirect(page.field("back")))
}

pub(super) async fn evidence(page: Page) -> HttpResult {
    let id = page.run_id()?;
    let envelope = page.engine().runs().evidence(page.viewer()?, &id).await?;
    Ok(([(header::CONTENT_DISPOSITION, format!("attachment; filename=\"{id}.json\""))], Json(envelope))
        .into_response())
}
