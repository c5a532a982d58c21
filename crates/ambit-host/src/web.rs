//! `[server]` and `[auth]` → what stands before the service over HTTP.

use std::{mem, sync::Arc};

use ambit_core::{AgentName, KeyPath, text::quoted};
use ambit_engine::{AgentSpec, ApiKeys, Check, Service};
use ambit_server::{
    auth::{Authentication, Authenticator},
    http::{Server, ServerSpec, WhatsApp},
};

use crate::{Config, Profile, Purpose, assemble::Gathered};

#[derive(Default)]
pub(crate) struct Web {
    settings: ServerSpec,
    authentication: Authentication,
    whatsapp: Option<WhatsApp>,
}

impl Web {
    pub(crate) fn take_checks(&mut self) -> Vec<Check> {
        mem::take(&mut self.authentication.checks)
            .into_iter()
            .chain(self.whatsapp.as_ref().map(WhatsApp::check))
            .collect()
    }

    pub(crate) fn before(self, service: Service) -> Server {
        Server::new(service, self.settings, self.authentication, self.whatsapp)
    }
}

impl Config {
    /// Every command needs these, because any can carry on a run that a key began.
    pub(crate) fn api_keys(&self, has_own_authenticators: bool) -> ApiKeys {
        let keys = self.settings.auth.api_keys();
        let is_unread =
            self.unreadable().any(|at| at.keys().starts_with(KeyPath::of("auth").join("keys").keys()));
        ApiKeys {
            is_incomplete: keys.is_incomplete || is_unread,
            has_other_delegates: has_own_authenticators,
            ..keys
        }
    }
    pub(crate) fn gather_web(
        &self,
        purpose: Purpose,
        own: Vec<Arc<dyn Authenticator>>,
        own_agents: &[(AgentName, AgentSpec)],
        gathered: &mut Gathered,
    ) -> Web {
        let Purpose::Serving(profile) = purpose else { return Web::default() };
        let (settings, at) = (self.settings.server.clone(), KeyPath::of("auth"));
        let mut authentication = self.settings.auth.build(&mut gathered.problems);
        authentication.authenticators.extend(own.into_iter().map(|own| ("custom", own)));
        gathered.credentials = Some(authentication.authenticators.iter().map(|(kind, _)| *kind).collect());
        let (is_off, has_none) =
            (authentication.anonymous.is_some(), authentication.authenticators.is_empty());
        let off = at.join("anonymous");
        gathered.problems.extend(match profile {
            Profile::Production if is_off => Some(off.error("authentication cannot be off in production")),
            _ if is_off && !has_none => {
                Some(off.error("this turns authentication off, so remove it or the other ways in"))
            }
            _ if is_off && settings.trusted_proxies > 0 => {
                Some(off.error("authentication cannot be off behind a proxy"))
            }
            _ if is_off => {
                Some(off.warning("authentication is off, so any program on this machine is this caller"))
            }
            _ => None,
        });
        gathered.limits = settings.limits();
        if let Some(whatsapp) = &self.settings.whatsapp {
            let agent = &whatsapp.agent;
            if !self.mentions(&KeyPath::of("agents").join(agent.as_str()))
                && own_agents.iter().all(|(name, _)| name != agent)
            {
                gathered.problems.push(
                    KeyPath::of("whatsapp")
                        .join("agent")
                        .error(format!("there is no agent {}", quoted(agent.as_str()))),
                );
            }
            gathered.problems.extend(whatsapp.mistakes());
        }
        Web { settings, authentication, whatsapp: self.settings.whatsapp.clone().map(WhatsApp::new) }
    }
}
