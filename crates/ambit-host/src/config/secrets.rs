//! Finds the secrets in a configuration, so that sources can mask them.

use ambit_server::observe::{looks_secret, variable};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::Url;

use super::{file::Config, interpolate::interpolate, store::KEY_VARIABLE};

/// The tables in which a key's name says whether its value is a credential.
const CREDENTIAL_TABLES: [&str; 7] = ["auth", "env", "headers", "models", "query", "server", "whatsapp"];

impl Config {
    pub(crate) fn secrets(&self) -> Vec<String> {
        let mut found = self.settings.secrets.clone();
        found.extend(variable(KEY_VARIABLE).unwrap_or_default().split([',', ' ', '\n']).map(Into::into));
        collect(&self.document.tree, &mut Vec::new(), &mut found);
        found.iter().map(|secret| secret.trim().into()).collect()
    }
}

fn names_a_secret(name: &str) -> bool {
    let is_telling = |word: &str| {
        ["auth", "key", "pass", "pat", "sig", "signature"]
            .iter()
            .any(|known| word.eq_ignore_ascii_case(known))
    };
    looks_secret(name) || name.split(['-', '_']).any(is_telling)
}

fn collect<'a>(value: &'a Value, path: &mut Vec<&'a str>, found: &mut Vec<String>) {
    match value {
        Value::String(text) => found.extend(in_text(text, path)),
        Value::Array(items) => items.iter().for_each(|item| collect(item, path, found)),
        Value::Object(members) => {
            for (name, member) in members {
                path.push(name);
                collect(member, path, found);
                path.pop();
            }
        }
        _ => {}
    }
}

fn in_text(written: &str, path: &[&str]) -> Vec<String> {
    let (Ok(text), Some((key, tables))) = (interpolate(written), path.split_last()) else {
        return Vec::new();
    };
    let is_sent = matches!(tables, [.., "headers" | "query"]);
    let variables = written.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    let mut found =
        Vec::from_iter(variables.filter(|name| is_sent || names_a_secret(name)).filter_map(variable));
    if names_a_secret(key)
        && tables.iter().any(|table| CREDENTIAL_TABLES.contains(table))
        && !text.contains("{caller")
    {
        // With and without a scheme such as `Bearer`.
        found.extend(text.split_whitespace().next_back().into_iter().chain([text.as_str()]).map(Into::into));
    }
    if let Ok(url) = Url::parse(&text) {
        found.extend(url.password().map(|password| percent_decode_str(password).decode_utf8_lossy().into()));
        found.extend(
            url.query_pairs().filter(|(name, _)| names_a_secret(name)).map(|(_, value)| value.into()),
        );
    }
    found
}
