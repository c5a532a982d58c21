//! Finds the caller for a WhatsApp sender, in the configuration or by asking the app.

use std::time::Duration;

use ambit_core::{
    Attributes, Caller, Error, ErrorCode, Identity, Issuer, Reason, Role, Scope, TenantId, UserId,
};
use ambit_engine::{BoxError, new_request_id};
use jiff::tz::TimeZone;
use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{channel::WhatsApp, inbound::Sender, outbound::read_reply};
use crate::http::webhook::Webhook;

const LOOKUP_FAILED: Reason = Reason::new(ErrorCode::UpstreamError, "lookup_failed");
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LookupResponse {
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
    time_zone: Option<TimeZone>,
}

/// The result is never cached, so that a sender whom the app has unlinked loses access at once.
pub(super) async fn identify_sender(channel: &WhatsApp, sender: &Sender) -> Result<Option<Caller>, Error> {
    let settings = channel.settings();
    let identity = match (sender.ids().find_map(|id| settings.senders.get(id)), &settings.spec.lookup) {
        (None, Some(lookup)) => {
            let found = timeout(LOOKUP_TIMEOUT, look_up(lookup, sender)).await;
            found.unwrap_or_else(|elapsed| Err(elapsed.into())).map_err(|cause| {
                channel.record_failure();
                Error::new(LOOKUP_FAILED, "The app did not say who the sender is.").with_cause(cause)
            })?
        }
        (configured, _) => configured.cloned(),
    };
    Ok(identity.map(|identity| Issuer::Channel.issue(identity)))
}

/// Apps often send numeric ids and nulls. This turns numbers into strings, and drops nulls.
fn normalize(found: Value) -> Value {
    let given = found.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    let as_text = |value: &Value| if value.is_number() { value.to_string().into() } else { value.clone() };
    given.map(|(name, value)| (name, as_text(value))).collect()
}

async fn look_up(lookup: &Webhook, sender: &Sender) -> Result<Option<Identity>, BoxError> {
    let body = json!({ "type": "whatsapp.sender", "data": sender }).to_string();
    let response = lookup.post(new_request_id().as_str(), &body).await?;
    let LookupResponse { user, name, tenant, roles, scopes, attributes, time_zone } = match response.status()
    {
        StatusCode::OK => serde_json::from_value(normalize(read_reply(response).await?))?,
        StatusCode::NOT_FOUND => return Ok(None),
        status => return Err(format!("the lookup answered {status}").into()),
    };
    let identity = Identity::new(user)
        .with_name(name.as_deref())
        .with_tenant(tenant)
        .with_roles(roles)
        .with_scopes(scopes);
    Ok(Some(identity.with_attributes(attributes).with_time_zone(time_zone.unwrap_or(TimeZone::UTC))))
}
