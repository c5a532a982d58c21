//! Reads environment variables into the configuration.

use std::env;

use ambit_core::text::quoted;

/// Replaces each `${NAME}` with that variable. `$${` stands for `${`.
pub(super) fn interpolate(text: &str) -> Result<String, String> {
    let mut done = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            done.extend([before, "${"]);
            rest = after;
            continue;
        }
        let is_name = |name: &str| {
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        };
        let (name, after) = after
            .split_once('}')
            .filter(|(name, _)| is_name(name))
            .ok_or("write `${NAME}` to read the environment, or `$${` for those two characters")?;
        let value =
            env::var(name).map_err(|_| format!("the environment variable {} is not set", quoted(name)))?;
        done.extend([before, &value]);
        rest = after;
    }
    Ok(done + rest)
}
