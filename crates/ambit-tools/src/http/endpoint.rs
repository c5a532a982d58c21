//! Splits an operation's parameters between the model and the host, and builds a call's HTTP request.

use ambit_core::{
    Error, Identity,
    portable::{Object, items},
    text::quoted,
};
use ambit_engine::HttpRequestPreview;
use serde_json::{Value, json};
use url::Url;

use super::{
    Api,
    openapi::{
        body::{Body, Encoded, Media},
        encode::{Encoder, Style},
        operation::{Operation, Parameter, ParameterLocation, split},
    },
    spec::OperationSpec,
};
use crate::{
    egress::header_value,
    imported,
    imported::{BoundArgument, NullMeaning, is_same_name, member_names, set_by_host},
    secrets::Secrets,
    source::text_of,
};

const BODY: &str = "body";
const MAX_URL_BYTES: usize = 16 * 1024;

pub(super) struct Endpoint {
    pub(super) operation: Operation,
    pub(super) settings: OperationSpec,
    pub(super) input: Value,
    /// For a patch, the input schema before its members were made nullable. Older approvals are bound to this one.
    pub(super) input_without_nulls: Option<Value>,
    /// The parameters that are sent.
    parameters: Vec<(Parameter, ValueSource)>,
    /// The bindings within the body, or within another argument.
    nested: Vec<BoundArgument>,
    /// Whether every request contains the tenant.
    pub(super) is_scoped: bool,
    pub(super) needs_tenant: bool,
}

/// Where a parameter gets its value.
enum ValueSource {
    /// The argument of this name.
    Argument(String),
    BoundArgument(BoundArgument),
    /// A required header with a single allowed value, or with a default.
    Fixed(String),
}

impl ValueSource {
    fn bound(&self) -> Option<&BoundArgument> {
        if let Self::BoundArgument(bound) = self { Some(bound) } else { None }
    }
}

pub(super) struct Request {
    pub(super) method: String,
    pub(super) url: Url,
    pub(super) headers: Vec<(String, String)>,
    pub(super) body: Option<Encoded>,
}

impl Endpoint {
    /// The error says why the operation cannot be served.
    pub(super) fn new(operation: Operation, settings: OperationSpec, api: &Api) -> Result<Self, String> {
        let mut members = Vec::new();
        let mut parameters = Vec::new();
        for parameter @ Parameter { name, location, required, schema, .. } in &operation.parameters {
            let is_named = |other: &String| other.eq_ignore_ascii_case(name);
            let is_set_by_host = match location {
                ParameterLocation::Query => api.spec.query.keys().any(is_named),
                ParameterLocation::Header => {
                    // OpenAPI says to ignore header parameters with these names.
                    let implied = ["Accept", "Content-Type", "Authorization"].map(String::from);
                    api.spec.headers.keys().chain(&settings.idempotency_header).chain(&implied).any(is_named)
                }
                ParameterLocation::Cookie => {
                    api.spec.headers.keys().any(|header| header.eq_ignore_ascii_case("cookie"))
                }
                ParameterLocation::Path => false,
            };
            match (location, api.spec.bind.find(name, schema)) {
                _ if is_set_by_host => {}
                (
                    ParameterLocation::Path | ParameterLocation::Query | ParameterLocation::Header,
                    Some(bound),
                ) => parameters.push((parameter.clone(), ValueSource::BoundArgument(bound))),
                (ParameterLocation::Query, None) if *required && api.spec.bind.conflict_with(name) => {
                    return Err(format!("it needs {}, which `bind` must name in full", quoted(name)));
                }
                (ParameterLocation::Query, None) if api.spec.bind.conflict_with(name) => {}
                (ParameterLocation::Path | ParameterLocation::Query, None) => {
                    let argument = argument_name(parameter, &operation);
                    members.push((argument.clone(), *required, schema.clone()));
                    parameters.push((parameter.clone(), ValueSource::Argument(argument)));
                }
                (ParameterLocation::Header, None) if *required && let Some(value) = only_value(schema) => {
                    parameters.push((parameter.clone(), ValueSource::Fixed(text_of(value))));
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
        if let Some(body) = &operation.body {
            let (is_required, schema) = body_argument(body, api)?;
            members.push((BODY.into(), is_required, schema));
        }
        let mut input = input_schema(members)?;
        let nested = api.spec.bind.take_from(&mut input);
        let is_patch = operation
            .body
            .as_ref()
            .is_some_and(|body| operation.method == "PATCH" || body.media_type.contains("merge-patch"));
        let input_without_nulls = is_patch.then(|| input.clone());
        if let Some(Value::Object(body)) = input["properties"].get_mut(BODY).filter(|_| is_patch) {
            imported::admit_null_members(body);
        }
        imported::loosen(&mut input)?;
        let mut bound = parameters.iter().filter_map(|(_, origin)| origin.bound()).chain(&nested);
        let is_scoped = api.spec.always_uses_tenant()
            || settings.uses_tenant()
            || bound.clone().any(BoundArgument::scopes_every_call);
        let needs_tenant = is_scoped || bound.any(|bound| bound.text.uses_tenant());
        Ok(Self {
            input,
            input_without_nulls,
            operation,
            settings,
            parameters,
            nested,
            is_scoped,
            needs_tenant,
        })
    }

    pub(super) fn request(&self, arguments: &Value, caller: &Identity, api: &Api) -> Result<Request, Error> {
        api.spec.bind.refuse_in(arguments)?;
        let mut arguments = arguments.clone();
        let null =
            if self.input_without_nulls.is_some() { NullMeaning::Clears } else { NullMeaning::OrdinaryValue };
        self.nested.iter().try_for_each(|bound| bound.fill(&mut arguments, caller, null))?;
        for (field, value) in arguments[BODY].as_object().into_iter().flatten() {
            if self.operation.body.as_ref().is_some_and(|body| body.explodes(field)) {
                self.refuse_displacing(field, value)?;
            }
        }
        let at =
            |location| self.parameters.iter().filter(move |(parameter, _)| parameter.location == location);
        let value = |origin: &ValueSource| match origin {
            ValueSource::Argument(name) => arguments[name].clone(),
            ValueSource::BoundArgument(bound) => bound.value(caller),
            ValueSource::Fixed(text) => text.as_str().into(),
        };
        let (path, fixed_query) = split(&self.operation.path);
        let path = format!("{}{path}", api.address.path.trim_end_matches('/'));
        let mut url = api.address.url(&path, caller, |name| {
            let (parameter, origin) = at(ParameterLocation::Path)
                .find(|(parameter, _)| parameter.name == name)
                .ok_or_else(|| Error::internal("no such parameter"))?;
            let encoded = parameter.encoder().path_segment(name, &value(origin));
            // Many servers decode a path before they route it.
            if origin.bound().is_none()
                && !self.settings.encoded_slashes
                && (encoded.contains("%2F") || encoded.contains("%5C"))
            {
                return Err(Error::invalid_arguments(format!("{} must not hold a slash.", quoted(name))));
            }
            Ok(encoded)
        })?;

        let mut query = Vec::from_iter(url.query().map(String::from));
        query.extend((!fixed_query.is_empty()).then(|| fixed_query.into()));
        for (parameter, origin) in at(ParameterLocation::Query) {
            let value = value(origin);
            if origin.bound().is_none() && parameter.explode && parameter.style != Style::DeepObject {
                self.refuse_other_names(&value, api)?;
                self.refuse_displacing(&parameter.name, &value)?;
            }
            query.extend(parameter.encoder().pairs(&parameter.name, &value));
        }
        query.extend(
            api.spec
                .query
                .iter()
                .flat_map(|(name, text)| Encoder::QUERY.pairs(name, &text.fill(caller).into())),
        );
        url.set_query(Some(query.join("&")).filter(|query| !query.is_empty()).as_deref());
        if url.as_str().len() > MAX_URL_BYTES {
            return Err(Error::invalid_arguments("The request's URL would exceed 16 KiB. Send less."));
        }

        let bound = at(ParameterLocation::Header)
            .filter_map(|(_, origin)| origin.bound())
            .map(|bound| (&bound.name, &bound.text));
        let header = |(name, text): (&String, _)| Ok((name.clone(), header_value(text, caller)?));
        let mut headers: Vec<_> =
            api.spec.headers.iter().chain(bound).map(header).collect::<Result<_, Error>>()?;
        headers.extend(at(ParameterLocation::Header).filter_map(|(parameter, origin)| {
            if let ValueSource::Fixed(text) = origin {
                Some((parameter.name.clone(), text.clone()))
            } else {
                None
            }
        }));
        let body = self
            .operation
            .body
            .as_ref()
            .filter(|_| !arguments[BODY].is_null())
            .map(|body| body.encode(&arguments[BODY]));
        let content_type = body.as_ref().map(|body| ("Content-Type", body.content_type.as_str()));
        for (name, usual) in content_type.into_iter().chain([("Accept", "application/json, */*;q=0.5")]) {
            if !headers.iter().any(|(set, _)| set.eq_ignore_ascii_case(name)) {
                headers.push((name.into(), usual.into()));
            }
        }
        Ok(Request { method: self.operation.method.clone(), url, headers, body })
    }

    /// Refuses a member of an exploded object that would overwrite an object with a binding in it.
    fn refuse_displacing(&self, field: &str, value: &Value) -> Result<(), Error> {
        for name in value.as_object().into_iter().flat_map(Object::keys) {
            if let Some(bound) = self.nested.iter().find(|bound| bound.is_displaced_by(field, name)) {
                return Err(bound.displaced(name));
            }
        }
        Ok(())
    }

    /// The members of an exploded object become query parameters, so they must not be named like other parameters.
    fn refuse_other_names(&self, value: &Value, api: &Api) -> Result<(), Error> {
        let in_url = [api.spec.url.as_written(), &self.operation.path]
            .into_iter()
            .flat_map(|url| url.split(['?', '&']).skip(1));
        let in_url = in_url.filter_map(|pair| pair.split('=').next());
        let declared = self.operation.parameters.iter().map(|parameter| parameter.name.as_str());
        let names = api.spec.query.keys().map(String::as_str).chain(in_url).chain(declared);
        let mut members = value.as_object().into_iter().flat_map(Object::keys);
        members
            .find(|member| names.clone().any(|name| is_same_name(member, name)))
            .map_or(Ok(()), |member| Err(set_by_host(member)))
    }
}

/// The parameter's name, with a suffix if it collides with the body or another parameter. A path parameter wins over
/// a query parameter.
fn argument_name(parameter: &Parameter, operation: &Operation) -> String {
    let Parameter { name, location, .. } = parameter;
    let is_in_path = |other: &Parameter| other.location == ParameterLocation::Path && other.name == *name;
    match location {
        ParameterLocation::Path if name == BODY && operation.body.is_some() => format!("{name}_in_path"),
        ParameterLocation::Query
            if (name == BODY && operation.body.is_some()) || operation.parameters.iter().any(is_in_path) =>
        {
            format!("{name}_in_query")
        }
        _ => name.clone(),
    }
}

fn only_value(schema: &Value) -> Option<&Value> {
    if let [only] = items(&schema["enum"]) { Some(only) } else { schema.get("default") }
}

/// Returns whether the `body` argument is required, and its schema.
fn body_argument(body: &Body, api: &Api) -> Result<(bool, Value), String> {
    let mut schema = body.extras.schema_with_subtypes.as_ref().unwrap_or(&body.schema).clone();
    if body.media() == Some(Media::OtherText) {
        if let Some(name) =
            member_names(&schema).into_iter().find(|name| api.spec.bind.find(name, &Value::Null).is_some())
        {
            return Err(format!(
                "its body is {}, within which {} cannot be bound",
                quoted(&body.media_type),
                quoted(name)
            ));
        }
        let description = format!("The text of a document of the type {}.", body.media_type);
        return Ok((body.required, json!({ "type": "string", "description": description })));
    }
    let members = schema["properties"].as_object().into_iter().flatten();
    let carries_bound = members.clone().any(|(name, member)| api.spec.bind.find(name, member).is_some());
    // Members that the document does not declare are refused.
    if members.count() > 0 && schema["additionalProperties"].is_null() && schema["anyOf"].is_null() {
        schema["additionalProperties"] = false.into();
    }
    Ok((body.required || carries_bound, schema))
}

/// From each argument's name, whether it is required, and its schema.
fn input_schema(members: Vec<(String, bool, Value)>) -> Result<Value, String> {
    let mut properties = Object::new();
    let mut required = Vec::new();
    for (name, is_required, schema) in members {
        required.extend(is_required.then(|| name.clone()));
        if properties.insert(name.clone(), schema).is_some() {
            return Err(format!("two of its parameters are named {}", quoted(&name)));
        }
    }
    let members = [
        ("properties", properties.into()),
        ("required", json!(required)),
        ("additionalProperties", false.into()),
    ];
    Ok(imported::arguments(&members.into_iter().map(|(keyword, value)| (keyword.into(), value)).collect()))
}

impl Request {
    /// The request as a preview shows it, with secrets masked.
    pub(super) fn preview(&self, secrets: &Secrets) -> HttpRequestPreview {
        let masked =
            |(name, value): &(String, String)| (name.clone(), secrets.mask(secrets.setting(value)).into());
        let mut body = self.body.as_ref().map(|body| body.shown.clone());
        body.iter_mut().for_each(|body| secrets.mask_json(body));
        HttpRequestPreview {
            method: self.method.clone(),
            url: secrets.mask(self.url.as_str()),
            headers: self.headers.iter().map(masked).collect(),
            body,
        }
    }
}
