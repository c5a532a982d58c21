use ambit_core::{CallerText, Error, Identity, portable::items, text::quoted};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

/// The parameters that the host fills in, and that a model neither sees nor can set.
#[derive(Debug, Clone, Default, Deserialize)]
pub(crate) struct Bindings(pub(crate) IndexMap<String, CallerText>);

/// One of them, as a tool spells and types it.
#[derive(Debug, Clone)]
pub(crate) struct Bound {
    pub(crate) name: String,
    pub(crate) text: CallerText,
    is_text: bool,
}

/// Servers variously read `tenant_id`, `tenantId`, `TENANT.ID` and `tenant_id[]` as one name.
fn folded(name: &str) -> String {
    name.chars()
        .filter(|letter| letter.is_alphanumeric())
        .flat_map(char::to_uppercase)
        .flat_map(char::to_lowercase)
        .collect()
}

impl Bindings {
    pub(crate) fn uses_tenant(&self) -> bool {
        self.0.values().any(CallerText::uses_tenant)
    }

    pub(crate) fn find(&self, name: &str, schema: &Value) -> Option<Bound> {
        let (_, text) = self.0.iter().find(|(bound, _)| folded(bound) == folded(name))?;
        let mut types = items(&schema["type"]).iter().chain([&schema["type"]]).filter_map(Value::as_str);
        let is_text = schema["type"].is_null() || types.any(|kind| kind == "string");
        Some(Bound { name: name.into(), text: text.clone(), is_text })
    }

    /// Removes them from an object's schema.
    pub(crate) fn take_from(&self, schema: &mut Value) -> Vec<Bound> {
        let mut bound = Vec::new();
        if let Some(properties) = schema.get_mut("properties").and_then(Value::as_object_mut) {
            properties
                .retain(|name, member| self.find(name, member).map(|found| bound.push(found)).is_none());
        }
        if let Some(required) = schema.get_mut("required").and_then(Value::as_array_mut) {
            required.retain(|name| !bound.iter().any(|bound| *name == *bound.name));
        }
        bound
    }

    /// At any depth, since a schema may be open and a server lenient.
    pub(crate) fn refuse_in(&self, arguments: &Value) -> Result<(), Error> {
        let mut members = arguments.as_object().into_iter().flatten();
        members.try_for_each(|(name, member)| self.refuse(name).and_then(|()| self.refuse_in(member)))?;
        items(arguments).iter().try_for_each(|item| self.refuse_in(item))
    }

    pub(crate) fn refuse(&self, name: &str) -> Result<(), Error> {
        let outermost = name.split('[').next().unwrap_or(name);
        match [name, outermost].iter().find_map(|name| self.find(name, &Value::Null)) {
            Some(_) => {
                Err(Error::invalid_arguments(format!("{} is set by the host. Leave it out.", quoted(name))))
            }
            None => Ok(()),
        }
    }
}

impl Bound {
    /// A number only where it reads back the same, so that the tenant `007` never becomes `7`.
    pub(crate) fn value(&self, caller: &Identity) -> Value {
        let text = self.text.fill(caller);
        let is_faithful = |typed: &Value| {
            !self.is_text && (typed.is_number() || typed.is_boolean()) && format!("{typed}") == text
        };
        text.parse().ok().filter(is_faithful).unwrap_or_else(|| text.into())
    }
}
