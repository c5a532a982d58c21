//! What an API says about one operation. This is what the lock pins.

use std::collections::BTreeMap;

use ambit_core::{
    portable::items,
    text::{abridged, quoted, quoted_list},
    tool::without_wording,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::document::{Document, Listed};
use crate::{
    egress::placeholders,
    foreign::{member_names, plain},
};

const MAX_DESCRIPTION_BYTES: usize = 4096;

#[derive(Debug, Clone, Serialize)]
pub(super) struct Operation {
    pub(super) method: String,
    pub(super) path: String,
    pub(super) description: String,
    pub(super) parameters: Vec<Parameter>,
    pub(super) body: Option<Body>,
}

#[derive(Debug, Clone, Serialize)]
pub(super) struct Parameter {
    pub(super) name: String,
    #[serde(rename = "in")]
    pub(super) place: Place,
    pub(super) style: Style,
    pub(super) explode: bool,
    pub(super) required: bool,
    pub(super) schema: Value,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Place {
    Path,
    Query,
    Header,
    Cookie,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Style {
    Simple,
    Label,
    Matrix,
    Form,
    SpaceDelimited,
    PipeDelimited,
    DeepObject,
    /// For one that has `content` in place of a schema.
    Json,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Body {
    pub(super) media_type: String,
    pub(super) required: bool,
    pub(super) schema: Value,
    /// The style and `explode` of a form's fields, where the document gives either.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) encoding: BTreeMap<String, (Style, bool)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Media {
    Json,
    Form,
    Text,
}

impl Operation {
    /// Of its parameters, and of the members within those and its body.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        let schemas = self
            .parameters
            .iter()
            .map(|parameter| &parameter.schema)
            .chain(self.body.iter().map(|body| &body.schema));
        self.parameters.iter().map(|parameter| parameter.name.as_str()).chain(schemas.flat_map(member_names))
    }
}

impl Media {
    pub(super) fn of(media_type: &str) -> Option<Self> {
        let parsed: mime::Mime = media_type.parse().ok().filter(|_| !media_type.contains('*'))?;
        match parsed.essence_str() {
            _ if parsed.subtype() == mime::JSON || parsed.suffix() == Some(mime::JSON) => Some(Self::Json),
            "application/x-www-form-urlencoded" => Some(Self::Form),
            "text/plain" => Some(Self::Text),
            _ => None,
        }
    }
}

impl Document {
    /// The error says why it cannot be represented.
    pub(super) fn operation(&self, listed: Listed<'_>) -> Result<Operation, String> {
        let Listed { method, path, operation, common_parameters } = listed;
        let is_move =
            |segment: &str| [".", ".."].contains(&segment.to_lowercase().replace("%2e", ".").as_str());
        if !path.starts_with('/')
            || path.contains(['?', '#', '\\'])
            || path.contains(char::is_control)
            || path.split('/').any(is_move)
        {
            return Err("its path must start with `/`, and hold no `?`, `#` or `..`".into());
        }
        let mut parameters = Vec::<Parameter>::new();
        for parameter in items(common_parameters).iter().chain(items(&operation["parameters"])) {
            let parameter = self.parameter(self.follow(parameter)?)?;
            parameters.retain(|common| (&common.name, common.place) != (&parameter.name, parameter.place));
            parameters.push(parameter);
        }
        parameters.retain(|parameter| {
            parameter.place != Place::Path || placeholders(path).any(|name| name == parameter.name)
        });
        let is_declared = |name: &str| {
            parameters.iter().any(|parameter| parameter.name == name && parameter.place == Place::Path)
        };
        if let Some(name) = placeholders(path)
            .find(|name| !["caller.tenant", "caller.user"].contains(name) && !is_declared(name))
        {
            return Err(format!("its path has {}, which is no declared parameter", quoted(name)));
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
        let place = Place::deserialize(&parameter["in"]).map_err(|_| odd("place"))?;
        let (style, schema) = match parameter["content"].as_object().and_then(|content| content.iter().next())
        {
            Some((media_type, media)) if Media::of(media_type) == Some(Media::Json) => {
                (Some(Style::Json), &media["schema"])
            }
            Some(_) => return Err(odd("media type")),
            None => {
                (Option::deserialize(&parameter["style"]).map_err(|_| odd("style"))?, &parameter["schema"])
            }
        };
        let style = style.unwrap_or(if [Place::Path, Place::Header].contains(&place) {
            Style::Simple
        } else {
            Style::Form
        });
        let is_for_paths = [Style::Simple, Style::Label, Style::Matrix].contains(&style);
        if style != Style::Json
            && [(Place::Path, false), (Place::Query, true)].contains(&(place, is_for_paths))
        {
            return Err(odd("style"));
        }
        let mut schema = plain(&self.0, schema)?;
        if parameter["description"].is_string() {
            schema["description"] = parameter["description"].clone();
        }
        let explode = parameter["explode"].as_bool().unwrap_or(style == Style::Form);
        Ok(Parameter {
            name: name.into(),
            place,
            style,
            explode,
            required: place == Place::Path || parameter["required"] == true,
            schema,
        })
    }

    fn body(&self, body: &Value) -> Result<Option<Body>, String> {
        let Some(content) = body["content"].as_object().filter(|content| !content.is_empty()) else {
            return Ok(None);
        };
        let known = content
            .iter()
            .filter_map(|(media_type, media)| Some((Media::of(media_type)?, media_type, media)));
        let unknown = || {
            format!(
                "its body is {}, and only JSON, forms and plain text can be sent",
                quoted_list(content.keys())
            )
        };
        let (_, media_type, media) = known.min_by_key(|(media, ..)| *media).ok_or_else(unknown)?;
        Ok(Some(Body {
            media_type: media_type.clone(),
            required: body["required"] == true,
            schema: plain(&self.0, &media["schema"])?,
            encoding: encoding(&media["encoding"])?,
        }))
    }
}

fn encoding(fields: &Value) -> Result<BTreeMap<String, (Style, bool)>, String> {
    let fields = fields.as_object().into_iter().flatten();
    let styled = fields.filter(|(_, field)| field["style"].is_string() || field["explode"].is_boolean());
    let read = |(name, field): (&String, &Value)| {
        let odd = |_| format!("the style of its field {} is not supported", quoted(name));
        let style = Option::deserialize(&field["style"]).map_err(odd)?.unwrap_or(Style::Form);
        Ok((name.clone(), (style, field["explode"].as_bool().unwrap_or(style == Style::Form))))
    };
    styled.map(read).collect()
}

impl Operation {
    pub(super) fn without_wording(&self) -> Self {
        let mut bare = Self { description: String::new(), ..self.clone() };
        let parameters = bare.parameters.iter_mut().map(|parameter| &mut parameter.schema);
        for schema in parameters.chain(bare.body.iter_mut().map(|body| &mut body.schema)) {
            *schema = without_wording(schema);
        }
        bare
    }
}
