//! Selects the operations that `pick` and `operations` ask for.

use std::collections::BTreeSet;

use ambit_core::{
    KeyPath, Problem,
    spelling::hint,
    text::{quoted, quoted_list},
};
use reqwest::header::HeaderName;
use serde_json::{Value, json};

use super::{
    ApiSpec,
    openapi::{
        METHODS,
        document::{Document, OperationRef},
        operation::Operation,
    },
    spec::OperationSpec,
};
use crate::{
    lock::Definitions,
    source::{HostContext, ok_if_empty, unsupported_risk},
};

pub(super) struct SelectedOperation {
    /// The operator's name for it, or else the document's.
    pub(super) name: String,
    /// The operation's key in the lock file. `None` if the configuration declares it.
    pub(super) route: Option<String>,
    pub(super) method: String,
    /// The error says why Ambit cannot represent the operation.
    pub(super) operation: Result<Operation, String>,
    pub(super) settings: OperationSpec,
}

impl SelectedOperation {
    fn imported(
        name: String,
        listed: OperationRef<'_>,
        settings: OperationSpec,
        document: &Document,
    ) -> Self {
        Self {
            name,
            route: Some(listed.route()),
            method: listed.method.into(),
            operation: document.operation(listed),
            settings,
        }
    }
}

impl ApiSpec {
    /// The document's operations that are in use, for the lock.
    pub fn definitions(&self, at: &KeyPath, host: &HostContext) -> Result<Definitions, Vec<Problem>> {
        let pinned = |selected: SelectedOperation| Some((selected.route?, json!(selected.operation.ok()?)));
        Ok(self.select(at, host)?.into_iter().filter_map(pinned).collect())
    }

    pub(super) fn select(
        &self,
        at: &KeyPath,
        host: &HostContext,
    ) -> Result<Vec<SelectedOperation>, Vec<Problem>> {
        let document = self.openapi.as_ref().map(|file| Document::read(file, &host.folder));
        let document =
            document.transpose().map_err(|why| vec![at.join("openapi").error(why)])?.unwrap_or_default();
        let mut selected = Vec::new();
        let mut problems = Vec::new();
        for (name, settings) in &self.operations {
            match self.named(name, settings, &document) {
                Ok(operation) => selected.push(operation),
                Err(why) => problems.push(at.join("operations").join(name.as_str()).error(why)),
            }
        }
        // An operation under `operations` must not be added again by `pick`, without its settings.
        let mut routes: BTreeSet<_> = selected.iter().filter_map(|selected| selected.route.clone()).collect();
        let mut seen = BTreeSet::new();
        let ambiguous = BTreeSet::from_iter(
            document.operations().map(OperationRef::name).filter(|name| !seen.insert(name.clone())),
        );
        for (index, pattern) in self.pick.iter().enumerate() {
            let found = self
                .find(pattern, &document)
                .map_err(|why| problems.push(at.join("pick").join(index).error(why)));
            for listed in found.into_iter().flatten().filter(|listed| routes.insert(listed.route())) {
                let is_taken =
                    ambiguous.contains(&listed.name()) || self.operations.contains_key(&listed.name());
                let name = if is_taken { listed.route() } else { listed.name() };
                selected.push(SelectedOperation::imported(name, listed, OperationSpec::default(), &document));
            }
        }
        ok_if_empty(problems).map(|()| selected)
    }

    fn find<'a>(&self, pattern: &str, document: &'a Document) -> Result<Vec<OperationRef<'a>>, String> {
        if self.openapi.is_none() {
            return Err("name the document to take it from with `openapi`".into());
        }
        let found = Vec::from_iter(document.operations().filter(|listed| listed.matches(pattern)));
        if found.is_empty() {
            let names =
                Vec::from_iter(document.operations().flat_map(|listed| [listed.name(), listed.route()]));
            return Err(format!(
                "{} matches no operation.{}",
                quoted(pattern),
                hint(pattern, names.iter().map(String::as_str))
            ));
        }
        Ok(found)
    }

    fn named(
        &self,
        name: &str,
        settings: &OperationSpec,
        document: &Document,
    ) -> Result<SelectedOperation, String> {
        let OperationSpec { from, method, path, parameters, required, body, .. } = settings;
        settings.risk.and_then(unsupported_risk).map_or(Ok(()), Err)?;
        if settings.idempotency_header.as_ref().is_some_and(|header| HeaderName::try_from(header).is_err()) {
            return Err("its `idempotency_header` is no header's name".into());
        }
        let Some(path) = path.as_ref().map(|path| path.as_written()) else {
            if method.is_some()
                || !parameters.is_empty()
                || !required.is_empty()
                || body.is_some()
                || self.openapi.is_none()
            {
                return Err("give its `path`, or take all of it `from` an `openapi` document".into());
            }
            return match self.find(from.as_deref().unwrap_or(name), document)?[..] {
                [listed] => Ok(SelectedOperation::imported(name.into(), listed, settings.clone(), document)),
                _ => Err("`from` matches several operations; name one".into()),
            };
        };
        let method = method.as_deref().unwrap_or("GET").to_lowercase();
        if from.is_some() {
            return Err("give either `from` or `path`".into());
        } else if !METHODS.contains(&method.as_str()) {
            return Err(format!("its `method` is one of {}", quoted_list(METHODS.map(str::to_uppercase))));
        } else if let Some(unknown) = required.iter().find(|name| !parameters.contains_key(*name)) {
            return Err(format!("{} is `required`, and is not among its `parameters`", quoted(unknown)));
        }
        let listed = OperationRef {
            method: &method,
            path,
            operation: &settings.as_openapi(path),
            common_parameters: &Value::Null,
            is_from_config: true,
        };
        Ok(SelectedOperation {
            name: name.into(),
            route: None,
            operation: Ok(document.operation(listed)?),
            method,
            settings: settings.clone(),
        })
    }
}
