//! Builds the authenticators of `[auth]`, and checks `[whatsapp]`.

use std::sync::Arc;

use ambit_core::{KeyPath, Problem, text::quoted};
use ambit_engine::{ApiKeys, Snapshot};
use ambit_server::auth::Authentication;

use super::parts::{Inputs, Parts};
use crate::purpose::{Profile, Purpose};

pub(super) fn add_authentication(inputs: Inputs<'_>, snapshot: &mut Snapshot, parts: &mut Parts) {
    let Inputs { config, extras, previous, .. } = inputs;
    // Every command needs the keys, because any of them can resume a run that a key started.
    snapshot.api_keys = api_keys(inputs);
    let Purpose::Serving(profile) = inputs.purpose else { return };
    let mut authentication = config.settings.auth.build(Some(&previous.authentication), &mut parts.problems);
    authentication.authenticators.extend(extras.authenticators.iter().map(|own| ("custom", own.clone())));
    snapshot.checks.clone_from(&authentication.checks);
    parts.credentials = Some(authentication.authenticators.iter().map(|(kind, _)| *kind).collect());
    parts.problems.extend(check_anonymous(inputs, profile, &authentication));
    parts.problems.extend(check_oauth(inputs, profile, &authentication, &snapshot.api_keys));
    parts.problems.extend(check_whatsapp(inputs));
    parts.resources.authentication = Arc::new(authentication);
}

fn api_keys(Inputs { config, extras, .. }: Inputs<'_>) -> ApiKeys {
    let keys = config.settings.auth.api_keys();
    let is_unread =
        config.unreadable().any(|at| at.keys().starts_with(KeyPath::of("auth").join("keys").keys()));
    ApiKeys {
        is_incomplete: keys.is_incomplete || is_unread,
        has_other_delegates: !extras.authenticators.is_empty(),
        ..keys
    }
}

fn check_anonymous(inputs: Inputs<'_>, profile: Profile, authentication: &Authentication) -> Option<Problem> {
    authentication.anonymous.as_ref()?;
    let at = KeyPath::of("auth").join("anonymous");
    Some(if profile == Profile::Production {
        at.error("authentication cannot be off in production")
    } else if !authentication.authenticators.is_empty() {
        at.error("this turns authentication off, so remove it or the other ways in")
    } else if inputs.config.settings.server.trusted_proxies > 0 {
        at.error("authentication cannot be off behind a proxy")
    } else {
        at.warning("authentication is off, so any program on this machine is this caller")
    })
}

fn check_oauth(
    inputs: Inputs<'_>,
    profile: Profile,
    authentication: &Authentication,
    keys: &ApiKeys,
) -> Option<Problem> {
    let server = &inputs.config.settings.server;
    let lack = if !server.console {
        "its pages are part of the console, so remove `server.console = false`"
    } else if !(keys.has_other_delegates || keys.entries.iter().any(|key| key.may_delegate)) {
        "your backend needs a delegating key to vouch for its users; `ambit keys new --delegate` makes one"
    } else if profile == Profile::Production && !server.has_public_url() {
        "tokens are bound to this server's address, so set `server.public_url`"
    } else {
        return None;
    };
    authentication.is_authorization_server().then(|| KeyPath::of("auth").join("oauth").error(lack))
}

fn check_whatsapp(Inputs { config, extras, .. }: Inputs<'_>) -> Vec<Problem> {
    let Some(whatsapp) = &config.settings.whatsapp else { return Vec::new() };
    let agent = &whatsapp.agent;
    let has_agent = config.mentions(&KeyPath::of("agents").join(agent.as_str()))
        || extras.agents.iter().any(|(name, _)| name == agent);
    let missing =
        KeyPath::of("whatsapp").join("agent").error(format!("there is no agent {}", quoted(agent.as_str())));
    (!has_agent).then_some(missing).into_iter().chain(whatsapp.mistakes()).collect()
}
