//! The flags that name a caller, such as `--tenant` and `--role`.

use ambit_core::{Caller, Identity, Issuer, Role, Scope, TenantId, UserId};
use ambit_engine::Viewer;
use clap::Args;
use jiff::tz::TimeZone;
use serde::Deserialize;

use crate::attribute_flags::AttributeFlags;

/// The command line and the file of tests are the operator's, so what they say about a caller is trusted.
#[derive(Args, Clone, Default, Deserialize)]
#[serde(default)]
#[command(next_help_heading = "Caller")]
pub(crate) struct CallerFlags {
    /// The tenant whose data is reached
    #[arg(long, allow_negative_numbers = true)]
    pub(crate) tenant: Option<TenantId>,
    /// [default: local]
    #[arg(long)]
    pub(crate) user: Option<UserId>,
    /// May be repeated, or separated by commas
    #[arg(long = "role", value_name = "ROLE", value_delimiter = ',')]
    pub(crate) roles: Vec<Role>,
    /// May be repeated
    #[arg(long = "scope", value_name = "SCOPE")]
    pub(crate) scopes: Vec<Scope>,
    #[command(flatten)]
    pub(crate) attributes: AttributeFlags,
    /// An IANA name, such as Europe/Lisbon [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = TimeZone::get)]
    #[serde(with = "jiff::fmt::serde::tz::optional")]
    pub(crate) time_zone: Option<TimeZone>,
}

impl CallerFlags {
    /// `None` if the flags name nobody.
    pub(crate) fn caller_if_named(self) -> Option<Caller> {
        let names_anyone = self.tenant.is_some()
            || self.user.is_some()
            || !self.roles.is_empty()
            || !self.scopes.is_empty()
            || !self.attributes.0.is_empty();
        names_anyone.then(|| self.issue())
    }

    pub(crate) fn issue(self) -> Caller {
        let identity = Identity::new(self.user.unwrap_or_else(UserId::local))
            .with_tenant(self.tenant)
            .with_attributes(self.attributes.0);
        let zone = self.time_zone.unwrap_or(TimeZone::UTC);
        Issuer::Local.issue(identity.with_roles(self.roles).with_scopes(self.scopes).with_time_zone(zone))
    }
}

/// Without a named caller, the viewer is the operator, who sees every tenant.
pub(crate) fn viewer(caller: &Option<Caller>) -> Viewer<'_> {
    caller.as_ref().map_or(Viewer::Host, Viewer::Caller)
}

/// Such as `tenant 1, user ann, roles reader writer`.
pub(crate) fn describe(caller: &Caller) -> String {
    let tenant = caller.tenant().map(|tenant| format!("tenant {tenant}, ")).unwrap_or_default();
    let roles = String::from_iter(caller.roles().iter().map(|role| format!(" {role}")));
    format!("{tenant}user {}, {}roles{roles}", caller.user(), if roles.is_empty() { "no " } else { "" })
}
