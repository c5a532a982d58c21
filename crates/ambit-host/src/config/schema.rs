//! The JSON Schema of `ambit.toml`, derived from the types that read it.

use schemars::{Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::Value;

use super::settings::Settings;

/// In draft 7, which TOML editors know. It cannot tell what `ambit check` learns from a database.
pub fn json_schema() -> Value {
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(as_it_is_read));
    let mut schema = settings.into_generator().into_root_schema_for::<Settings>();
    schema.insert("title".into(), "ambit.toml".into());
    schema.into()
}

/// An unknown key is a mistake, and TOML has no null to offer as a default.
fn as_it_is_read(schema: &mut Schema) {
    if schema.get("properties").is_some() {
        schema.insert("additionalProperties".into(), false.into());
    }
    if schema.get("default").is_some_and(|default| default.is_null() || default.is_object()) {
        schema.remove("default");
    }
}
