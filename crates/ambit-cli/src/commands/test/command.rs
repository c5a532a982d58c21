//! Reads the cases, runs them, and reports.

use std::{collections::BTreeSet, path::PathBuf, time::Instant};

use ambit_core::{
    KeyPath, Problem, RuleName,
    policy::Effect,
    text::{counted, quoted_list},
};
use ambit_host::{Extras, Purpose, TomlFile};
use clap::Args;
use serde::Serialize;

use super::runner::Runner;
use crate::{
    commands::context::Context,
    failure::Failure,
    junit,
    output::indented,
    tests_file::{self, Case, TestsFile},
};

#[derive(Args)]
pub(crate) struct Test {
    /// The file with `[[tests]]` [default: ambit.tests.toml, beside the configuration]
    file: Option<PathBuf>,
    /// Write the results as JUnit XML to this file
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'a> {
    passed: usize,
    failed: usize,
    tests: Vec<Reported<'a>>,
    /// The rules that decide no case.
    unreached_rules: Vec<RuleName>,
}

#[derive(Serialize)]
struct Reported<'a> {
    name: &'a str,
    passed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    failure: Option<&'a str>,
}

impl Test {
    pub(in crate::commands) async fn run(self, context: &Context) -> Result<(), Failure> {
        let path = tests_file::path(self.file, &context.config);
        let file = TomlFile::<TestsFile>::read(&path)?;
        let cases = &file.content.tests;
        file.refuse(mistakes(cases))?;
        // If the schema lacked an entity, every case that expects a denial would pass.
        let assembly =
            context.read_config()?.assemble(Purpose::Local, &Extras::default()).await?.deny_mismatches()?;
        let mut unreached = BTreeSet::from_iter(assembly.snapshot.policy.rule_names().cloned());
        let runner = Runner::new(assembly).await?;

        let mut results = Vec::new();
        for case in cases {
            let started = Instant::now();
            let (rules, outcome) = Box::pin(runner.run(case)).await;
            unreached.retain(|rule| !rules.contains(rule));
            results.push(junit::Case {
                name: case.name.clone(),
                time: started.elapsed(),
                failure: outcome.err(),
            });
        }
        let tests = Vec::from_iter(results.iter().map(|it| Reported {
            name: &it.name,
            passed: it.failure.is_none(),
            failure: it.failure.as_deref(),
        }));
        let passed = tests.iter().filter(|test| test.passed).count();
        let report = Report {
            passed,
            failed: tests.len() - passed,
            tests,
            unreached_rules: Vec::from_iter(unreached),
        };
        context.output.show(&report, describe)?;
        self.junit.iter().try_for_each(|file| junit::write(file, &path.display().to_string(), &results))?;
        if report.failed == 0 { Ok(()) } else { Err(Failure::Reported) }
    }
}

/// An expectation that would not be checked is a mistake.
fn mistakes(cases: &[Case]) -> Vec<Problem> {
    let at = KeyPath::of("tests");
    let mut problems = Vec::from_iter(cases.is_empty().then(|| at.error("the file has no `[[tests]]`")));
    for (index, Case { expect, rules_only, .. }) in cases.iter().enumerate() {
        let at = at.join(index).join("expect");
        if expect.rows.is_some() && (*rules_only || expect.decision != Effect::Allow) {
            problems
                .push(at.join("rows").error("only a read that is allowed, and not `rules_only`, has rows"));
        }
        if expect.reason.is_some() && expect.decision != Effect::Deny {
            problems.push(at.join("reason").error("only a denial has a reason"));
        }
    }
    problems
}

fn describe(Report { passed, failed, tests, unreached_rules }: &Report<'_>) -> String {
    let line = |Reported { name, failure, .. }: &Reported<'_>| match failure {
        None => format!("pass  {name}\n"),
        Some(why) => format!("FAIL  {name}\n{}\n", indented(&indented(&indented(why)))),
    };
    let unreached = match &unreached_rules[..] {
        [] => String::new(),
        rules => {
            let names = quoted_list(rules.iter().map(RuleName::as_str));
            format!("\nNo case reaches {}: {names}.", counted(rules.len(), "rule", "rules"))
        }
    };
    format!("{}\n{passed} passed, {failed} failed.{unreached}", String::from_iter(tests.iter().map(line)))
}
