//! Decides whether a finished run has answered its question.

use ambit_core::{
    run::{EventKind, Status},
    text::{abridged, counted},
};
use ambit_engine::RunView;
use serde_json::{Value, json};

use super::table::{Table, is_same};
use crate::tests_file::Question;

const SHOWN_ROWS: usize = 3;
const SHOWN_BYTES: usize = 200;

/// The run must have been read with its events. The error says what is wrong with its answer.
///
/// What is graded is the run's last result that has rows, because that is what its answer rests on.
pub(super) fn grade(run: &RunView, question: &Question, expected: &Table) -> Result<(), String> {
    match (run.status, &run.error) {
        (Status::Completed, _) => {}
        (Status::WaitingForInput, _) => return Err("it asked a question, and gave no answer".into()),
        (_, Some(body)) => return Err(format!("the run failed: {}", body.error)),
        (status, None) => return Err(format!("the run is {status}")),
    }
    let mut results = run
        .events
        .iter()
        .rev()
        .filter(|event| matches!(event.event.kind, EventKind::ToolCallCompleted { .. }));
    let found = results.find_map(|event| Table::of_result(event.payload.as_ref()?));
    if found.as_ref().is_some_and(|found| found.holds(expected, question.ordered)) {
        return Ok(());
    }
    // An `answer` that no query has singled out, such as one from a file, can be found only in the reply.
    let is_singled_out = found.as_ref().is_some_and(|found| found.rows.len() == 1);
    if let (Some(answer), Some(reply), false) = (&question.answer, run.output.as_deref(), is_singled_out)
        && states(reply, answer)
    {
        return Ok(());
    }
    let found = found.map_or("no result with rows".into(), |found| shown(&found));
    Err(format!("expected {}, and got {found}", shown(expected)))
}

/// Whether the reply is the value, or has it as whole words or as a number.
fn states(reply: &Value, answer: &Value) -> bool {
    let reply = match reply {
        Value::String(text) => text.to_lowercase(),
        _ if reply == answer => return true,
        other => other.to_string().to_lowercase(),
    };
    match answer {
        Value::String(text) if text.parse::<f64>().is_err() => {
            let text = text.to_lowercase();
            let mut places =
                reply.match_indices(&text).map(|(start, _)| (&reply[..start], &reply[start + text.len()..]));
            places.any(|(before, after)| {
                !before.ends_with(char::is_alphanumeric) && !after.starts_with(char::is_alphanumeric)
            })
        }
        Value::String(_) | Value::Number(_) => {
            let mut numbers =
                reply.split(|character: char| !character.is_ascii_digit() && !"-,.".contains(character));
            numbers.any(|number| is_same(&number.replace(',', "").trim_end_matches('.').into(), answer))
        }
        _ => false,
    }
}

fn shown(table: &Table) -> String {
    let first = json!(table.rows[..table.rows.len().min(SHOWN_ROWS)]).to_string();
    format!("{} {}", counted(table.rows.len(), "row", "rows"), abridged(&first, SHOWN_BYTES))
}
