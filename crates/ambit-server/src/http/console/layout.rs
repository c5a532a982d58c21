//! The frame of every page, and the small parts that they share.

use ambit_core::{
    Error, Reason,
    run::{FailureKind, Status},
    text::printable,
};
use ambit_engine::{ApprovalOutcome, RunView, StatusFilter, person};
use axum::response::{Html, IntoResponse, Response};
use jiff::{Timestamp, tz::TimeZone};
use maud::{DOCTYPE, Markup, html};
use serde_json::json;

use super::page::Page;

const CONNECTIONS: &str = "Connections";
/// Each section's name, path and SVG icon.
const SECTIONS: [(&str, &str, &str); 6] = [
    ("Approvals", "/approvals", "M12 3 4 6v6c0 4.5 3.2 7.8 8 9 4.8-1.2 8-4.5 8-9V6zM8.5 12l2.5 2.5 4.5-5"),
    ("Runs", "/runs", "M3 12h4l3-8 4 16 3-8h4"),
    ("Tools", "/tools", "M4 4h6v6H4zM14 4h6v6h-6zM4 14h6v6H4zM14 14h6v6h-6z"),
    ("Chat", "/chat", "M4 5h16v11H10l-4 4v-4H4z"),
    ("Usage", "/usage", "M5 20v-7M12 20V4M19 20V9"),
    (CONNECTIONS, "/connections", "M9 3v5M15 3v5M6 8h12v4a6 6 0 0 1-12 0zM12 18v3"),
];

impl Page {
    fn document(&self, title: &str, body: Markup) -> Response {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (title) " · Ambit" }
                    link rel="stylesheet" href=(self.url("/console.css"));
                    link rel="icon" href=(self.url("/icon.svg"));
                    script type="module" src=(self.url("/console.js")) {}
                }
                (body)
            }
        };
        Html(page.into_string()).into_response()
    }

    fn brand(&self) -> Markup {
        html! { a.brand href=(self.url("")) { img src=(self.url("/icon.svg")) alt="" width="26" height="26"; "Ambit" } }
    }

    /// A page without navigation.
    pub(super) fn render_signed_out(&self, title: &str, content: Markup) -> Response {
        self.document(title, html! { body.bare { main { (self.brand()) div.card { (content) } } } })
    }

    pub(super) fn render(&self, title: &str, content: Markup) -> Response {
        let Ok(caller) = self.caller() else { return self.render_signed_out(title, content) };
        let roles = Vec::from_iter(caller.roles().iter().map(|role| role.as_str())).join(", ");
        let has_connections = self.state.authentication.load().is_authorization_server();
        let sections = SECTIONS.into_iter().filter(|(name, ..)| has_connections || *name != CONNECTIONS);
        self.document(title, html! {
            // The script notices from these that the browser has signed in anew, and whose drafts to keep.
            body.framed data-session=(self.csrf_token()) data-user=(json!([caller.tenant(), caller.user()])) {
                a.skip href="#main" { "Skip to the content" }
                header.side {
                    (self.brand())
                    nav aria-label="Sections" {
                        @for (name, path, icon) in sections {
                            a href=(self.url(path)) aria-current=[self.current_path().starts_with(path).then_some("page")] {
                                svg viewBox="0 0 24 24" aria-hidden="true" { path d=(icon) {} }
                                (name)
                            }
                        }
                    }
                    div.who {
                        div {
                            strong { (person(caller.user(), caller.identity().name.as_deref())) }
                            @if let Some(tenant) = caller.tenant() { span { "Tenant " (printable(tenant.as_str())) } }
                            span.roles { (roles) }
                        }
                        @if self.state.authentication.load().anonymous.is_none() {
                            form #sign-out method="post" action=(self.url("/sign-out")) { (self.hidden_fields()) button.small { "Sign out" } }
                        }
                    }
                }
                main #main { (content) }
            }
        })
    }

    pub(super) fn render_error(&self, error: &Error) -> Response {
        self.render(
            "That did not work",
            html! {
                h1 #error { "That did not work" }
                (error_notice(error))
                p.quiet { "Request " code { (self.request.id) } }
                p { a.button href=(self.url("")) { "Back to the console" } }
            },
        )
    }

    pub(super) fn zone(&self) -> TimeZone {
        self.caller().map_or(TimeZone::UTC, |caller| caller.time_zone().clone())
    }

    pub(super) fn time(&self, at: Timestamp) -> Markup {
        let local = at.to_zoned_datetime(self.zone());
        html! { time datetime=(format!("{at:.0}")) title=(local.strftime("%F %T %Z")) { (local.strftime("%-d %b, %H:%M %Z")) } }
    }
}

pub(super) fn error_notice(error: &Error) -> Markup {
    let (tone, _) = failure_label(error.reason());
    html! { p.notice.(tone) role="alert" { (error.message_for_people()) " " code { (error.reason().as_str()) } } }
}

/// Nothing if the card of an approval already says how the run ended.
pub(super) fn run_error(run: &RunView) -> Markup {
    let is_on_a_card = run.agent.is_none()
        && run.closed_approvals.iter().any(|it| !matches!(it.outcome, ApprovalOutcome::Done));
    html! { @if let Some(body) = run.error.as_ref().filter(|_| !is_on_a_card) { (error_notice(&body.error)) } }
}

/// The tone and the word for a call that ended with this reason. A person's no is not a failure.
pub(super) fn failure_label(reason: &Reason) -> (&'static str, &'static str) {
    match *reason == Reason::OUTCOME_UNKNOWN {
        true => ("warn", "Outcome unknown"),
        false => status_label(StatusFilter::FailedAs(FailureKind::of(reason))),
    }
}

pub(super) fn empty_state(title: &str, advice: &str) -> Markup {
    html! { div.empty #empty data-version="0" { strong { (title) } p { (advice) } } }
}

/// What a run's badge can say, with its tone. The filter on runs offers the same.
pub(super) const STATUSES: [(StatusFilter, &str, &str); 11] = [
    (StatusFilter::Is(Status::Running), "busy", "Running"),
    (StatusFilter::Is(Status::WaitingForApproval), "warn", "Needs approval"),
    (StatusFilter::Is(Status::WaitingForInput), "warn", "Needs an answer"),
    (StatusFilter::Is(Status::NeedsReconciliation), "bad", "Outcome unknown"),
    (StatusFilter::Is(Status::Completed), "good", "Completed"),
    (StatusFilter::FailedAs(FailureKind::Rejected), "", "Rejected"),
    (StatusFilter::FailedAs(FailureKind::Expired), "", "Expired"),
    (StatusFilter::FailedAs(FailureKind::Stale), "warn", "Stale"),
    (StatusFilter::FailedAs(FailureKind::Denied), "bad", "Denied"),
    (StatusFilter::FailedAs(FailureKind::Error), "bad", "Failed"),
    (StatusFilter::Is(Status::Cancelled), "", "Cancelled"),
];

fn status_label(status: StatusFilter) -> (&'static str, &'static str) {
    let known = STATUSES.into_iter().find(|(known, ..)| *known == status);
    known.map_or(("", "Unknown"), |(_, tone, label)| (tone, label))
}

pub(super) fn badge(run: &RunView) -> Markup {
    let (tone, label) = match &run.error {
        Some(body) if run.status == Status::Failed => failure_label(body.error.reason()),
        _ => status_label(StatusFilter::Is(run.status)),
    };
    html! { span.badge.(tone) { (label) } }
}

pub(super) fn duration(from: Timestamp, to: Timestamp) -> String {
    match to.duration_since(from).as_millis().max(0) {
        ms @ ..1000 => format!("{ms} ms"),
        ms @ ..120_000 => format!("{:.1} s", ms as f64 / 1000.0),
        ms @ ..7_200_000 => format!("{} min", ms / 60_000),
        ms => format!("{} h", ms / 3_600_000),
    }
}
