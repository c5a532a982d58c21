//! An operation with the host's part taken out of it: what is left for the model, and the request that a call makes.

use ambit_core::{Error, Identity, portable::Object, text::quoted};
use serde_json::{Value, json};
use url::Url;

use super::{
    Api, encode,
    operation::{Body, Media, Operation, Parameter, Place, Style},
    spec::OperationSpec,
};
use crate::{
    Secrets,
    egress::header_value,
    foreign::{self, Bound, hosts_own, passes_for},
    source::text_of,
};

const BODY: &str = "body";
const MAX_URL_BYTES: usize = 16 * 1024;

pub(super) struct Endpoint {
    pub(super) operation: Operation,
    pub(super) settings: OperationSpec,
    pub(super) input: Value,
    /// Those that are sent, each with its binding if the host fills it in.
    parameters: Vec<(Parameter, Option<Bound>)>,
    /// The bindings within the body, or within another argument.
    nested: Vec<Bound>,
    /// Every request names the tenant.
    pub(super) is_scoped: bool,
    pub(super) needs_tenant: bool,
}

pub(super) struct Request {
    pub(super) method: String,
    pub(super) url: Url,
    pub(super) headers: Vec<(String, String)>,
    /// As it is sent, and as it is shown.
    pub(super) body: Option<(String, Value)>,
}

impl Endpoint {
    /// The error says why it cannot be served.
    pub(super) fn new(operation: Operation, settings: OperationSpec, api: &Api) -> Result<Self, String> {
        let (mut members, mut parameters) = (Vec::new(), Vec::new());
        for parameter @ Parameter { name, place, required, schema, .. } in &operation.parameters {
            let is_named = |other: &String| other.eq_ignore_ascii_case(name);
            let is_hosts = match place {
                Place::Query => api.spec.query.keys().any(is_named),
                Place::Header => {
                    // OpenAPI has these three ignored.
                    let implied = ["Accept", "Content-Type", "Authorization"].map(String::from);
                    api.spec.headers.keys().chain(&settings.idempotency_header).chain(&implied).any(is_named)
                }
                Place::Cookie => api.spec.headers.keys().any(|header| header.eq_ignore_ascii_case("cookie")),
                Place::Path => false,
            };
            match (place, api.spec.bind.find(name, schema)) {
                _ if is_hosts => {}
                (Place::Path | Place::Query | Place::Header, Some(bound)) => {
                    parameters.push((parameter.clone(), Some(bound)))
                }
                (Place::Path | Place::Query, None) => {
                    members.push((name.as_str(), *required, schema.clone()));
                    parameters.push((parameter.clone(), None));
                }
                _ if *required => {
                    return Err(format!(
                        "it needs the header or cookie {}, which only `headers` can set",
                        quoted(name)
                    ));
                }
                _ => {}
            }
        }
        if let Some(Body { required, schema, .. }) = &operation.body {
            let (mut schema, names) =
                (schema.clone(), Vec::from_iter(schema["properties"].as_object().into_iter().flatten()));
            // What a document does not mention is not offered.
            if !names.is_empty() && schema["additionalProperties"].is_null() && schema["anyOf"].is_null() {
                schema["additionalProperties"] = false.into();
            }
            let carries_bound = names.iter().any(|(name, member)| api.spec.bind.find(name, member).is_some());
            members.push((BODY, *required || carries_bound, schema));
        }
        let mut input = input_schema(members)?;
        let nested = api.spec.bind.take_from(&mut input);
        foreign::check(&input)?;
        let mut bound = parameters.iter().filter_map(|(_, bound)| bound.as_ref()).chain(&nested);
        let is_scoped = api.spec.always_uses_tenant()
            || settings.uses_tenant()
            || bound.clone().any(Bound::scopes_every_call);
        let needs_tenant = is_scoped || bound.any(|bound| bound.text.uses_tenant());
        Ok(Self { input, operation, settings, parameters, nested, is_scoped, needs_tenant })
    }

    pub(super) fn request(&self, arguments: &Value, caller: &Identity, api: &Api) -> Result<Request, Error> {
        api.spec.bind.refuse_in(arguments)?;
        let mut arguments = arguments.clone();
        self.nested.iter().try_for_each(|bound| bound.fill(&mut arguments, caller))?;
        let at = |place| self.parameters.iter().filter(move |(parameter, _)| parameter.place == place);
        let value = |(parameter, bound): &(Parameter, Option<Bound>)| {
            bound.as_ref().map_or_else(|| arguments[&parameter.name].clone(), |bound| bound.value(caller))
        };
        let path = format!("{}{}", api.address.path.trim_end_matches('/'), self.operation.path);
        let mut url = api.address.url(&path, caller, |name| {
            let found @ (parameter, bound) = at(Place::Path)
                .find(|(parameter, _)| parameter.name == name)
                .ok_or_else(|| Error::internal("no such parameter"))?;
            let encoded = encode::in_path(name, &value(found), parameter.style, parameter.explode);
            // Many servers decode a path before they route it.
            if bound.is_none()
                && !self.settings.encoded_slashes
                && (encoded.contains("%2F") || encoded.contains("%5C"))
            {
                return Err(Error::invalid_arguments(format!("{} must not hold a slash.", quoted(name))));
            }
            Ok(encoded)
        })?;

        let mut query = Vec::from_iter(url.query().map(String::from));
        for found @ (parameter, bound) in at(Place::Query) {
            let value = value(found);
            if bound.is_none() && parameter.explode && parameter.style != Style::DeepObject {
                self.refuse_other_names(&value, api)?;
            }
            query.extend(encode::in_query(&parameter.name, &value, parameter.style, parameter.explode));
        }
        query.extend(
            api.spec.query.iter().flat_map(|(name, text)| {
                encode::in_query(name, &text.fill(caller).into(), Style::Form, true)
            }),
        );
        url.set_query(Some(query.join("&")).filter(|query| !query.is_empty()).as_deref());
        if url.as_str().len() > MAX_URL_BYTES {
            return Err(Error::invalid_arguments("The request's URL would exceed 16 KiB. Send less."));
        }

        let bound =
            at(Place::Header).filter_map(|(_, bound)| bound.as_ref()).map(|bound| (&bound.name, &bound.text));
        let header = |(name, text): (&String, _)| Ok((name.clone(), header_value(text, caller)?));
        let mut headers: Vec<_> =
            api.spec.headers.iter().chain(bound).map(header).collect::<Result<_, Error>>()?;
        let body = self.body(&arguments[BODY]);
        let content_type = self
            .operation
            .body
            .as_ref()
            .filter(|_| body.is_some())
            .map(|body| ("Content-Type", body.media_type.as_str()));
        for (name, usual) in content_type.into_iter().chain([("Accept", "application/json, */*;q=0.5")]) {
            if !headers.iter().any(|(set, _)| set.eq_ignore_ascii_case(name)) {
                headers.push((name.into(), usual.into()));
            }
        }
        Ok(Request { method: self.operation.method.clone(), url, headers, body })
    }

    /// The members of an exploded object become parameters of their own, and must not pass for others.
    fn refuse_other_names(&self, value: &Value, api: &Api) -> Result<(), Error> {
        let in_url =
            api.spec.url.as_written().split(['?', '&']).skip(1).filter_map(|pair| pair.split('=').next());
        let declared = self.operation.parameters.iter().map(|parameter| parameter.name.as_str());
        let names = api.spec.query.keys().map(String::as_str).chain(in_url).chain(declared);
        let mut members = value.as_object().into_iter().flat_map(Object::keys);
        members
            .find(|member| names.clone().any(|name| passes_for(member, name)))
            .map_or(Ok(()), |member| Err(hosts_own(member)))
    }

    fn body(&self, body: &Value) -> Option<(String, Value)> {
        let declared = self.operation.body.as_ref().filter(|_| !body.is_null())?;
        let field = |(name, value): (&String, &Value)| {
            let (style, explode) = declared.encoding.get(name).copied().unwrap_or((Style::DeepObject, true));
            encode::in_query(name, value, style, explode)
        };
        let text = match Media::of(&declared.media_type) {
            Some(Media::Json) => return Some((body.to_string(), body.clone())),
            Some(Media::Form) => {
                Vec::from_iter(body.as_object().into_iter().flatten().flat_map(field)).join("&")
            }
            _ => text_of(body),
        };
        Some((text.clone(), text.into()))
    }
}

/// From each argument's name, whether it is required, and its schema.
fn input_schema(members: Vec<(&str, bool, Value)>) -> Result<Value, String> {
    let (mut properties, mut required) = (Object::new(), Vec::new());
    for (name, is_required, schema) in members {
        required.extend(is_required.then_some(name));
        if properties.insert(name.into(), schema).is_some() {
            return Err(format!("two of its parameters are named {}", quoted(name)));
        }
    }
    let members = [
        ("properties", properties.into()),
        ("required", json!(required)),
        ("additionalProperties", false.into()),
    ];
    Ok(foreign::arguments(&members.into_iter().map(|(keyword, value)| (keyword.into(), value)).collect()))
}

impl Request {
    /// All of it but the secrets.
    pub(super) fn shown(&self, secrets: &Secrets) -> Value {
        let headers: Object =
            self.headers.iter().map(|(name, value)| (name.clone(), secrets.setting(value).into())).collect();
        let mut shown = json!({ "method": self.method, "url": self.url.as_str(), "headers": headers });
        if let Some((_, body)) = &self.body {
            shown[BODY] = body.clone();
        }
        secrets.mask_json(&mut shown);
        shown
    }
}
