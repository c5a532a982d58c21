//! `[http.NAME]`: an API's operations, as tools.

mod body;
mod choose;
mod document;
mod encode;
mod endpoint;
mod operation;
mod reply;
mod send;
mod spec;
mod subtypes;
mod swagger;
mod tool;
mod yaml;

use std::sync::Arc;

use ambit_core::{CallerText, Digest, Problem, text::quoted, tool::Risk};
use ambit_engine::{Capability, Tool};
use indexmap::IndexMap;
use serde_json::{Value, json};
pub use spec::ApiSpec;

use self::{choose::Chosen, endpoint::Endpoint, operation::Operation, send::Sender, tool::ApiTool};
use crate::{
    Definitions, Lock, Reach, Secrets, Site, Sources,
    egress::{Address, header_mistakes},
    foreign::Names,
    lock::{self, digest},
    source::{NEEDS_TENANT, Source, unless},
};

struct Api {
    name: String,
    spec: ApiSpec,
    address: Address,
    sender: Sender,
    secrets: Secrets,
}

impl Sources {
    pub fn add_api(&mut self, name: &str, spec: &ApiSpec, site: &Site, lock: &Lock) {
        let source = Source {
            table: "http",
            name,
            timeout_ms: spec.timeout_ms,
            data_classes: spec.data_classes.as_deref(),
        };
        if spec.pick.is_empty() && spec.operations.is_empty() {
            self.problems
                .push(source.at().warning("it gives no tool until you `pick` or declare an operation"));
        }
        let capability = spec.capability(source, site, &lock.of(&source.at()), &mut self.problems);
        self.add(capability);
    }
}

impl ApiSpec {
    fn capability(
        &self,
        source: Source<'_>,
        site: &Site,
        locked: &Definitions,
        doubts: &mut Vec<Problem>,
    ) -> Result<Capability, Vec<Problem>> {
        let (at, reach) =
            (source.at(), Reach { private: self.allow_private, link_local: self.allow_link_local });
        let uses_tenant = self.always_uses_tenant() || self.bind.uses_tenant();
        let is_left_to_operations =
            self.operations.values().any(|operation| operation.shared || operation.uses_tenant());
        let mut problems =
            source.mistakes(uses_tenant, self.shared || (!uses_tenant && is_left_to_operations));
        problems.extend(header_mistakes(&self.headers, &at));
        let address =
            Address::parse(&self.url, reach).map_err(|why| problems.push(at.join("url").error(why)));
        let chosen = self.choose(&at, site).map_err(|found| problems.extend(found));
        let (Ok(address), Ok(chosen), true) = (address, chosen, problems.is_empty()) else {
            return Err(problems);
        };

        let taken = chosen.iter().flat_map(|chosen| &chosen.operation).flat_map(Operation::names);
        doubts.extend(self.bind.doubts(&Vec::from_iter(taken), &at));

        let sender = Sender::new(reach, source.timeout(), site.secrets.clone());
        let api = Arc::new(Api {
            name: source.name.into(),
            spec: self.clone(),
            address,
            sender,
            secrets: site.secrets.clone(),
        });
        let names = Names::new(source.name).assign(chosen.iter().map(|chosen| chosen.name.as_str()));
        let mut tools = Vec::new();
        for (chosen, name) in
            chosen.iter().filter_map(|chosen| Some((chosen, names.get(chosen.name.as_str())?)))
        {
            let risk =
                chosen.settings.risk.unwrap_or(if chosen.method == "get" { Risk::R1 } else { Risk::R4 });
            match api.endpoint(chosen, risk, locked) {
                Ok(endpoint) => tools.push(api.tool(source, name, risk, endpoint)?),
                // What the operator wrote can be put right. What a document says must not stop the rest.
                Err(why) if chosen.route.is_none() => {
                    problems.push(at.join("operations").join(chosen.name.as_str()).error(why))
                }
                Err(why) => tools.push(source.withheld(name, risk, &why)?),
            }
        }
        unless(problems).map(|()| source.capability(tools))
    }
}

impl Api {
    fn endpoint(&self, chosen: &Chosen, risk: Risk, locked: &Definitions) -> Result<Endpoint, String> {
        let operation = chosen.operation.clone()?;
        let pinned = chosen.route.as_ref().map(|route| locked.get(route).map(digest));
        let is_pinned = |operation: &Operation| pinned == Some(Some(digest(&json!(operation))));
        // What an earlier Ambit did not read is served once it has been reviewed too.
        let operation = Some(operation.without_extras()).filter(is_pinned).unwrap_or(operation);
        let endpoint = Endpoint::new(operation, chosen.settings.clone(), self)?;
        if !(endpoint.is_scoped || self.spec.shared || chosen.settings.shared) {
            return Err(format!("nothing in its request names the tenant; {NEEDS_TENANT}"));
        }
        if let Some(header) = chosen.settings.idempotency_header.as_deref().filter(|_| !risk.changes_state())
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
        source: Source<'_>,
        name: &str,
        risk: Risk,
        endpoint: Endpoint,
    ) -> Result<Arc<dyn Tool>, Vec<Problem>> {
        let Endpoint { operation, settings, input, .. } = &endpoint;
        let ApiSpec { url, headers, query, bind, .. } = &self.spec;
        // An approval outlives the rotation of a credential.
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
