//! One parsed operation. Its serialized form is what the lock file pins.

use ambit_core::{
    portable::items,
    text::{abridged, quoted},
    tool::without_wording,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    body::{Body, BodyExtras, Media},
    document::{Document, OperationRef},
    encode::{Encoder, Style},
    swagger::item_styles,
};
use crate::{
    egress::placeholders,
    imported::{member_names, normalized},
};

const MAX_DESCRIPTION_BYTES: usize = 4096;

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Operation {
    pub(crate) method: String,
    pub(crate) path: String,
    pub(crate) description: String,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) body: Option<Body>,
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Parameter {
    pub(crate) name: String,
    #[serde(rename = "in")]
    pub(crate) location: ParameterLocation,
    pub(crate) style: Style,
    pub(crate) explode: bool,
    pub(crate) required: bool,
    pub(crate) schema: Value,
    /// Older locks lack this, as they lack a body's [`BodyExtras`].
    #[serde(rename = "itemStyles", skip_serializing_if = "Vec::is_empty")]
    item_styles: Vec<Style>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum ParameterLocation {
    Path,
    Query,
    Header,
    Cookie,
}

impl Parameter {
    pub(crate) fn encoder(&self) -> Encoder<'_> {
        Encoder {
            style: self.style,
            explode: self.explode,
            item_styles: &self.item_styles,
            sends_empty: false,
        }
    }
}

impl Operation {
    /// The names of the parameters, and of all members nested in them or in the body.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        let schemas = self.parameters.iter().map(|parameter| &parameter.schema).chain(
            self.body.iter().map(|body| body.extras.schema_with_subtypes.as_ref().unwrap_or(&body.schema)),
        );
        self.parameters.iter().map(|parameter| parameter.name.as_str()).chain(schemas.flat_map(member_names))
    }
}

impl Document {
    /// The error says why Ambit cannot represent the operation.
    pub(crate) fn operation(&self, listed: OperationRef<'_>) -> Result<Operation, String> {
        let OperationRef { method, path, operation, common_parameters, .. } = listed;
        let is_dot_segment =
            |segment: &str| [".", ".."].contains(&segment.to_lowercase().replace("%2e", ".").as_str());
        // Some documents add a `#fragment` to declare several operations on one route. It is never sent.
        let (route, fixed_query) = split(path);
        if !path.starts_with('/')
            || path.contains('\\')
            || fixed_query.contains(['{', '}'])
            || path.contains(char::is_control)
            || route.split('/').any(is_dot_segment)
        {
            return Err("its path must start with `/`, and hold no `..`, and no parameter after a `?`".into());
        }
        let mut parameters = Vec::<Parameter>::new();
        for parameter in items(common_parameters).iter().chain(items(&operation["parameters"])) {
            let parameter = self.parameter(self.follow(parameter)?)?;
            parameters
                .retain(|common| (&common.name, common.location) != (&parameter.name, parameter.location));
            parameters.push(parameter);
        }
        parameters.retain(|parameter| {
            parameter.location != ParameterLocation::Path
                || placeholders(route).any(|name| name == parameter.name)
        });
        let is_declared = |name: &str| {
            parameters
                .iter()
                .any(|parameter| parameter.name == name && parameter.location == ParameterLocation::Path)
        };
        let undeclared = placeholders(route)
            .filter(|name| !["caller.tenant", "caller.user"].contains(name) && !is_declared(name));
        for name in Vec::from_iter(undeclared) {
            // Real documents omit path parameters, so those are assumed. In the configuration it is a typo.
            if listed.is_from_config {
                return Err(format!("its path has {}, which is no declared parameter", quoted(name)));
            }
            parameters.push(
                self.parameter(&json!({ "name": name, "in": "path", "schema": { "type": "string" } }))?,
            );
        }
        let texts = ["summary", "description"]
            .map(|key| operation[key].as_str().unwrap_or_default().trim())
            .join("\n");
        let description = if texts.trim().is_empty() {
            listed.route()
        } else {
            abridged(texts.trim(), MAX_DESCRIPTION_BYTES).into()
        };
        let body = self.body(self.follow(&operation["requestBody"])?)?;
        Ok(Operation { method: method.to_uppercase(), path: path.into(), description, parameters, body })
    }

    fn parameter(&self, parameter: &Value) -> Result<Parameter, String> {
        let name = parameter["name"].as_str().ok_or("a parameter has no name")?;
        let odd = |part: &str| format!("the {part} of its parameter {} is not supported", quoted(name));
        let location = ParameterLocation::deserialize(&parameter["in"]).map_err(|_| odd("place"))?;
        let (style, schema) = match parameter["content"].as_object().and_then(|content| content.iter().next())
        {
            Some((media_type, media)) if Media::of(media_type) == Some(Media::Json) => {
                (Some(Style::Json), &media["schema"])
            }
            Some((_, media)) => (None, &media["schema"]),
            None => {
                (Option::deserialize(&parameter["style"]).map_err(|_| odd("style"))?, &parameter["schema"])
            }
        };
        // A style that is invalid for the parameter's location is replaced with the default.
        let fits = |style: &Style| {
            let is_for_paths = [Style::Simple, Style::Label, Style::Matrix].contains(style);
            // Swagger has these in a path too.
            matches!(style, Style::Json | Style::SpaceDelimited | Style::PipeDelimited | Style::TabDelimited)
                || ![(ParameterLocation::Path, false), (ParameterLocation::Query, true)]
                    .contains(&(location, is_for_paths))
        };
        let usual = if [ParameterLocation::Path, ParameterLocation::Header].contains(&location) {
            Style::Simple
        } else {
            Style::Form
        };
        let style = style.filter(fits).unwrap_or(usual);
        let mut schema = normalized(&self.root, schema)?;
        if parameter["description"].is_string() {
            schema["description"] = parameter["description"].clone();
        }
        let explode = parameter["explode"].as_bool().unwrap_or(style == Style::Form);
        Ok(Parameter {
            name: name.into(),
            location,
            style,
            explode,
            required: location == ParameterLocation::Path || parameter["required"] == true,
            schema,
            item_styles: item_styles(parameter),
        })
    }
}

/// Splits a document's path into the path itself and a fixed query, and drops any fragment.
pub(crate) fn split(path: &str) -> (&str, &str) {
    let sent = path.split('#').next().unwrap_or(path);
    sent.split_once('?').unwrap_or((sent, ""))
}

impl Operation {
    pub(crate) fn without_extras(&self) -> Self {
        let mut bare = self.clone();
        bare.body.iter_mut().for_each(|body| body.extras = BodyExtras::default());
        bare.parameters.iter_mut().for_each(|parameter| parameter.item_styles.clear());
        bare
    }
    pub(crate) fn without_wording(&self) -> Self {
        let mut bare = Self { description: String::new(), ..self.clone() };
        let parameters = bare.parameters.iter_mut().map(|parameter| &mut parameter.schema);
        let bodies = bare
            .body
            .iter_mut()
            .flat_map(|body| body.extras.schema_with_subtypes.iter_mut().chain([&mut body.schema]));
        for schema in parameters.chain(bodies) {
            *schema = without_wording(schema);
        }
        bare
    }
}
