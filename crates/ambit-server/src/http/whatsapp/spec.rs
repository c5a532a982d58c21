//! The `[whatsapp]` section of the configuration.

use std::collections::BTreeSet;

use ambit_core::{
    AgentName, Attributes, Identity, KeyPath, Problem, Role, Scope, TenantId, UserId, is_loopback,
};
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use url::Url;

use super::limits::{MAX_BODY, MAX_BUTTON_TITLE, length};
use crate::http::webhook::Webhook;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct WhatsAppSpec {
    pub agent: AgentName,
    pub(super) phone_number_id: String,
    #[schemars(with = "String")]
    pub(super) app_secret: SecretString,
    #[schemars(with = "String")]
    pub(super) verify_token: SecretString,
    #[schemars(with = "String")]
    pub(super) access_token: SecretString,
    #[schemars(with = "Option<String>")]
    pub(super) api_url: Option<Url>,
    #[serde(default)]
    pub(super) senders: Vec<SenderSpec>,
    /// Asked about whoever is not listed.
    pub(super) lookup: Option<Webhook>,
    #[serde(default)]
    pub(super) texts: Texts,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[schemars(rename = "Listed")]
pub(super) struct SenderSpec {
    /// A phone number, or a business-scoped user id.
    id: String,
    user: UserId,
    name: Option<String>,
    tenant: Option<TenantId>,
    #[serde(default)]
    roles: Vec<Role>,
    #[serde(default)]
    scopes: Vec<Scope>,
    #[serde(default)]
    attributes: Attributes,
    #[serde(default, with = "jiff::fmt::serde::tz::optional")]
    #[schemars(with = "Option<String>")]
    time_zone: Option<TimeZone>,
}

impl SenderSpec {
    /// The id as WhatsApp sends it: a phone number keeps only its digits.
    pub(super) fn id(&self) -> String {
        let is_number = !self.id.contains(char::is_alphabetic);
        self.id.trim().chars().filter(|character| !is_number || character.is_ascii_digit()).collect()
    }

    pub(super) fn identity(&self) -> Identity {
        let identity =
            Identity::new(self.user.clone()).with_tenant(self.tenant.clone()).with_roles(self.roles.clone());
        identity
            .with_name(self.name.as_deref())
            .with_scopes(self.scopes.clone())
            .with_attributes(self.attributes.clone())
            .with_time_zone(self.time_zone.clone().unwrap_or(TimeZone::UTC))
    }
}

/// All that Ambit says by itself.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Texts {
    pub(super) unknown_sender: String,
    pub(super) unsupported: String,
    pub(super) edited: String,
    pub(super) failed: String,
    pub(super) unsure: String,
    pub(super) waiting: String,
    pub(super) confirm: String,
    pub(super) approve: String,
    pub(super) reject: String,
    pub(super) closed: String,
}

impl Default for Texts {
    fn default() -> Self {
        Self {
            unknown_sender: "Sorry, this number is not linked to an account.".into(),
            unsupported: "Sorry, I can only read text. Could you type that?".into(),
            edited: "Sorry, I cannot see edits. Could you send that as a new message?".into(),
            failed: "Sorry, I could not finish that.".into(),
            unsure: "I could not tell whether that change was made, so someone has to check. Please do not repeat it.".into(),
            waiting: "Nothing has been changed yet: that needs someone's approval.".into(),
            confirm: "Shall I do this?".into(),
            approve: "Approve".into(),
            reject: "Reject".into(),
            closed: "That request is no longer open.".into(),
        }
    }
}

impl WhatsAppSpec {
    pub fn mistakes(&self) -> Vec<Problem> {
        let at = KeyPath::of("whatsapp");
        let mut problems = Vec::new();
        for (key, secret) in [
            ("app_secret", &self.app_secret),
            ("verify_token", &self.verify_token),
            ("access_token", &self.access_token),
        ] {
            let secret = secret.expose_secret().trim();
            if secret.is_empty() || !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
                problems.push(at.join(key).error("write it as Meta shows it: ASCII, without spaces"));
            }
        }
        if self.phone_number_id.is_empty() || !self.phone_number_id.bytes().all(|byte| byte.is_ascii_digit())
        {
            problems.push(
                at.join("phone_number_id")
                    .error("write the digits of the number's id, which is not the number itself"),
            );
        }
        let is_secure = |url: &Url| url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url));
        if !self.api_url.as_ref().is_none_or(is_secure) {
            problems
                .push(at.join("api_url").error("the token goes over https, or over http to this machine"));
        }
        if self.senders.is_empty() && self.lookup.is_none() {
            problems.push(at.warning("with neither `senders` nor `lookup`, every sender is unknown"));
        }
        let mut ids = BTreeSet::from([String::new()]);
        for (index, _) in self.senders.iter().enumerate().filter(|(_, sender)| !ids.insert(sender.id())) {
            problems.push(
                at.join("senders").join(index).join("id").error("it is blank, or that of an earlier sender"),
            );
        }
        let Texts { confirm, approve, reject, .. } = &self.texts;
        if approve.trim().to_lowercase() == reject.trim().to_lowercase() {
            problems.push(
                at.join("texts").join("reject").error("WhatsApp refuses two buttons with the same title"),
            );
        }
        for (key, text, max) in [
            ("confirm", confirm, MAX_BODY),
            ("approve", approve, MAX_BUTTON_TITLE),
            ("reject", reject, MAX_BUTTON_TITLE),
        ] {
            if text.trim().is_empty() || length(text) > max {
                problems.push(at.join("texts").join(key).error(format!("write 1 to {max} characters")));
            }
        }
        problems
    }
}
