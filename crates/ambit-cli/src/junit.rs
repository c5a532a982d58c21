//! Writes results as JUnit XML, which CI systems display.

use std::{fs, path::Path, time::Duration};

use ambit_core::text::printable;
use maud::{PreEscaped, html};

use crate::failure::Failure;

pub(crate) struct Case {
    pub(crate) name: String,
    pub(crate) time: Duration,
    pub(crate) failure: Option<String>,
}

pub(crate) fn write(file: &Path, suite: &str, cases: &[Case]) -> Result<(), Failure> {
    let failures = cases.iter().filter(|case| case.failure.is_some()).count();
    let xml = html! {
        (PreEscaped(r#"<?xml version="1.0" encoding="UTF-8"?>"#))
        testsuites tests=(cases.len()) failures=(failures) {
            testsuite name=(text(suite)) tests=(cases.len()) failures=(failures) errors="0" {
                @for case in cases {
                    testcase name=(text(&case.name)) classname=(text(suite)) time=(format!("{:.3}", case.time.as_secs_f64())) {
                        @if let Some(why) = &case.failure {
                            failure message=(text(why.lines().next().unwrap_or_default())) {
                                @for line in why.lines() { (text(line)) "\n" }
                            }
                        }
                    }
                }
            }
        }
    };
    fs::write(file, xml.into_string()).map_err(|cause| Failure::cannot_write(file, &cause))
}

/// XML cannot hold control characters, or these two, even as references.
fn text(text: &str) -> String {
    printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
