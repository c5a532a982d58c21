//! Limits on the size and depth of a call's arguments.

use serde_json::Value;

use crate::{
    error::{Error, Reason},
    json_size::json_size,
};

pub const MAX_ARGUMENT_BYTES: usize = 1024 * 1024;
pub const MAX_ARGUMENT_DEPTH: usize = 32;

pub fn check_argument_size(arguments: &Value) -> Result<(), Error> {
    check_depth(arguments)?;
    if json_size(arguments) > MAX_ARGUMENT_BYTES {
        let message = format!("The arguments exceed {MAX_ARGUMENT_BYTES} bytes. Send less in one call.");
        return Err(Error::new(Reason::ARGUMENTS_TOO_LARGE, message));
    }
    Ok(())
}

pub(super) fn check_depth(arguments: &Value) -> Result<(), Error> {
    if nests_beyond(arguments, MAX_ARGUMENT_DEPTH) {
        let message = format!("The arguments nest more than {MAX_ARGUMENT_DEPTH} levels deep. Flatten them.");
        return Err(Error::new(Reason::ARGUMENTS_TOO_LARGE, message));
    }
    Ok(())
}

fn nests_beyond(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels == 0 || items.iter().any(|item| nests_beyond(item, levels - 1)),
        Value::Object(members) => levels == 0 || members.values().any(|item| nests_beyond(item, levels - 1)),
        _ => false,
    }
}
