//! Configuration text with placeholders for the caller's tenant and user.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::caller::Identity;

const TENANT: &str = "{caller.tenant}";
const USER: &str = "{caller.user}";

/// All but the characters that RFC 3986 leaves unreserved.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Percent-encodes every character that has a meaning in a path, a query or a shell.
pub fn percent_encoded(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Text in which `{caller.tenant}` and `{caller.user}` stand for the caller's.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct CallerText(String);

impl TryFrom<String> for CallerText {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_known = !text.replace(TENANT, "").replace(USER, "").contains("{caller");
        is_known.then_some(Self(text)).ok_or("only `{caller.tenant}` and `{caller.user}` can be filled in")
    }
}

impl CallerText {
    pub fn as_written(&self) -> &str {
        &self.0
    }

    /// The text, if it is the same for every caller.
    pub fn fixed(&self) -> Option<&str> {
        Some(self.as_written()).filter(|text| !text.contains("{caller"))
    }

    pub fn uses_tenant(&self) -> bool {
        self.0.contains(TENANT)
    }

    /// Whether it is one placeholder, and nothing else.
    pub fn is_placeholder(&self) -> bool {
        [TENANT, USER].contains(&self.as_written())
    }

    /// Fills in the placeholders. A missing tenant becomes the empty string. Placeholders inside a filled-in name
    /// are not expanded.
    pub fn fill(&self, caller: &Identity) -> String {
        self.fill_as(caller, str::to_owned)
    }

    /// Like [`Self::fill`], but percent-encodes each name, so that it stays one path segment and different names
    /// stay different.
    pub fn fill_encoded(&self, caller: &Identity) -> String {
        self.fill_as(caller, |name| match name {
            "." | ".." => name.replace('.', "%2E"),
            _ => percent_encoded(name),
        })
    }

    fn fill_as(&self, caller: &Identity, spell: impl Fn(&str) -> String) -> String {
        let parts = self.0.split(TENANT).map(|part| part.replace(USER, &spell(caller.user.as_str())));
        Vec::from_iter(parts)
            .join(&caller.tenant.as_ref().map(|tenant| spell(tenant.as_str())).unwrap_or_default())
    }
}
