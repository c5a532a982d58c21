//! The forms that real descriptions take, and the requests that they call for.

use serde_json::{Value, json};

use crate::support::{Mock, Project, Request, reply};

struct Api {
    project: Project,
    mock: Mock,
}

impl Api {
    /// Its one operation is the tool `api_it`, which needs no approval.
    fn of(document: &str) -> Self {
        let headers = "link: </p?a=1,2>; title=\"a; rel=next\"; rel=\"prev\", </p?after=c0ffee;x>; title=\"a\"; rel=\"next last\"\r\nlocation: café/7\r\n";
        let mock = Mock::start(move |_, _| reply(201, headers, ""));
        let project = Project::of_sources(&format!(
            "[http.api]\nurl = '{}'\nallow_private = true\nshared = true\nopenapi = 'api.yaml'\noperations.it.risk = 'R2'",
            mock.url
        ));
        project.put("api.yaml", document);
        project.run("lock").done();
        Self { project, mock }
    }

    fn with(route: &str, mut operation: Value, schemas: Value) -> Self {
        let (method, path) = route.split_once(' ').unwrap();
        operation["operationId"] = "it".into();
        Self::of(&json!({ "openapi": "3.0.3", "paths": { path: { method: operation } }, "components": { "schemas": schemas } }).to_string())
    }

    fn taking(method: &str, media_type: &str, media: Value) -> Self {
        Self::with(
            &format!("{method} /p"),
            json!({ "requestBody": { "content": { media_type: media } } }),
            json!({}),
        )
    }

    fn send(&self, arguments: Value) -> Request {
        self.project.result("api_it", arguments);
        self.mock.only()
    }
}

fn readable(encoded: &str) -> String {
    encoded.replace("%5B", "[").replace("%5D", "]")
}

fn object(properties: Value) -> Value {
    json!({ "type": "object", "properties": properties })
}

#[test]
fn nested_lists_and_objects_are_sent_in_every_style_in_a_query_and_in_a_form() {
    let cases = [
        ("deepObject", true, json!(["a", "b"]), "v[]=a&v[]=b"),
        ("deepObject", false, json!({ "k": { "tags": [1, 2] } }), "v[k][tags][]=1&v[k][tags][]=2"),
        ("deepObject", true, json!([{ "ids": [1] }, [2]]), "v[0][ids][]=1&v[1][]=2"),
        ("form", true, json!({ "tags": ["a", "b"], "size": { "min": 1 } }), "tags=a&tags=b&size[min]=1"),
        ("form", true, json!([{ "a": 1 }, { "a": 2 }]), "v[0][a]=1&v[1][a]=2"),
        ("form", false, json!({ "a": 1, "b": true }), "v=a,1,b,true"),
        ("spaceDelimited", false, json!({ "a": 1 }), "v=a%201"),
        ("pipeDelimited", true, json!([1, 2]), "v=1&v=2"),
    ];
    for (style, explode, value, expected) in cases {
        let encoding = json!({ "v": { "style": style, "explode": explode } });
        let operation = json!({
            "parameters": [{ "name": "v", "in": "query", "style": style, "explode": explode, "schema": {} }],
            "requestBody": { "content": { "application/x-www-form-urlencoded": { "schema": object(json!({ "v": {} })), "encoding": encoding } } },
        });
        let sent =
            Api::with("post /p", operation, json!({})).send(json!({ "v": value, "body": { "v": value } }));
        assert_eq!(
            [readable(&sent.line), readable(&sent.body)],
            [format!("POST /p?{expected}"), expected.into()]
        );
    }
}

#[test]
fn a_null_reaches_a_patch_and_no_other_body() {
    let schema = object(
        json!({ "due": { "type": "string", "enum": ["x"] }, "address": object(json!({ "zip": { "type": "integer" } })) }),
    );
    let cases = [
        ("patch", "application/json", r#"{"due":null,"address":{"zip":null}}"#),
        ("patch", "application/x-www-form-urlencoded", "due=&address[zip]="),
        ("post", "application/json", r#"{"address":{}}"#),
    ];
    for (method, media_type, expected) in cases {
        let sent = Api::taking(method, media_type, json!({ "schema": schema }))
            .send(json!({ "body": { "due": null, "address": { "zip": null } } }));
        assert_eq!(readable(&sent.body), expected);
    }
}

#[test]
fn loose_and_other_media_types_are_sent_unless_they_are_binary() {
    let note = json!({ "schema": object(json!({ "text": { "type": "string" }, "file": { "type": "string", "format": "binary" } })) });
    for media_type in ["*/*", "application/*+json", "application/json;", "json"] {
        let sent = Api::taking("post", media_type, note.clone()).send(json!({ "body": { "text": "é" } }));
        assert!(
            sent.header("content-type").unwrap().starts_with("application/json")
                && sent.body == r#"{"text":"é"}"#
        );
    }
    assert_eq!(
        Api::taking("post", "application/xml", note.clone()).send(json!({ "body": "<a/>" })).body,
        "<a/>"
    );
    let sent =
        Api::taking("post", "multipart/form-data", note).send(json!({ "body": { "text": "a\r\n--b" } }));
    let boundary =
        sent.header("content-type").unwrap().strip_prefix("multipart/form-data; boundary=").unwrap();
    assert_eq!(
        sent.body,
        format!(
            "--{boundary}\r\nContent-Disposition: form-data; name=\"text\"\r\n\r\na\r\n--b\r\n--{boundary}--\r\n"
        )
    );
    for media_type in ["*/*", "image/png"] {
        let api =
            Api::taking("post", media_type, json!({ "schema": { "type": "string", "format": "binary" } }));
        assert!(api.project.offer("api_it").unwrap_err().contains("binary data"));
    }
}

#[test]
fn names_that_collide_or_that_providers_refuse_are_aliased_and_rules_see_the_real_ones() {
    let parameter =
        |name: &str, place: &str| json!({ "name": name, "in": place, "schema": { "type": "integer" } });
    let version = json!({ "name": "Version", "in": "header", "required": true, "schema": { "enum": ["7"] } });
    let parameters = [
        parameter("id", "query"),
        parameter("id", "path"),
        parameter("body", "query"),
        parameter("page[size]", "query"),
        version,
    ];
    let operation = json!({ "parameters": parameters, "requestBody": { "content": { "text/plain": {} } } });
    let api = Api::with("post /p/{id}/{undeclared}?fixed=1#second", operation, json!({}));
    let mut arguments = json!({ "id_in_query": 1, "id": 2, "body_in_query": 3, "page_size": 4, "undeclared": "u", "body": "b" });
    let offered = api.project.offer("api_it").unwrap();
    assert!(
        offered["inputSchema"]["properties"]
            .as_object()
            .unwrap()
            .keys()
            .eq(arguments.as_object().unwrap().keys())
    );
    let sent = api.send(arguments.clone());
    assert_eq!(
        (readable(&sent.line), sent.header("version")),
        ("POST /p/2/u?fixed=1&id=1&body=3&page[size]=4".into(), Some("7"))
    );

    api.project.append("[[rules]]\neffect = 'deny'\nwhen = \"args['page[size]'] > 100\"");
    arguments["page_size"] = 101.into();
    api.project.try_tool("api_it", arguments).fails(1, "policy_denied");
}

#[test]
fn a_discriminator_brings_its_subtypes_members_once_they_are_locked() {
    let named = |name: &str| json!({ "$ref": format!("#/components/schemas/{name}") });
    let extends = |parent: &str, member: &str| json!({ "allOf": [named(parent), object(json!({ member: { "type": "integer" } }))] });
    let mut shape = object(json!({ "kind": { "type": "string" } }));
    shape["discriminator"] =
        json!({ "propertyName": "kind", "mapping": { "round": "#/components/schemas/Circle" } });
    let schemas = json!({ "Shape": shape, "Circle": extends("Shape", "radius"), "Ring": extends("Circle", "hole"), "Square": extends("Shape", "side") });
    let body = object(json!({ "any": named("Shape"), "square": named("Square") }));
    let api = Api::with(
        "post /p",
        json!({ "requestBody": { "content": { "application/json": { "schema": body } } } }),
        schemas,
    );
    let members = |name: &str| {
        api.project.offer("api_it").unwrap()["inputSchema"]["properties"]["body"]["properties"][name]["properties"].take()
    };
    assert!(members("any").as_object().unwrap().keys().eq(["kind", "radius", "side", "hole"]));
    assert!(members("square").as_object().unwrap().keys().eq(["kind", "side"]));
    assert_eq!(members("any")["radius"]["description"], "Only where kind is round, Ring.");

    // The first release locked the same operation without its subtypes.
    let document = api.project.read("api.yaml");
    api.project.put("api.yaml", document.replace("discriminator", "x-unread"));
    api.project.run("lock").done();
    api.project.put("api.yaml", document);
    assert!(members("any").as_object().unwrap().keys().eq(["kind"]));
}

#[test]
fn a_schema_that_is_too_large_or_has_mistakes_is_loosened() {
    let wordy = Value::from_iter((0..400).map(|number| {
        (format!("m{number}"), json!({ "type": "integer", "description": "word ".repeat(200) }))
    }));
    let schema = object(
        json!({ "many": object(wordy), "odd": { "type": "string", "pattern": "(", "maxLength": 2 }, "file": { "type": "date" } }),
    );
    let api = Api::taking("post", "application/json", json!({ "schema": schema }));
    api.send(json!({ "body": { "many": { "m1": 1 }, "odd": "ab", "file": "x" } }));
    api.project.try_tool("api_it", json!({ "body": { "odd": "abc" } })).fails(1, "invalid_arguments");
}

#[test]
fn swagger_2_is_read_with_its_huge_bounds_and_a_result_shows_its_links() {
    let api = Api::of(
        "swagger: '2.0'
parameters:
  From: { name: from, in: query, type: integer, minimum: -9223372036854776000, maximum: 18446744073709552000 }
paths:
  /boxes/{id}:
    parameters: [{ name: id, in: path, required: true, type: integer }]
    post:
      operationId: it
      parameters:
        - $ref: '#/parameters/From'
        - { name: csv, in: query, type: array, items: { type: integer } }
        - { name: tsv, in: query, type: array, collectionFormat: tsv }
        - { name: tag, in: formData, required: true, type: array, collectionFormat: multi }",
    );
    let result = api.project.result(
        "api_it",
        json!({ "id": 1, "from": -5, "csv": [1, 2], "tsv": [1, 2], "body": { "tag": ["a", "b"] } }),
    );
    let sent = api.mock.only();
    assert_eq!([sent.line, sent.body], ["POST /boxes/1?from=-5&csv=1,2&tsv=1%092", "tag=a&tag=b"]);
    assert_eq!(
        json!([result["next"], result["location"]]),
        json!(["/p?after=c0ffee;x", "/boxes/caf%C3%A9/7"].map(|path| api.mock.url.clone() + path))
    );
    assert!(api.project.offer("api_it").unwrap()["inputSchema"]["properties"]["from"]["minimum"].is_number());
}

#[test]
fn lists_are_joined_as_declared_in_paths_in_multipart_and_under_a_name_with_brackets() {
    let api = Api::of(
        "swagger: '2.0'
paths:
  /g/{ids}:
    post:
      operationId: it
      consumes: [multipart/form-data]
      parameters:
        - { name: ids, in: path, required: true, type: array, collectionFormat: pipes }
        - { name: tags, in: formData, type: array }",
    );
    let sent = api.send(json!({ "ids": [1, 2], "body": { "tags": ["a", "b"] } }));
    assert!(sent.line == "POST /g/1%7C2" && sent.body.contains("\r\n\r\na,b\r\n"), "{}", sent.body);
    let expand = json!({ "name": "expand[]", "in": "query", "style": "deepObject", "schema": {} });
    let sent =
        Api::with("post /p", json!({ "parameters": [expand] }), json!({})).send(json!({ "expand": ["a"] }));
    assert_eq!(readable(&sent.line), "POST /p?expand[]=a");
}

#[test]
fn an_object_is_not_sent_as_a_json_patch() {
    let media = json!({ "schema": { "type": "object" } });
    let content = json!({ "application/json-patch+json": media, "application/merge-patch+json": media });
    let api = Api::with("patch /p", json!({ "requestBody": { "content": content } }), json!({}));
    let sent = api.send(json!({ "body": { "k": 1 } }));
    assert_eq!(sent.header("content-type"), Some("application/merge-patch+json"));
}

#[test]
fn no_other_spelling_and_no_null_replaces_a_nested_binding() {
    let owner = object(json!({ "account_id": { "type": "string" } }));
    let mut schema = object(json!({ "owner": owner, "meta": { "type": "object" } }));
    schema["additionalProperties"] = true.into();
    let form = json!({ "schema": schema, "encoding": { "meta": { "explode": true } } });
    let query = |name: &str, schema: Value| json!({ "name": name, "in": "query", "schema": schema });
    let operation = json!({
        "parameters": [query("filter", object(json!({ "user": owner }))), query("x", json!({})), query("by[account_id]", json!({}))],
        "requestBody": { "content": { "application/x-www-form-urlencoded": form } },
    });
    let api = Api::with("patch /p", operation, json!({}));
    api.project.edit("shared = true", "shared = true\nbind.account_id = 'mine'");
    assert!(!api.project.offer("api_it").unwrap().to_string().contains("account_id"));
    for arguments in [
        json!({ "body": { "owner": {}, "owner[account_id]": "2" } }),
        json!({ "body": { "owner": {}, "owner.accountId": "2" } }),
        json!({ "body": { "owner": {}, "Owner": "" } }),
        json!({ "body": { "owner": {}, "meta": { "owner[account_id]": "2" } } }),
        json!({ "body": { "owner": {}, "meta": { "owner": "" } } }),
        json!({ "body": { "owner": null } }),
        json!({ "filter": { "user": {} }, "x": { "user[account_id]": "2" } }),
        json!({ "filter": { "user": {} }, "x": { "user": "" } }),
    ] {
        api.project.try_tool("api_it", arguments).fails(1, "set by the host");
    }
    let sent = api.send(json!({ "filter": { "user": {} }, "body": { "owner": {}, "meta": { "k": 1 } } }));
    assert_eq!(
        [readable(&sent.line), readable(&sent.body)],
        ["PATCH /p?user[account_id]=mine", "owner[account_id]=mine&k=1"]
    );
}

#[test]
fn an_approved_form_is_sent_whatever_the_order_of_its_fields() {
    let api =
        Api::taking("post", "application/x-www-form-urlencoded", json!({ "schema": { "type": "object" } }));
    api.project.edit("'R2'", "'R4'");

    api.project.approve(&api.project.propose("api_it", json!({ "body": { "z": "1", "a": "2" } }))).done();
    assert!(["z=1&a=2", "a=2&z=1"].contains(&api.mock.only().body.as_str()));
}

#[test]
fn an_empty_list_clears_a_field_of_a_form_and_is_left_out_of_a_query() {
    let encoding = json!({ "csv": { "explode": false }, "json": { "contentType": "application/json" } });
    let media = json!({ "schema": { "type": "object" }, "encoding": encoding });
    let operation = json!({
        "parameters": [{ "name": "q", "in": "query", "schema": {} }],
        "requestBody": { "content": { "application/x-www-form-urlencoded": media } },
    });
    let body =
        json!({ "tags": [], "csv": [], "json": [], "card": { "blocked": [] }, "items": [{ "rates": [] }] });
    let sent = Api::with("patch /p", operation, json!({})).send(json!({ "q": [], "body": body }));
    assert_eq!(
        [sent.line, readable(&sent.body)],
        ["PATCH /p", "tags=&csv=&json=[]&card[blocked]=&items[0][rates]="]
    );

    let media = json!({ "schema": object(json!({ "tags": { "type": "array" } })) });
    let sent = Api::taking("patch", "multipart/form-data", media).send(json!({ "body": { "tags": [] } }));
    assert!(sent.body.contains("name=\"tags\"\r\n\r\n\r\n--"), "{}", sent.body);
}

#[test]
fn each_level_of_a_nested_list_has_its_own_collection_format() {
    let document = "swagger: '2.0'
paths:
  /g/{path}:
    post:
      operationId: it
      consumes: [application/x-www-form-urlencoded]
      parameters:
        - { name: path, in: path, required: true, type: array, items: { type: array, collectionFormat: ssv } }
        - { name: deep, in: query, type: array, collectionFormat: pipes, items: { type: array, collectionFormat: tsv, items: { type: array } } }
        - { name: rows, in: formData, type: array, collectionFormat: multi, items: { type: array, collectionFormat: pipes } }";
    let rows = json!([[1, 2], [3]]);
    let arguments = json!({ "path": rows, "deep": [[[1, "a,b"], [2]], [[3]]], "body": { "rows": rows } });
    let sent = Api::of(document).send(arguments.clone());
    assert_eq!([sent.line, sent.body], ["POST /g/1%202,3?deep=1,a%2Cb%092%7C3", "rows=1%7C2&rows=3"]);

    let multipart = document.replace("application/x-www-form-urlencoded", "multipart/form-data");
    let sent = Api::of(&multipart).send(arguments);
    assert!(
        ["1|2", "3"].iter().all(|row| sent.body.contains(&format!("\"rows\"\r\n\r\n{row}\r\n"))),
        "{}",
        sent.body
    );
}
