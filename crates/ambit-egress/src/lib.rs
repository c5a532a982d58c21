//! HTTP clients that cannot be led to a private address or to a cloud's metadata service.

mod network_policy;

use std::time::Duration;

pub use network_policy::{BlockedAddress, NetworkPolicy};
use reqwest::{
    Client, ClientBuilder,
    dns::{Addrs, Name, Resolve, Resolving},
    redirect::Policy,
};

const CONNECT_TIME: Duration = Duration::from_secs(5);

/// The client connects to exactly the addresses that were checked, which defeats DNS rebinding.
impl Resolve for NetworkPolicy {
    fn resolve(&self, name: Name) -> Resolving {
        let network = *self;
        Box::pin(async move {
            let mut found = Vec::from_iter(tokio::net::lookup_host((name.as_str(), 0)).await?);
            let refusal = found.iter().find_map(|address| network.check(address.ip()).err());
            found.retain(|address| network.check(address.ip()).is_ok());
            match refusal {
                Some(refusal) if found.is_empty() => Err(refusal.into()),
                _ => Ok(Box::new(found.into_iter()) as Addrs),
            }
        })
    }
}

impl NetworkPolicy {
    /// A client with no redirects, no retries and no proxy. A proxy would hide the real address from the check.
    pub fn client(self, call_time: Duration) -> ClientBuilder {
        Client::builder()
            .dns_resolver(self)
            .no_proxy()
            .redirect(Policy::none())
            .referer(false)
            .retry(reqwest::retry::never())
            // A connect error proves that nothing was sent, so it must come before the call's own timeout.
            .connect_timeout(CONNECT_TIME.min(call_time / 2))
            .user_agent(ambit_core::USER_AGENT)
    }
}
