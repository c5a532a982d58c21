//! Reads the questions, asks each as its own caller, and writes the reports.

use std::{
    cell::Cell,
    fs,
    num::NonZeroU16,
    path::{Path, PathBuf},
    time::Instant,
};

use ambit_core::{Caller, Error, KeyPath, run::EventKind};
use ambit_engine::{CancellationToken, Engine, RunRequest, RunView, Viewer, new_request_id};
use ambit_host::{Assembly, Extras, HostSetup, Purpose, TomlFile, process::on_signal};
use clap::Args;
use futures_util::{StreamExt, stream};
use serde_json::Value;

use super::{
    grade::grade,
    report::{Attempt, Report, Verdict},
    table::Table,
};
use crate::{
    caller,
    commands::context::Context,
    failure::Failure,
    junit,
    output::warn,
    tests_file::{self, Question, TestsFile},
};

#[derive(Args)]
pub(crate) struct Eval {
    /// As in `[agents.NAME]`
    agent: String,
    /// The file with `[[questions]]` [default: ambit.tests.toml, beside the configuration]
    file: Option<PathBuf>,
    /// Ask each question this many times
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZeroU16,
    /// Ask this many questions at once
    #[arg(long, value_name = "N", default_value = "4", value_parser = clap::value_parser!(u8).range(1..=64))]
    jobs: u8,
    /// Exit 1 if a smaller share passes, such as 0.9 or 90%
    #[arg(long, value_name = "SHARE", default_value = "1", value_parser = parse_share)]
    threshold: f64,
    /// Write the report as JSON to this file
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Write the report as JUnit XML to this file
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Say which questions have become worse or better since this JSON report
    #[arg(long, value_name = "FILE")]
    compare: Option<PathBuf>,
}

/// What asking a question needs.
struct Examiner<'a> {
    agent: &'a str,
    engine: &'a Engine,
    /// Runs the questions' own SQL.
    reference: &'a Assembly,
    stop: &'a CancellationToken,
}

impl Eval {
    pub(in crate::commands) async fn run(self, context: &Context) -> Result<(), Failure> {
        let file = TomlFile::<TestsFile>::read(&tests_file::path(self.file.clone(), &context.config))?;
        let earlier = self.compare.as_deref().map(read_report).transpose()?;
        let reference = context.read_config()?.assemble(Purpose::Local, &Extras::default()).await?;
        let host = HostSetup::new(context.read_config()?.or_read_only(true), Purpose::Running).open().await?;
        let stop = on_signal()?;
        let examiner =
            Examiner { agent: &self.agent, engine: host.engine(), reference: &reference, stop: &stop };
        examiner.check(&file).await?;
        for output in self.report.iter().chain(&self.junit) {
            fs::File::options()
                .append(true)
                .create(true)
                .open(output)
                .map_err(|cause| Failure::cannot_write(output, &cause))?;
        }

        let results = host.during(&stop, self.ask_all(&examiner, &file.content.questions)).await?;
        if stop.is_cancelled() {
            return Err(Failure::Failed("the evaluation was interrupted, and no report was written".into()));
        }
        let mut report = Report::new(self.agent.clone(), self.threshold, results);
        earlier.iter().for_each(|earlier| report.compare_with(earlier));
        context.output.show(&report, Report::describe)?;
        if let Some(file) = &self.report {
            fs::write(file, format!("{:#}\n", serde_json::json!(report)))
                .map_err(|cause| Failure::cannot_write(file, &cause))?;
        }
        if let Some(file) = &self.junit {
            junit::write(file, &self.agent, &report.junit_cases())?;
        }
        if report.reaches_threshold() { Ok(()) } else { Err(Failure::Reported) }
    }

    async fn ask_all(&self, examiner: &Examiner<'_>, questions: &[Question]) -> Vec<Attempt> {
        let repeat = usize::from(self.repeat.get());
        let asked = questions.iter().flat_map(|question| std::iter::repeat_n(question, repeat));
        let done = Cell::new(0);
        let ask = async |question| {
            let attempt = Box::pin(examiner.attempt(question)).await;
            done.set(done.get() + 1);
            warn(format_args!(
                "[{}/{}] {}  {}",
                done.get(),
                questions.len() * repeat,
                attempt.verdict.word(),
                attempt.short_question().replace('\n', " ")
            ));
            attempt
        };
        stream::iter(asked.take_while(|_| !examiner.stop.is_cancelled()))
            .map(ask)
            .buffered(self.jobs.into())
            .collect()
            .await
    }
}

impl Examiner<'_> {
    /// Finds every mistake in the file before any token is spent.
    async fn check(&self, file: &TomlFile<TestsFile>) -> Result<(), Failure> {
        let at = KeyPath::of("questions");
        let questions = &file.content.questions;
        let mut problems =
            Vec::from_iter(questions.is_empty().then(|| at.error("the file has no `[[questions]]`")));
        for (index, question) in questions.iter().enumerate() {
            match self.engine.snapshot().agent_for(&question.caller.clone().issue(), self.agent) {
                Err(error) if error.reason().as_str() == "unknown_agent" => {
                    return Err(Failure::usage(error.message()));
                }
                Err(error) => problems.push(at.join(index).join("caller").error(error.message())),
                Ok(_) => {}
            }
            if let Err(error) = self.expected(question).await {
                problems.push(at.join(index).join("sql").error(error.message()));
            }
        }
        Ok(file.refuse(problems)?)
    }

    async fn expected(&self, question: &Question) -> Result<Table, Error> {
        let result = match (&question.sql, &question.answer) {
            (None, Some(answer)) => return Ok(Table::of_answer(answer)),
            (Some(sql), None) => self.reference.query_as(&question.caller.clone().issue(), sql).await?,
            _ => return Err(Error::invalid_arguments("give the question either `sql` or `answer`")),
        };
        let whole = Table::of_result(&result).filter(|_| result["truncated"] != Value::Bool(true));
        whole.ok_or_else(|| {
            Error::invalid_arguments("its result is larger than an agent can be given; ask for less")
        })
    }

    /// The right answer is worked out just after the run, because the rows and the date may have changed.
    async fn attempt(&self, question: &Question) -> Attempt {
        let caller = question.caller.clone().issue();
        let started = Instant::now();
        let run = self.run(question, caller.clone()).await;
        let ms = started.elapsed().as_millis() as u64;
        let graded = match (&run, self.expected(question).await) {
            (Ok(run), Ok(expected)) => grade(run, question, &expected),
            (Err(error), _) => Err(format!("the run did not start: {error}")),
            (_, Err(error)) => Err(format!("the question's own SQL failed: {error}")),
        };
        let run = run.ok();
        let used = run.as_ref().map(|run| run.used).unwrap_or_default();
        let events = run.iter().flat_map(|run| &run.events);
        Attempt {
            question: question.question.clone(),
            caller: caller::describe(&caller),
            verdict: if graded.is_ok() { Verdict::Pass } else { Verdict::Miss },
            reason: graded.err(),
            calls: events
                .filter(|event| matches!(event.event.kind, EventKind::ToolCallRequested { .. }))
                .count(),
            tokens: used.tokens,
            cost: used.cost,
            ms,
            run_id: run.map(|run| run.run_id),
        }
    }

    /// A run that waits for a person, or is interrupted, is cancelled, so that it leaves nothing in anyone's inbox.
    async fn run(&self, question: &Question, caller: Caller) -> Result<RunView, Error> {
        let runs = self.engine.runs();
        let request = RunRequest {
            caller,
            agent: self.agent.into(),
            goal: question.question.clone(),
            input: question.input.clone(),
            request_id: new_request_id(),
        };
        let id = runs.start_dry_run(request).await?.run_id;
        self.stop.run_until_cancelled(Box::pin(runs.wait(Viewer::Host, &id))).await.transpose()?;
        let run = runs.get_with_events(Viewer::Host, &id).await?;
        if run.ended_at.is_none() {
            runs.cancel(Viewer::Host, &id).await?;
        }
        Ok(run)
    }
}

fn read_report(file: &Path) -> Result<Report, Failure> {
    let unreadable = |cause: &dyn std::fmt::Display| {
        Failure::usage(format_args!("cannot read the report {}: {cause}", file.display()))
    };
    let bytes = fs::read(file).map_err(|cause| unreadable(&cause))?;
    serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0).map_err(|cause| unreadable(&cause))
}

fn parse_share(typed: &str) -> Result<f64, &'static str> {
    let share = match typed.strip_suffix('%') {
        Some(percent) => percent.trim().parse::<f64>().map(|percent| percent / 100.0),
        None => typed.parse(),
    };
    share
        .ok()
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or("write a share from 0 to 1, or a percentage such as 90%")
}
