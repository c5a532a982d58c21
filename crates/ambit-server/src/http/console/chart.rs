//! The chart of calls by hour, above the list of runs.

use ambit_engine::Activity;
use maud::{Markup, html};

use super::page::Page;

const BAR: u32 = 10;
const HEIGHT: f64 = 100.0;

impl Page {
    /// One bar for each hour, of which the denied and the failed calls are the lower parts.
    pub(super) fn chart(&self, hours: &[Activity], is_complete: bool) -> Markup {
        let total = |count: fn(&Activity) -> u32| hours.iter().map(count).sum::<u32>();
        let totals = [
            ("calls", "Calls", total(|hour| hour.calls)),
            ("denials", "Denied", total(|hour| hour.denials)),
            ("failures", "Failed", total(|hour| hour.failures)),
        ];
        let peak =
            hours.iter().map(|hour| hour.calls.max(hour.denials + hour.failures)).max().unwrap_or(0).max(1);
        let clock = |hour: &Activity| hour.from.to_zoned_datetime(self.zone()).strftime("%H:%M").to_string();
        html! {
            figure.card.chart {
                figcaption {
                    dl { @for (kind, label, count) in totals { div.(kind) { dt { (label) } dd { (count) } } } }
                    span.quiet { "Last " (hours.len()) " hours" @if !is_complete { ", newest 1,000 runs" } }
                }
                svg viewBox=(format!("0 0 {} {HEIGHT}", hours.len() as u32 * BAR)) preserveAspectRatio="none" role="img"
                    aria-label=(format!("Calls by hour. The busiest hour had {peak}.")) {
                    @for (hour, x) in hours.iter().zip((1..).step_by(BAR as usize)) {
                        g {
                            title { (clock(hour)) ": " (hour.calls) " calls, " (hour.denials) " denied, " (hour.failures) " failed" }
                            rect.track x=(x) y="0" width=(BAR - 2) height=(HEIGHT) {}
                            @for (kind, count) in [("calls", hour.calls), ("denials", hour.denials + hour.failures), ("failures", hour.failures)] {
                                @let height = HEIGHT * f64::from(count) / f64::from(peak);
                                rect.(kind) x=(x) y=(format!("{:.1}", HEIGHT - height)) width=(BAR - 2) height=(format!("{height:.1}")) {}
                            }
                        }
                    }
                }
                div.axis aria-hidden="true" { @for hour in hours.iter().step_by(6) { span { (clock(hour)) } } }
            }
        }
    }
}
