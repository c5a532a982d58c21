//! The frame of every page, and the small parts that they share.

use ambit_core::{Error, run::Status, text::printable};
use axum::response::{Html, IntoResponse, Response};
use jiff::{Timestamp, tz::TimeZone};
use maud::{DOCTYPE, Markup, html};

use super::page::Page;

/// Each section's name, path and SVG icon.
const SECTIONS: [(&str, &str, &str); 4] = [
    ("Approvals", "/approvals", "M12 3 4 6v6c0 4.5 3.2 7.8 8 9 4.8-1.2 8-4.5 8-9V6zM8.5 12l2.5 2.5 4.5-5"),
    ("Runs", "/runs", "M3 12h4l3-8 4 16 3-8h4"),
    ("Tools", "/tools", "M4 4h6v6H4zM14 4h6v6h-6zM4 14h6v6H4zM14 14h6v6h-6z"),
    ("Chat", "/chat", "M4 5h16v11H10l-4 4v-4H4z"),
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
        self.document(title, html! {
            body.framed {
                a.skip href="#main" { "Skip to the content" }
                header.side {
                    (self.brand())
                    nav aria-label="Sections" {
                        @for (name, path, icon) in SECTIONS {
                            a href=(self.url(path)) aria-current=[self.current_path().starts_with(path).then_some("page")] {
                                svg viewBox="0 0 24 24" aria-hidden="true" { path d=(icon) {} }
                                (name)
                            }
                        }
                    }
                    div.who {
                        div {
                            strong { (printable(caller.user().as_str())) }
                            @if let Some(tenant) = caller.tenant() { span { "Tenant " (printable(tenant.as_str())) } }
                            span.roles { (roles) }
                        }
                        @if self.state.authentication.load().anonymous.is_none() {
                            form method="post" action=(self.url("/sign-out")) { (self.hidden_fields()) button.small { "Sign out" } }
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
                h1 { "That did not work" }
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
        html! { time datetime=(format!("{at:.0}")) title=(local.strftime("%F %T %Z")) { (local.strftime("%-d %b, %H:%M")) } }
    }
}

pub(super) fn error_notice(error: &Error) -> Markup {
    html! { p.notice.bad role="alert" { (error.message()) " " code { (error.reason().as_str()) } } }
}

pub(super) fn empty_state(title: &str, advice: &str) -> Markup {
    html! { div.empty #empty data-version="0" { strong { (title) } p { (advice) } } }
}

pub(super) const STATUSES: [(Status, &str, &str); 7] = [
    (Status::Running, "Running", "busy"),
    (Status::WaitingForApproval, "Needs approval", "warn"),
    (Status::WaitingForInput, "Needs an answer", "warn"),
    (Status::NeedsReconciliation, "Outcome unknown", "bad"),
    (Status::Completed, "Completed", "good"),
    (Status::Failed, "Failed", "bad"),
    (Status::Cancelled, "Cancelled", ""),
];

pub(super) fn badge(status: Status) -> Markup {
    let (_, label, tone) =
        STATUSES.into_iter().find(|(known, ..)| *known == status).unwrap_or((status, "Unknown", ""));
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
