//! Prints a command's failure, and chooses the exit status.

use std::process::ExitCode;

use ambit_core::{Error, ErrorCode, ErrorEnvelope, Reason};
use ambit_engine::new_request_id;
use ambit_host::SetupError;
use serde_json::json;

use crate::{
    failure::Failure,
    output::{self, Output},
};

const BAD_USAGE: Reason = Reason::new(ErrorCode::BadRequest, "bad_usage");
const BAD_CONFIGURATION: Reason = Reason::new(ErrorCode::BadRequest, "bad_configuration");
const UNAVAILABLE: Reason = Reason::new(ErrorCode::NotReady, "unavailable");

pub(crate) fn report_failure(failure: Failure, output: Output) -> ExitCode {
    let status = match &failure {
        Failure::Usage(_) => 2,
        Failure::Setup(error) if error.is_misconfiguration() => 2,
        Failure::Waiting => 3,
        _ => 1,
    };
    match output {
        Output::Json => print_json(failure),
        Output::Text => print_text(failure),
    }
    ExitCode::from(status)
}

fn print_text(failure: Failure) {
    output::warn(match failure {
        Failure::Refused(error, _) => format!("error: {error}"),
        Failure::Setup(mistakes @ SetupError::Mistakes(_)) => mistakes.to_string(),
        Failure::Setup(error) => format!("error: {error}"),
        Failure::Usage(message) | Failure::Failed(message) => format!("error: {message}"),
        Failure::Reported | Failure::Waiting => return,
    });
}

fn print_json(failure: Failure) {
    let envelope =
        |reason, message: &str| json!(ErrorEnvelope::new(Error::new(reason, message), new_request_id()));
    let body = match failure {
        Failure::Refused(error, request_id) => json!(ErrorEnvelope::new(error, request_id)),
        Failure::Setup(error) => {
            let reason = if error.is_misconfiguration() { BAD_CONFIGURATION } else { UNAVAILABLE };
            let mut body = envelope(reason, &error.to_string());
            // Unlike a caller, the operator gets every detail.
            if let SetupError::Mistakes(findings) = error {
                body["error"]["details"] = json!({ "problems": findings });
            }
            body
        }
        Failure::Usage(message) => envelope(BAD_USAGE, message.trim()),
        Failure::Failed(message) => envelope(UNAVAILABLE, &message),
        Failure::Reported | Failure::Waiting => return,
    };
    // If standard output is closed, the exit status still reports the failure.
    let _ = output::print_json(&body);
}
