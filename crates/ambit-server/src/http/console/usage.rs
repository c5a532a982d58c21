//! The page of what models were used for in one month.

use ambit_core::{run::Spent, text::printable};
use ambit_engine::{Dimension, UsageGroup, UsageReport, UsageRequest, Viewer};
use jiff::{ToSpan, civil::Date, tz::TimeZone};
use maud::{Markup, html};

use super::page::Page;
use crate::http::error::HttpResult;

const BAR: usize = 10;
const HEIGHT: f64 = 100.0;
const MAX_LISTED: usize = 100;

pub(super) async fn show(page: Page) -> HttpResult {
    let today = TimeZone::UTC.to_datetime(page.engine().ledger().now()).date();
    let first = page.parse_field::<Date>("month").unwrap_or(today).first_of_month();
    let viewer = page.request.usage_viewer()?;
    let report = async |by| {
        let request =
            UsageRequest { from: Some(first), to: Some(first.last_of_month()), by: vec![by], tenant: None };
        page.engine().usage(viewer, request).await
    };
    let days = report(Dimension::Day).await?;
    // Users' ids mean something only within a tenant.
    let is_of_all_tenants = matches!(viewer, Viewer::Host);
    let spenders = report(if is_of_all_tenants { Dimension::Tenant } else { Dimension::User }).await?;
    let agents = report(Dimension::Agent).await?;
    let month = |day: Date| page.url(&format!("/usage?month={day}"));
    Ok(page.render("Usage", html! {
        div.heading.split {
            div { h1 { "Usage" } p { (first.strftime("%B %Y")) ", by days in UTC." } }
            div.actions {
                a.button href=(month(first.saturating_sub(1.month()))) { "Earlier" }
                @if first.last_of_month() < today { a.button href=(month(first.saturating_add(1.month()))) { "Later" } }
            }
        }
        (chart(&days))
        @if is_of_all_tenants {
            (table("Tenant", &spenders, |group| group.tenant.as_ref().map_or("(none)", |tenant| tenant.as_str())))
        } @else {
            (table("User", &spenders, |group| group.user.as_ref().map_or("(erased)", |user| user.as_str())))
        }
        (table("Agent", &agents, |group| group.agent.as_ref().map_or("", |agent| agent.as_str())))
    }))
}

fn chart(report: &UsageReport) -> Markup {
    let spent_on = |day: Date| {
        report.rows.iter().filter(|row| row.group.day == Some(day)).map(|row| row.spent).sum::<Spent>()
    };
    let days = Vec::from_iter(
        report.from.series(1.day()).take_while(|day| *day <= report.to).map(|day| (day, spent_on(day))),
    );
    let total: Spent = days.iter().map(|(_, spent)| *spent).sum();
    let peak = days.iter().map(|(_, spent)| spent.tokens()).max().unwrap_or(0);
    html! {
        figure.card.chart {
            figcaption {
                dl {
                    div.calls { dt { "Tokens" } dd { (total.tokens()) } }
                    @if total.cost.0 > 0 { div { dt { "Cost" } dd { (total.cost) } } }
                }
                span.quiet { "The busiest day had " (peak) "." }
            }
            svg viewBox=(format!("0 0 {} {HEIGHT}", days.len() * BAR)) preserveAspectRatio="none" role="img" aria-label="Tokens by day" {
                @for ((day, spent), x) in days.iter().zip((1..).step_by(BAR)) {
                    @let height = HEIGHT * spent.tokens() as f64 / peak.max(1) as f64;
                    g {
                        title { (day) ": " (spent.tokens()) " tokens" }
                        rect.track x=(x) y="0" width=(BAR - 2) height=(HEIGHT) {}
                        rect.calls x=(x) y=(format!("{:.1}", HEIGHT - height)) width=(BAR - 2) height=(format!("{height:.1}")) {}
                    }
                }
            }
            div.split.quiet aria-hidden="true" { @for day in [report.from, report.to] { small { (day.strftime("%-d %b")) } } }
        }
    }
}

fn table(heading: &str, report: &UsageReport, name: fn(&UsageGroup) -> &str) -> Markup {
    let has_cost = report.rows.iter().any(|row| row.spent.cost.0 > 0);
    html! {
        @if !report.rows.is_empty() {
            div.card {
                div.scroll tabindex="0" {
                    table {
                        thead { tr { @for heading in [heading, "Turns", "Tokens in", "Tokens out"].into_iter().chain(has_cost.then_some("Cost")) { th scope="col" { (heading) } } } }
                        tbody {
                            @for row in report.rows.iter().take(MAX_LISTED) {
                                @let Spent { turns, input_tokens, output_tokens, cost } = row.spent;
                                tr { th scope="row" { (printable(name(&row.group))) } td { (turns) } td { (input_tokens) } td { (output_tokens) } @if has_cost { td { (cost) } } }
                            }
                        }
                    }
                }
                @if report.rows.len() > MAX_LISTED { p.quiet { "These are the " (MAX_LISTED) " largest." } }
            }
        }
    }
}
