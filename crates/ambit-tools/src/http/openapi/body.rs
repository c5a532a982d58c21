//! A request body: how a document declares it, and how a value is encoded as one.

use std::collections::BTreeMap;

use ambit_core::{
    Digest, percent_encoded,
    portable::items,
    text::{quoted, quoted_list},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    document::Document,
    encode::{Encoder, Style},
    swagger::item_styles,
};
use crate::{imported::normalized, source::text_of};

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Body {
    pub(crate) media_type: String,
    pub(crate) required: bool,
    pub(crate) schema: Value,
    /// The style and `explode` of a form's fields, where the document gives either.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    encoding: BTreeMap<String, (Style, bool)>,
    #[serde(flatten)]
    pub(crate) extras: BodyExtras,
}

/// Details that older lock files lack. They apply only once the operation has been locked with them.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct BodyExtras {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) schema_with_subtypes: Option<Value>,
    /// The fields of a form whose `contentType` is JSON.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    json_fields: Vec<String>,
    /// For each field that is a list of lists, the styles of the inner lists.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    item_styles: BTreeMap<String, Vec<Style>>,
}

/// In the order of preference.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Media {
    Json,
    Form,
    Text,
    /// A range such as `*/*`, or a misspelling, which is sent as JSON.
    LooseJson,
    Multipart,
    /// Such as XML, which the caller writes out.
    OtherText,
}

impl Media {
    pub(crate) fn of(media_type: &str) -> Option<Self> {
        let essence = media_type.split(';').next().unwrap_or_default().trim().to_lowercase();
        let is_well_formed = media_type.parse::<mime::Mime>().is_ok() && !media_type.contains('*');
        let is_text = ["xml", "yaml", "graphql", "sql", "jwt", "ndjson", "jsonl", "javascript"];
        Some(match essence.as_str() {
            json if json.ends_with("/json") || json.ends_with("+json") => {
                if is_well_formed {
                    Self::Json
                } else {
                    Self::LooseJson
                }
            }
            "*/*" | "application/*" | "json" => Self::LooseJson,
            "application/x-www-form-urlencoded" => Self::Form,
            "multipart/form-data" => Self::Multipart,
            "text/plain" => Self::Text,
            text if text.starts_with("text/") || is_text.iter().any(|ending| text.ends_with(ending)) => {
                Self::OtherText
            }
            _ => return None,
        })
    }
}

impl Document {
    /// The error says why this body cannot be sent.
    pub(crate) fn body(&self, body: &Value) -> Result<Option<Body>, String> {
        let Some(content) = body["content"].as_object().filter(|content| !content.is_empty()) else {
            return Ok(None);
        };
        let binary = || format!("it uploads binary data, as {}", quoted_list(content.keys()));
        let known = content.iter().filter_map(|(name, declared)| Some((Media::of(name)?, name, declared)));
        // Kubernetes declares one object schema for all its patch types, but a JSON Patch is a list.
        let is_wrong_patch_type = |media_type: &str, declared: &Value| {
            media_type.contains("json-patch")
                && normalized(&self.root, &declared["schema"]).is_ok_and(|schema| schema["type"] == "object")
        };
        let (media, media_type, declared) = known
            .min_by_key(|(media, media_type, declared)| (is_wrong_patch_type(media_type, declared), *media))
            .ok_or_else(binary)?;
        let read = |root| {
            let schema = normalized(root, &declared["schema"])?;
            match media {
                Media::LooseJson if is_binary(&schema) => Err(binary()),
                Media::Multipart => without_files(schema).ok_or_else(binary),
                _ => Ok(schema),
            }
        };
        let schema = read(&self.root)?;
        let with_subtypes = self.with_subtypes.as_ref().and_then(|root| read(root).ok());
        let fields = declared["encoding"].as_object().into_iter().flatten();
        let is_json = |field: &Value| field["contentType"].as_str().and_then(Media::of) == Some(Media::Json);
        let nested_lists = fields.clone().map(|(name, field)| (name.clone(), item_styles(field)));
        let json_fields = fields.filter(|(_, field)| is_json(field) && field["style"].is_null());
        let extras = BodyExtras {
            schema_with_subtypes: with_subtypes.filter(|wider| *wider != schema),
            json_fields: json_fields.map(|(name, _)| name.clone()).collect(),
            item_styles: nested_lists.filter(|(_, styles)| !styles.is_empty()).collect(),
        };
        Ok(Some(Body {
            media_type: media_type.clone(),
            required: body["required"] == true,
            schema,
            encoding: encoding(&declared["encoding"])?,
            extras,
        }))
    }
}

fn is_binary(schema: &Value) -> bool {
    schema["format"] == "binary"
        || schema["type"] == "file"
        || (schema["items"].is_object() && is_binary(&schema["items"]))
}

/// Removes the file fields. Returns `None` if one of them is required, or if no other field remains.
fn without_files(mut schema: Value) -> Option<Value> {
    let required = items(&schema["required"]).to_vec();
    let members = schema.get_mut("properties")?.as_object_mut()?;
    let needs_one =
        members.iter().any(|(name, member)| is_binary(member) && required.contains(&name.as_str().into()));
    members.retain(|_, member| !is_binary(member));
    (!needs_one && !members.is_empty()).then_some(schema)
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

pub(crate) struct Encoded {
    pub(crate) content_type: String,
    pub(crate) text: String,
    /// The body as a preview shows it.
    pub(crate) shown: Value,
}

impl Body {
    pub(crate) fn media(&self) -> Option<Media> {
        Media::of(&self.media_type)
    }

    /// Whether the members of this field are sent as fields of their own.
    pub(crate) fn explodes(&self, field: &str) -> bool {
        self.encoding.get(field).is_some_and(|(style, explode)| *explode && *style != Style::DeepObject)
    }

    pub(crate) fn encode(&self, value: &Value) -> Encoded {
        let (content_type, text) = match self.media() {
            Some(Media::Json) => (self.media_type.clone(), value.to_string()),
            Some(Media::LooseJson) => ("application/json".into(), value.to_string()),
            Some(Media::Form) => (self.media_type.clone(), self.form(value)),
            Some(Media::Multipart) => self.multipart(value),
            _ => (self.media_type.replace("/*", "/plain"), text_of(value)),
        };
        let is_shown_as_json =
            matches!(self.media(), Some(Media::Json | Media::LooseJson | Media::Multipart));
        Encoded { content_type, shown: if is_shown_as_json { value.clone() } else { json!(text) }, text }
    }

    fn field_encoder(&self, name: &str, value: &Value) -> Encoder<'_> {
        let (style, explode) = match self.encoding.get(name) {
            _ if self.extras.json_fields.iter().any(|field| field == name) => (Style::Json, false),
            Some(declared) => *declared,
            None if value.is_object() => (Style::DeepObject, true),
            None => (Style::Form, true),
        };
        let item_styles = self.extras.item_styles.get(name).map_or(&[][..], Vec::as_slice);
        Encoder { style, explode, item_styles, sends_empty: true }
    }

    fn form(&self, value: &Value) -> String {
        let fields = value.as_object().into_iter().flatten();
        Vec::from_iter(fields.flat_map(|(name, value)| self.field_encoder(name, value).pairs(name, value)))
            .join("&")
    }

    /// Returns the content type and the body. The boundary is a digest of the content, so the content cannot contain
    /// it.
    fn multipart(&self, value: &Value) -> (String, String) {
        let boundary = hex::encode(Digest::of_json(value.clone()).as_bytes());
        let part = |name: &str, value: &Value| {
            let kind =
                if value.is_object() || value.is_array() { "Content-Type: application/json\r\n" } else { "" };
            let name = name.replace('"', &percent_encoded("\"")).replace(char::is_control, "");
            let text = if value.is_null() { String::new() } else { text_of(value) };
            format!("--{boundary}\r\nContent-Disposition: form-data; name=\"{name}\"\r\n{kind}\r\n{text}\r\n")
        };
        let parts = value.as_object().into_iter().flatten().flat_map(|(name, value)| {
            self.field_encoder(name, value)
                .multipart_values(value)
                .into_iter()
                .map(|value| part(name, &value))
        });
        (
            format!("multipart/form-data; boundary={boundary}"),
            format!("{}--{boundary}--\r\n", String::from_iter(parts)),
        )
    }
}
