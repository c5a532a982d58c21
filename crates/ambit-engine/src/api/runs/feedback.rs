//! A user's rating of an answer, and what an operator needs to make a test of it.

use ambit_core::{
    Caller, Error, ErrorCode, Identity, Reason, RunId,
    run::{EventKind, Rating, RunKind},
    text::visible,
};
use serde_json::{Value, json};

use super::read::Runs;
use crate::records::{
    append::retry_on_conflict,
    payloads::{ConversationMessage, Goal, RequestedCall, caller_of},
    reader::NOT_ENDED,
    run_view::{Feedback, RunView},
    viewer::{Permission, Viewer},
};

const NOT_AN_ANSWER: Reason = Reason::new(ErrorCode::Conflict, "not_an_answer");
const TOO_MUCH_FEEDBACK: Reason = Reason::new(ErrorCode::LimitExceeded, "too_much_feedback");
const MAX_COMMENT_BYTES: usize = 2000;
const MAX_CHANGES: usize = 20;

/// What an agent was asked, and how it answered.
pub struct AskedQuestion {
    caller: Identity,
    question: String,
    input: Option<Value>,
    /// The question came after others of its conversation, so it may make no sense alone.
    is_follow_up: bool,
    /// The argument `sql` of the last call that had one and succeeded.
    sql: Option<String>,
    feedback: Option<Feedback>,
}

impl AskedQuestion {
    /// An entry for the file of `ambit eval`. The right answer is left for a person to fill in.
    pub fn to_toml(&self) -> Result<String, Error> {
        let Identity { tenant, user, roles, scopes, time_zone, attributes, .. } = &self.caller;
        let caller = json!({
            "tenant": tenant, "user": user, "roles": roles, "scopes": scopes, "attributes": attributes,
            "time_zone": time_zone.iana_name(),
        });
        let is_set = |(_, value): &(&String, &Value)| ![Value::Null, json!([]), json!({})].contains(value);
        let caller = Value::from_iter(
            caller.as_object().into_iter().flatten().filter(is_set).map(|(key, value)| (key, value.clone())),
        );
        let line = |key: &str, value: &Value| {
            toml::Value::try_from(value).map(|value| format!("{key} = {value}")).map_err(|why| {
                Error::new(NOT_AN_ANSWER, format!("The run's `{key}` cannot be written as TOML: {why}."))
            })
        };
        let mut lines = vec!["[[questions]]".into(), line("caller", &caller)?];
        let comment = self.feedback.as_ref().and_then(|feedback| feedback.comment.as_deref());
        lines.extend(comment.map(|comment| format!("# The user said: {}", visible(&comment.into()))));
        lines.extend(
            self.is_follow_up.then(|| "# It followed other messages. Reword it if it needs them.".into()),
        );
        lines.push(line("question", &self.question.as_str().into())?);
        lines.extend(self.input.as_ref().map(|input| line("input", input)).transpose()?);
        lines.push(match &self.sql {
            Some(sql) => format!(
                "# The model ran this. Correct it, and remove the `#`.\n# sql = {}",
                visible(&sql.as_str().into())
            ),
            None => "# Add `sql` or `answer`.".into(),
        });
        Ok(lines.join("\n"))
    }
}

impl Runs<'_> {
    /// Only a run's own user rates it. `None` takes their rating back.
    pub async fn rate(
        self,
        caller: &Caller,
        id: &RunId,
        rating: Option<Rating>,
        comment: Option<&str>,
    ) -> Result<RunView, Error> {
        let comment = comment.map(str::trim).filter(|comment| !comment.is_empty() && rating.is_some());
        if comment.is_some_and(|comment| comment.len() > MAX_COMMENT_BYTES) {
            let message = format!("A comment holds at most {MAX_COMMENT_BYTES} bytes.");
            return Err(Error::new(Reason::ARGUMENTS_TOO_LARGE, message));
        }
        let wanted = rating.map(|rating| Feedback { rating, comment: comment.map(Into::into) });
        retry_on_conflict(|| async {
            let run = self.0.reader.open(Viewer::Caller(caller), id, Permission::Answer).await?;
            let earlier =
                run.events.iter().filter(|event| matches!(event.kind, EventKind::FeedbackGiven { .. }));
            let obstacle = match run.state.acceptance().kind {
                RunKind::Direct | RunKind::Undo => {
                    Error::new(NOT_AN_ANSWER, "Only an agent's run can be rated.")
                }
                _ if run.state.is_erased() => Error::new(NOT_AN_ANSWER, "This run has been erased."),
                _ if !run.state.status().has_ended() => {
                    Error::new(NOT_ENDED, "Rate this run once it has ended.")
                }
                _ if Feedback::of(&run) == wanted => return Ok(RunView::of(&run)),
                _ if earlier.count() >= MAX_CHANGES => Error::new(
                    TOO_MUCH_FEEDBACK,
                    format!("A run's rating can be changed {MAX_CHANGES} times."),
                ),
                RunKind::Agent => {
                    let mut run = self.0.ledger.edit(run);
                    let comment = comment.map(|comment| run.keep(&comment)).transpose()?;
                    run.record(EventKind::FeedbackGiven { rating, comment })?;
                    run.commit().await?;
                    return Ok(RunView::of(&run));
                }
            };
            Err(obstacle.into())
        })
        .await
    }

    pub async fn asked_question(self, viewer: Viewer<'_>, id: &RunId) -> Result<AskedQuestion, Error> {
        let run = self.0.reader.open(viewer, id, Permission::Read).await?;
        let goal = run.state.pins().and_then(|pins| run.payload(pins.goal));
        let Some(Goal { goal: question, input, message, .. }) =
            goal.filter(|_| !self.0.reader.hides_content(viewer, &run))
        else {
            return Err(Error::new(
                NOT_AN_ANSWER,
                "This is no agent's run, or its content is erased or hidden.",
            ));
        };
        let mut succeeded =
            run.state.calls().iter().rev().filter(|call| matches!(call.outcome(), Some(Ok(_))));
        let sql = succeeded.find_map(|call| {
            Some(run.payload::<RequestedCall>(call.request)?.arguments["sql"].as_str()?.into())
        });
        Ok(AskedQuestion {
            caller: caller_of(&run)?.identity().clone(),
            question,
            input,
            is_follow_up: message.is_some_and(|ConversationMessage { position, .. }| position > 0),
            sql,
            feedback: Feedback::of(&run),
        })
    }
}
