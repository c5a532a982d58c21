//! Translates MySQL's errors. Many of its messages repeat stored values, so those are dropped unless the statement is
//! a caller's own SQL, which sees only that caller's values.

use ambit_core::text::abridged;
use mysql_async::{DriverError, Error, IoError, ServerError};

use crate::{
    error::DatabaseError,
    execute::{Failure, SqlError, Violation, ViolationKind},
};

const MAX_REASON_BYTES: usize = 300;
pub(super) const NO_SUCH_DATABASE: u16 = 1049;
pub(super) const NO_SUCH_TABLE: u16 = 1146;
/// The server's warnings that it has cut a value short, made it null for its size, or stopped a recursion.
pub(super) const RESULT_WAS_CUT: [u16; 3] = [1260, 1301, 1931];
/// Its warning that it has taken text for a number or a time which that text is not.
pub(super) const MISREAD_VALUE: u16 = 1292;
/// The server is out of memory or disk for the statement, or a limit on those has stopped it.
const TOO_LARGE: [u16; 8] = [1037, 1038, 1041, 1114, 1153, 3170, 3636, 4082];
/// What the server's message has if a check of `values::unless` fails.
const FAILED_CHECK: &str = "710 *";

impl From<Error> for DatabaseError {
    fn from(error: Error) -> Self {
        let (code, message) = match error {
            Error::Server(ServerError { code, message, .. }) => (code, message),
            Error::Io(IoError::Io(cause)) if cause.kind() != std::io::ErrorKind::InvalidData => {
                return Self::Unreachable(cause.to_string());
            }
            Error::Driver(DriverError::ConnectionClosed) => {
                return Self::Unreachable("it closed the connection".into());
            }
            Error::Io(cause) => return Self::Refused(cause.to_string()),
            Error::Driver(DriverError::NoClientSslFlagFromServer) => {
                return Self::Refused(
                    "it has no TLS; on a network that you trust, add `?ssl-mode=DISABLED`".into(),
                );
            }
            other => return Self::Other(other.to_string()),
        };
        match code {
            1317 | 1969 | 3024 => Self::Interrupted,
            1205 => Self::Locked,
            1020 | 1213 | 1412 => Self::Contended,
            1290 | 1792 | 1836 => Self::ReadOnly,
            1142 | 1143 | 1227 | 1370 => Self::Privilege(message),
            1054 | NO_SUCH_TABLE | 1356 => Self::Changed(message),
            1044 | 1045 | NO_SUCH_DATABASE | 1130 | 1698 | 1820 | 1862 | 3118 | 3159 | 4151 => {
                Self::Refused(message)
            }
            1040 | 1053 | 1203 | 1226 | 1927 | 4031 => Self::Unreachable(message),
            _ => Self::Other(format!("{message} (error {code})")),
        }
    }
}

/// A violation's subject is the name of its column, or else of its constraint.
impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let Error::Server(ServerError { code, message, state }) = &error else {
            return Self::Database(error.into());
        };
        let after = |words: &str| {
            message.rsplit_once(words).map(|(_, rest)| rest.split(" at row").next().unwrap_or(rest))
        };
        let (kind, subject) = match code {
            1062 | 1586 => (ViolationKind::Unique, after(" for key ")),
            1048 | 1364 => (ViolationKind::NotNull, message.split('\'').nth(1)),
            1451 | 1452 => {
                (ViolationKind::ForeignKey, after("FOREIGN KEY (").and_then(|rest| rest.split(')').next()))
            }
            3819 | 4025 => (ViolationKind::Rule, message.split(['\'', '`']).nth(1)),
            1265 | 1267 | 1270 | 1271 | 1366 | 1525 | 3988 => (ViolationKind::Type, after(" for column ")),
            _ if state.starts_with("22") => (ViolationKind::Type, after(" for column ")),
            // A trigger's `SIGNAL`.
            1644 => (ViolationKind::Rule, None),
            _ => return Self::Database(error.into()),
        };
        let unquoted = subject.unwrap_or_default().replace(['\'', '`'], "");
        let subject = unquoted.trim_end_matches('.').rsplit('.').next().unwrap_or_default().to_owned();
        Self::Violated(Violation { kind, cause: format!("error {code} {subject}"), subject })
    }
}

/// The failure of a caller's own SQL.
pub(super) fn in_query(error: Error) -> Failure {
    let Error::Server(ServerError { code, message, state }) = &error else {
        let is_too_large = matches!(error, Error::Driver(DriverError::PacketTooLarge));
        return if is_too_large { Failure::InQuery(SqlError::TooLarge) } else { error.into() };
    };
    if TOO_LARGE.contains(code) || message.contains(FAILED_CHECK) || message.contains("max-session-mem-used")
    {
        return Failure::InQuery(SqlError::TooLarge);
    }
    // These parts quote the statement that Ambit has printed, with names that the caller may not know.
    let own_words = [" near '", " in '`", " in '("]
        .iter()
        .fold(message.as_str(), |words, start| words.split_once(start).map_or(words, |(before, _)| before));
    let rejected = SqlError::Rejected {
        reason: abridged(own_words.trim_end_matches('.'), MAX_REASON_BYTES).into(),
        details: String::new(),
        at: None,
        may_show_a_value: !state.starts_with("42"),
    };
    // Ambit has resolved every name, but `HAVING` may still name a column that is not grouped.
    let is_unknown_column = *code == 1054;
    match DatabaseError::from(error) {
        DatabaseError::Other(_) => Failure::InQuery(rejected),
        _ if is_unknown_column => Failure::InQuery(rejected),
        other => other.into(),
    }
}
