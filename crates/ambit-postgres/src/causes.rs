//! Formats the driver's errors.

use std::{error::Error, iter};

/// An error's message with those of its causes. The driver's own message says only what kind of error it is.
pub fn with_causes(error: &(dyn Error + 'static)) -> String {
    Vec::from_iter(iter::successors(Some(error), |error| (*error).source()).map(ToString::to_string))
        .join(": ")
}
