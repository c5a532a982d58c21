//! `ambit keys new`: generates an API key.

use ambit_core::{Role, Scope, TenantId, UserId};
use ambit_server::auth::NewKey;
use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::{Value, json};
use toml_writer::{ToTomlValue, TomlStringBuilder};

use crate::{attribute_flags::AttributeFlags, failure::Failure, output::Output};

#[derive(Subcommand)]
pub(crate) enum Keys {
    /// Print a new key once, with the entry that holds its hash
    New(KeyOwner),
}

#[derive(Args)]
pub(crate) struct KeyOwner {
    /// Who the key acts as
    #[arg(long, default_value = "service")]
    user: UserId,
    /// The tenant whose data it reaches
    #[arg(long, allow_negative_numbers = true)]
    tenant: Option<TenantId>,
    /// May be repeated, or separated by commas
    #[arg(long = "role", value_name = "ROLE", value_delimiter = ',')]
    roles: Vec<Role>,
    /// May be repeated
    #[arg(long = "scope", value_name = "SCOPE")]
    scopes: Vec<Scope>,
    #[command(flatten)]
    attributes: AttributeFlags,
    /// Let it name its callers in Ambit-Tenant, Ambit-User, Ambit-Roles and Ambit-Attributes
    #[arg(long)]
    delegate: bool,
}

#[derive(Serialize)]
struct Report {
    key: String,
    sha256: String,
    entry: String,
}

impl Keys {
    pub(super) fn run(self, output: Output) -> Result<(), Failure> {
        let Self::New(owner) = self;
        let NewKey { key, sha256 } = NewKey::generate();
        output.show(&Report { key, entry: owner.entry(&sha256), sha256 }, |Report { key, entry, .. }| {
            format!("The key, which is shown only now and stored nowhere:\n\n{key}\n\nAdd this to ambit.toml:\n\n{entry}")
        })
    }
}

impl KeyOwner {
    fn entry(&self, sha256: &str) -> String {
        // In the configuration, an unescaped `${` reads an environment variable.
        let string =
            |text: &str| TomlStringBuilder::new(&text.replace("${", "$${")).as_basic().to_toml_value();
        let list =
            |names: Vec<&str>| format!("[{}]", names.into_iter().map(string).collect::<Vec<_>>().join(", "));
        let attributes = json!(self.attributes.0);
        let attributes = attributes.as_object().into_iter().flatten().map(|(name, value)| {
            let values = Vec::from_iter(value.as_array().into_iter().flatten().filter_map(Value::as_str));
            format!("attributes.{name} = {}\n", value.as_str().map_or_else(|| list(values), string))
        });
        let members = [
            ("sha256", Some(string(sha256))),
            ("user", Some(string(self.user.as_str()))),
            ("tenant", self.tenant.as_ref().map(|tenant| string(tenant.as_str()))),
            ("roles", Some(list(self.roles.iter().map(Role::as_str).collect()))),
            (
                "scopes",
                (!self.scopes.is_empty()).then(|| list(self.scopes.iter().map(Scope::as_str).collect())),
            ),
            ("delegate", self.delegate.then(|| "true".into())),
        ];
        let lines = members.into_iter().filter_map(|(name, value)| Some(format!("{name} = {}\n", value?)));
        format!("[[auth.keys]]\n{}", lines.chain(attributes).collect::<String>())
    }
}
