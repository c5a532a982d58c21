//! Which operations the operator has asked for.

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
    document::{Document, Listed, METHODS},
    operation::Operation,
    spec::OperationSpec,
};
use crate::{
    Definitions, Site,
    source::{unfit_risk, unless},
};

pub(super) struct Chosen {
    /// The operator's name for it, or else the document's.
    pub(super) name: String,
    /// What the lock knows it by. `None` for one that is declared by hand.
    pub(super) route: Option<String>,
    pub(super) method: String,
    /// Or why it cannot be represented.
    pub(super) operation: Result<Operation, String>,
    pub(super) settings: OperationSpec,
}

impl Chosen {
    fn imported(name: String, listed: Listed<'_>, settings: OperationSpec, document: &Document) -> Self {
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
    pub fn definitions(&self, at: &KeyPath, site: &Site) -> Result<Definitions, Vec<Problem>> {
        let pinned = |chosen: Chosen| Some((chosen.route?, json!(chosen.operation.ok()?)));
        Ok(self.choose(at, site)?.into_iter().filter_map(pinned).collect())
    }

    pub(super) fn choose(&self, at: &KeyPath, site: &Site) -> Result<Vec<Chosen>, Vec<Problem>> {
        let document = self.openapi.as_ref().map(|file| Document::read(file, &site.folder));
        let document =
            document.transpose().map_err(|why| vec![at.join("openapi").error(why)])?.unwrap_or_default();
        let (mut chosen, mut problems) = (Vec::new(), Vec::new());
        for (name, settings) in &self.operations {
            match self.named(name, settings, &document) {
                Ok(operation) => chosen.push(operation),
                Err(why) => problems.push(at.join("operations").join(name.as_str()).error(why)),
            }
        }
        // One that has settings of its own must not also appear without them.
        let mut routes: BTreeSet<_> = chosen.iter().filter_map(|chosen| chosen.route.clone()).collect();
        let mut seen = BTreeSet::new();
        let ambiguous = BTreeSet::from_iter(
            document.operations().map(Listed::name).filter(|name| !seen.insert(name.clone())),
        );
        for (index, pattern) in self.pick.iter().enumerate() {
            let found = self
                .find(pattern, &document)
                .map_err(|why| problems.push(at.join("pick").join(index).error(why)));
            for listed in found.into_iter().flatten().filter(|listed| routes.insert(listed.route())) {
                let is_taken =
                    ambiguous.contains(&listed.name()) || self.operations.contains_key(&listed.name());
                let name = if is_taken { listed.route() } else { listed.name() };
                chosen.push(Chosen::imported(name, listed, OperationSpec::default(), &document));
            }
        }
        unless(problems).map(|()| chosen)
    }

    fn find<'a>(&self, pattern: &str, document: &'a Document) -> Result<Vec<Listed<'a>>, String> {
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

    fn named(&self, name: &str, settings: &OperationSpec, document: &Document) -> Result<Chosen, String> {
        let OperationSpec { from, method, path, parameters, required, body, .. } = settings;
        settings.risk.and_then(unfit_risk).map_or(Ok(()), Err)?;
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
                [listed] => Ok(Chosen::imported(name.into(), listed, settings.clone(), document)),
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
        let listed = Listed {
            method: &method,
            path,
            operation: &settings.as_openapi(path),
            common_parameters: &Value::Null,
            is_the_operators: true,
        };
        Ok(Chosen {
            name: name.into(),
            route: None,
            operation: Ok(document.operation(listed)?),
            method,
            settings: settings.clone(),
        })
    }
}
