use ambit_core::{
    CallerText, Error, Identity, KeyPath, Problem, portable::items, spelling::is_slip, text::quoted,
};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

/// The parameters that the host fills in, and that a model neither sees nor can set.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
pub(crate) struct Bindings(pub(crate) IndexMap<String, CallerText>);

/// One of them, as a tool spells and types it.
#[derive(Debug, Clone)]
pub(crate) struct Bound {
    pub(crate) name: String,
    pub(crate) text: CallerText,
    is_text: bool,
    /// The way from the arguments to the objects that have it.
    within: Vec<Step>,
}

#[derive(Debug, Clone)]
enum Step {
    Member { name: String, is_required: bool },
    Items,
}

/// What a null member means to the server.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Null {
    /// As in a patch.
    Clears,
    IsAValue,
}

/// Servers variously read `tenant_id`, `tenantId`, `TENANT.ID` and `tenant_id[]` as one name.
fn folded(name: &str) -> String {
    name.chars()
        .filter(|letter| letter.is_alphanumeric())
        .flat_map(char::to_uppercase)
        .flat_map(char::to_lowercase)
        .collect()
}

/// Whether a server could read this name as that one, or as a part of it.
pub(crate) fn passes_for(name: &str, other: &str) -> bool {
    [name, name.split('[').next().unwrap_or(name)].iter().any(|name| folded(name) == folded(other))
}

/// Or as a member of that name, as in `owner[tenant_id]` and `owner.tenant_id`.
fn reaches(name: &str, other: &str) -> bool {
    passes_for(name, other) || name.split(['[', ']', '.']).any(|part| folded(part) == folded(other))
}

pub(crate) fn hosts_own(name: &str) -> Error {
    Error::invalid_arguments(format!("{} is set by the host. Leave it out.", quoted(name)))
}

/// The name of each member that a schema declares, at any depth.
pub(crate) fn member_names(schema: &Value) -> Vec<&str> {
    let own = schema["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str());
    let inner = schema.as_object().into_iter().flat_map(|keywords| keywords.values()).chain(items(schema));
    own.chain(inner.flat_map(member_names)).collect()
}

impl Bindings {
    pub(crate) fn uses_tenant(&self) -> bool {
        self.0.values().any(CallerText::uses_tenant)
    }

    pub(crate) fn find(&self, name: &str, schema: &Value) -> Option<Bound> {
        let (_, text) = self.0.iter().find(|(bound, _)| folded(bound) == folded(name))?;
        let mut types = items(&schema["type"]).iter().chain([&schema["type"]]).filter_map(Value::as_str);
        let is_text = schema["type"].is_null() || types.any(|kind| kind == "string");
        Some(Bound { name: name.into(), text: text.clone(), is_text, within: Vec::new() })
    }

    pub(crate) fn are_reached_by(&self, name: &str) -> bool {
        self.0.keys().any(|bound| reaches(name, bound))
    }

    /// A key that binds none of these names. If it is a slip for one, the model would be setting that.
    pub(crate) fn doubts(&self, names: &[&str], at: &KeyPath) -> Vec<Problem> {
        let doubt = |key: &String| match names.iter().find(|name| is_slip(&folded(key), &folded(name))) {
            Some(meant) => at
                .join("bind")
                .join(key.as_str())
                .error(format!("no tool takes this. Did you mean {}?", quoted(meant))),
            None => at.join("bind").join(key.as_str()).warning("no tool takes this, so it binds nothing"),
        };
        self.0
            .keys()
            .filter(|key| !names.is_empty() && !names.iter().any(|name| folded(name) == folded(key)))
            .map(doubt)
            .collect()
    }

    /// Removes them from a schema, at any depth.
    pub(crate) fn take_from(&self, schema: &mut Value) -> Vec<Bound> {
        let (mut bound, required) = (Vec::new(), items(&schema["required"]).to_vec());
        let below = |step: Step, schema: &mut Value| {
            self.take_from(schema)
                .into_iter()
                .map(move |inner| Bound { within: [vec![step.clone()], inner.within].concat(), ..inner })
        };
        for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
            match (keyword.as_str(), value) {
                ("properties", Value::Object(members)) => {
                    members.retain(|name, member| {
                        self.find(name, member).map(|found| bound.push(found)).is_none()
                    });
                    for (name, member) in members {
                        bound.extend(below(
                            Step::Member {
                                name: name.clone(),
                                is_required: required.contains(&name.as_str().into()),
                            },
                            member,
                        ));
                    }
                }
                ("required", Value::Array(names)) => names
                    .retain(|name| name.as_str().is_none_or(|name| self.find(name, &Value::Null).is_none())),
                ("anyOf", Value::Array(parts)) => {
                    bound.extend(parts.iter_mut().flat_map(|part| self.take_from(part)))
                }
                ("items", item) => bound.extend(below(Step::Items, item)),
                _ => {}
            }
        }
        bound
    }

    /// At any depth, since a schema may be open and a server lenient.
    pub(crate) fn refuse_in(&self, arguments: &Value) -> Result<(), Error> {
        for (name, member) in arguments.as_object().into_iter().flatten() {
            if self.are_reached_by(name) {
                return Err(hosts_own(name));
            }
            self.refuse_in(member)?;
        }
        items(arguments).iter().try_for_each(|item| self.refuse_in(item))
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

    pub(crate) fn displaced(&self, by: &str) -> Error {
        let (by, name) = (quoted(by), quoted(&self.name));
        Error::invalid_arguments(format!(
            "{by} would replace {name}, which is set by the host. Leave it out."
        ))
    }

    /// Whether it names the tenant, and no call can leave out what holds it.
    pub(crate) fn scopes_every_call(&self) -> bool {
        self.text.uses_tenant()
            && !self.within.iter().any(|step| matches!(step, Step::Member { is_required: false, .. }))
    }

    /// Whether `name`, which `field` sends as a parameter of its own, could replace what holds this.
    pub(crate) fn is_displaced_by(&self, field: &str, name: &str) -> bool {
        let mut holders = self.within.iter().filter_map(|step| match step {
            Step::Member { name, .. } => Some(name),
            Step::Items => None,
        });
        holders.clone().all(|holder| holder != field) && holders.any(|holder| passes_for(name, holder))
    }

    /// Sets it in each object that should have it. Where one is required, nothing else will do.
    pub(crate) fn fill(&self, arguments: &mut Value, caller: &Identity, null: Null) -> Result<(), Error> {
        let mut holders = vec![arguments];
        for (depth, step) in self.within.iter().enumerate() {
            holders = match step {
                Step::Member { name, .. } => {
                    // A second spelling of the holder would replace it, and so would a patch's null.
                    let replaces = |(other, value): &(&String, &Value)| {
                        depth > 0
                            && if *other == name {
                                null == Null::Clears && value.is_null()
                            } else {
                                passes_for(other, name)
                            }
                    };
                    let mut members = holders.iter().filter_map(|holder| holder.as_object()).flatten();
                    if let Some((other, _)) = members.find(replaces) {
                        return Err(self.displaced(other));
                    }
                    holders.into_iter().filter_map(|holder| holder.get_mut(name)).collect()
                }
                Step::Items => holders.into_iter().filter_map(Value::as_array_mut).flatten().collect(),
            };
        }
        let objects = Vec::from_iter(holders.into_iter().filter_map(Value::as_object_mut));
        if objects.is_empty() && self.scopes_every_call() {
            return Err(Error::invalid_arguments(format!(
                "Give at least one object, to which the host adds {}.",
                quoted(&self.name)
            )));
        }
        objects.into_iter().for_each(|object| _ = object.insert(self.name.clone(), self.value(caller)));
        Ok(())
    }
}
