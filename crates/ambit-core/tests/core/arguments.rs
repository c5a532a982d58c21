use ambit_core::{MAX_ARGUMENT_BYTES, MAX_ARGUMENT_DEPTH, Reason, Schema};
use serde_json::{Value, json};

fn schema() -> Schema {
    let schema = json!({
        "type": "object",
        "required": ["postcode"],
        "additionalProperties": false,
        "properties": {
            "postcode": { "type": "string" },
            "limit": { "type": "integer" },
            "urgent": { "type": "boolean" },
            "where": { "type": "array", "items": { "$ref": "#/$defs/test" } },
            "values": { "type": "object" },
            "note": { "type": ["string", "null"] },
        },
        "$defs": { "test": { "type": "object", "properties": { "n": { "type": "number" } } } },
    });
    Schema::compile(&schema).unwrap()
}

#[test]
fn arguments_are_coerced_where_the_schema_leaves_one_reading() {
    let cases = [
        (json!({ "limit": "3", "urgent": "true" }), json!({ "limit": 3, "urgent": true })),
        (json!({ "limit": 3.0 }), json!({ "limit": 3 })),
        (json!({ "where": "[{\"n\": \"1.5\"}]" }), json!({ "where": [{ "n": 1.5 }] })),
        (json!({ "limit": null, "note": null }), json!({ "note": null })),
        (
            json!({ "values": { "note": null, "zip": "90210" } }),
            json!({ "values": { "note": null, "zip": "90210" } }),
        ),
    ];
    for (mut sent, mut meant) in cases {
        (sent["postcode"], meant["postcode"]) = (json!("90210"), json!("90210"));
        assert_eq!(schema().admit(json!(sent.to_string())).unwrap(), meant);
        assert_eq!(schema().admit(sent).unwrap(), meant);
    }
}

#[test]
fn a_mistake_is_named_without_repeating_the_value() {
    let cases = [
        (json!({ "postcode": null }), "`postcode` is required."),
        (json!({ "postcode": "1", "limt": 1 }), "`limt` is not expected. Did you mean `limit`?"),
        (
            json!({ "postcode": "1", "where": [{ "n": "hunter2" }] }),
            "`where[0].n` is not of type \"number\".",
        ),
        (json!([1]), "The arguments must be a JSON object."),
    ];
    for (sent, message) in cases {
        assert_eq!(schema().admit(sent).unwrap_err().message(), message);
    }
}

#[test]
fn size_and_nesting_are_limited_also_inside_json_text() {
    let nested = (0..MAX_ARGUMENT_DEPTH).fold(Value::Null, |inner, _| json!({ "a": inner }));
    for values in [json!({ "a": "x".repeat(MAX_ARGUMENT_BYTES) }), json!(nested.to_string()), nested] {
        let error = schema().admit(json!({ "postcode": "1", "values": values })).unwrap_err();
        assert_eq!(*error.reason(), Reason::ARGUMENTS_TOO_LARGE);
    }
}

#[test]
fn a_name_that_providers_refuse_has_an_alias_and_either_is_taken() {
    let long = "n".repeat(70);
    let (number, within) =
        (json!({ "type": "integer" }), json!({ "type": "object", "properties": { "@type": {} } }));
    let properties = json!({ "page[size]": number, "page_size": number, "page.size": number, "$filter": within, "2fa": number, "é": number, &long: number });
    let schema = Schema::compile(&json!({ "type": "object", "properties": properties, "required": ["$filter"], "additionalProperties": false })).unwrap();
    let advertised = schema.with_aliases();
    let names = Vec::from_iter(advertised["properties"].as_object().unwrap().keys());
    assert_eq!(names, ["page_size_2", "page_size", "page_size_3", "filter", "_2fa", "_", &long[..58]]);
    assert_eq!(advertised["required"], json!(["filter"]));

    let real = json!({ "page[size]": 1, "page_size": 2, "page.size": 3, "$filter": { "@type": "x" } });
    let aliased = json!({ "page_size_2": "1", "page_size": 2, "page_size_3": 3, "filter": { "type": "x" } });
    assert_eq!(
        [aliased, real.clone()].map(|arguments| schema.admit(arguments).unwrap()),
        [real.clone(), real]
    );
    schema.admit(json!({ "$filter": {}, "filter": {} })).unwrap_err();
}
