//! `[http.NAME]`: serves an HTTP API's operations as tools.

mod endpoint;
mod openapi;
mod response;
mod select;
mod send;
mod spec;
mod tool;

use std::sync::Arc;

use ambit_core::{
    CallerText, Digest, Problem,
    text::quoted,
    tool::{DataFlow, Risk},
};
use ambit_engine::{Capability, Tool};
use indexmap::IndexMap;
use serde_json::{Value, json};
pub use spec::ApiSpec;

use self::{
    endpoint::Endpoint, openapi::operation::Operation, select::SelectedOperation, send::Sender, tool::ApiTool,
};
use crate::{
    egress::{NetworkPolicy, UrlTemplate, header_problems},
    imported::ToolNames,
    lock,
    lock::{Definitions, Lock, digest},
    secrets::Secrets,
    source::{BuiltSource, HostContext, NEEDS_TENANT, SourceTable, ok_if_empty},
};

struct Api {
    name: String,
    spec: ApiSpec,
    address: UrlTemplate,
    sender: Sender,
    secrets: Secrets,
}

impl ApiSpec {
    pub fn build(&self, name: &str, host: &HostContext, lock: &Lock) -> BuiltSource {
        let source = SourceTable {
            table: "http",
            name,
            timeout_ms: self.timeout_ms,
            data_classes: self.data_classes.as_deref(),
            flow: DataFlow {
                untrusted: self.untrusted,
                sensitive: self.sensitive,
                sends_outside: self.sends_outside,
            },
        };
        let mut warnings = Vec::new();
        if self.pick.is_empty() && self.operations.is_empty() {
            warnings.push(source.at().warning("it gives no tool until you `pick` or declare an operation"));
        }
        BuiltSource::new(self.capability(source, host, &lock.of(&source.at()), &mut warnings), warnings)
    }

    fn capability(
        &self,
        source: SourceTable<'_>,
        host: &HostContext,
        locked: &Definitions,
        warnings: &mut Vec<Problem>,
    ) -> Result<Capability, Vec<Problem>> {
        let at = source.at();
        let network = NetworkPolicy { private: self.allow_private, link_local: self.allow_link_local };
        let uses_tenant = self.always_uses_tenant() || self.bind.uses_tenant();
        let is_left_to_operations =
            self.operations.values().any(|operation| operation.shared || operation.uses_tenant());
        let mut problems =
            source.problems(uses_tenant, self.shared || (!uses_tenant && is_left_to_operations));
        problems.extend(header_problems(&self.headers, &at));
        let address =
            UrlTemplate::parse(&self.url, network).map_err(|why| problems.push(at.join("url").error(why)));
        let selected = self.select(&at, host).map_err(|found| problems.extend(found));
        let (Ok(address), Ok(selected), true) = (address, selected, problems.is_empty()) else {
            return Err(problems);
        };

        let taken = selected.iter().flat_map(|selected| &selected.operation).flat_map(Operation::names);
        warnings.extend(self.bind.warnings(&Vec::from_iter(taken), &at));

        let sender = Sender::new(network, source.timeout(), host.secrets.clone());
        let api = Arc::new(Api {
            name: source.name.into(),
            spec: self.clone(),
            address,
            sender,
            secrets: host.secrets.clone(),
        });
        let names =
            ToolNames::new(source.name).assign(selected.iter().map(|selected| selected.name.as_str()));
        let mut tools = Vec::new();
        for (selected, name) in
            selected.iter().filter_map(|selected| Some((selected, names.get(selected.name.as_str())?)))
        {
            let risk =
                selected.settings.risk.unwrap_or(if selected.method == "get" { Risk::R1 } else { Risk::R4 });
            match api.endpoint(selected, risk, locked) {
                Ok(endpoint) => tools.push(api.tool(source, name, risk, endpoint)?),
                // The operator can fix an operation in the configuration, so that is an error. One from a document
                // is only withheld.
                Err(why) if selected.route.is_none() => {
                    problems.push(at.join("operations").join(selected.name.as_str()).error(why))
                }
                Err(why) => tools.push(source.withheld(name, risk, &why)?),
            }
        }
        ok_if_empty(problems).map(|()| source.capability(tools))
    }
}

impl Api {
    fn endpoint(
        &self,
        selected: &SelectedOperation,
        risk: Risk,
        locked: &Definitions,
    ) -> Result<Endpoint, String> {
        let operation = selected.operation.clone()?;
        let pinned = selected.route.as_ref().map(|route| locked.get(route).map(digest));
        let is_pinned = |operation: &Operation| pinned == Some(Some(digest(&json!(operation))));
        // If the lock pins the operation without its newer details, serve it that way until it is locked again.
        let operation = Some(operation.without_extras()).filter(is_pinned).unwrap_or(operation);
        let endpoint = Endpoint::new(operation, selected.settings.clone(), self)?;
        if !(endpoint.is_scoped || self.spec.shared || selected.settings.shared) {
            return Err(format!("nothing in its request names the tenant; {NEEDS_TENANT}"));
        }
        if let Some(header) =
            selected.settings.idempotency_header.as_deref().filter(|_| !risk.changes_state())
        {
            return Err(format!("it is a read, which has no effect key to send in {}", quoted(header)));
        }
        match pinned {
            Some(None) => Err(lock::NEW.into()),
            Some(_) if !is_pinned(&endpoint.operation) => Err(lock::CHANGED.into()),
            _ => Ok(endpoint),
        }
    }

    fn tool(
        self: &Arc<Self>,
        source: SourceTable<'_>,
        name: &str,
        risk: Risk,
        endpoint: Endpoint,
    ) -> Result<Arc<dyn Tool>, Vec<Problem>> {
        let Endpoint { operation, settings, input, .. } = &endpoint;
        let ApiSpec { url, headers, query, bind, .. } = &self.spec;
        // Secrets are masked in the digest, so that an approval survives rotating a credential.
        let shown = |settings: &IndexMap<String, CallerText>| -> Value {
            settings
                .iter()
                .map(|(name, text)| (name.clone(), self.secrets.setting(text.as_written())))
                .collect()
        };
        let host = [headers, query, &bind.0].map(shown);
        let version = |operation: &Operation| {
            json!([self.secrets.mask(url.as_written()), host, operation, settings.idempotency_header])
        };
        let behaviour = Digest::of_json(version(&operation.without_wording()));
        let output = json!({
            "type": "object",
            "properties": { "status": { "type": "integer" }, "body": {}, "truncated": { "type": "boolean" } },
        });
        let description = settings
            .description
            .as_ref()
            .filter(|own| !own.trim().is_empty())
            .unwrap_or(&operation.description);
        let mut spec = source.tool(name, risk, description, version(operation), [input.clone(), output])?;
        spec.security.egress.insert(self.address.authority().into());
        Ok(Arc::new(ApiTool { spec, behaviour, endpoint, api: self.clone() }))
    }
}
