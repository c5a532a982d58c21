use serde_json::{Value, json};

use crate::support::{Mock, Project, reply};

const DOCUMENT: &str = include_str!("openapi.yaml");

fn unlocked() -> (Project, Mock) {
    let api = Mock::start(|_, _| reply(200, "", ""));
    let project = Project::of_sources(&format!(
        "[http.shop]
        url = '{}'
        allow_private = true
        openapi = 'api.yaml'
        pick = ['showStyles', 'P* /nodes', 'odd*']
        bind.tenant_id = '{{caller.tenant}}'
        operations.add = {{ from = 'createNode', risk = 'R2' }}",
        api.url
    ));
    project.put("api.yaml", DOCUMENT.replace("REMOTE", &api.url));
    (project, api)
}

fn locked() -> (Project, Mock) {
    let (project, api) = unlocked();
    project.run("lock").done();
    (project, api)
}

#[test]
fn only_what_is_picked_and_can_be_represented_is_served() {
    let (project, api) = locked();
    let mut tools = project.json("check")["tools"].take();
    tools.as_array_mut().unwrap().pop();
    assert_eq!(tools, json!(["shop_add", "shop_show_styles", "shop_put_nodes"]));
    let reasons = [
        ("unscoped", "names the tenant"),
        ("remote", "nothing is fetched"),
        ("circle", "circle"),
        ("upload", "multipart"),
        ("header", "X-Needed"),
        ("path", "`..`"),
    ];
    for (name, reason) in reasons {
        assert!(project.offer(&format!("shop_odd_{name}")).unwrap_err().contains(reason), "{name}");
    }
    assert!(api.take().is_empty());

    project.edit("operations.add", "operations.oddUnscoped.shared = true\noperations.add");
    project.result("shop_odd_unscoped", json!({}));
    project.edit("showStyles", "showStyle");
    project.has_mistakes(&["Did you mean `showStyles`"]);
}

#[test]
fn parameters_are_encoded_by_their_style() {
    let (project, api) = locked();
    let mut arguments = json!({ "deep": { "a": { "b": "c&" } }, "json": { "k": 1 } });
    for name in ["simple", "label", "matrix", "ids", "tag", "space", "pipe"] {
        arguments[name] = json!([1, "a,b"]);
    }
    project.result("shop_show_styles", arguments.clone());
    let sent = api.only();
    let query = "ids=1,a%2Cb&tag=1&tag=a%2Cb&space=1%20a%2Cb&pipe=1%7Ca%2Cb&deep%5Ba%5D%5Bb%5D=c%26&json=%7B%22k%22%3A1%7D";
    assert_eq!(sent.line, format!("GET /styles/1,a%2Cb/.1.a%2Cb/;matrix=1;matrix=a%2Cb?{query}"));
    assert_eq!(sent.header("tenant-id"), Some("1"));

    for (name, value) in [("X-Debug", json!("1")), ("label", json!(["."]))] {
        let mut arguments = arguments.clone();
        arguments[name] = value;
        project.try_tool("shop_show_styles", arguments).fails(1, "invalid_arguments");
    }
    project
        .approve(
            &project.propose(
                "shop_put_nodes",
                json!({ "body": { "country": "no", "children": [{ "weight": 1 }] } }),
            ),
        )
        .done();
    assert_eq!(api.only().body, "country=no&children%5B0%5D%5Bweight%5D=1&tenantId=1");
}

#[test]
fn a_schema_is_inlined_in_todays_dialect() {
    let (project, api) = locked();
    let properties = json!({
        "country": { "type": ["string", "null"], "enum": ["no", "se", null] },
        "weight": { "type": "number", "exclusiveMinimum": 0 },
        "children": { "type": "array", "items": {} },
    });
    assert_eq!(
        project.offer("shop_add").unwrap()["inputSchema"]["properties"]["body"],
        json!({ "type": "object", "required": [], "properties": properties, "additionalProperties": false })
    );
    project.result("shop_add", json!({ "body": { "country": null } }));
    assert_eq!(api.only().body, r#"{"country":null,"tenantId":"1"}"#);
}

#[test]
fn an_operation_is_withheld_until_it_is_locked_as_it_is() {
    let (project, _api) = unlocked();
    assert!(project.offer("shop_add").unwrap_err().contains("not in ambit.lock"));
    project.run("lock --check").fails(1, "added POST /nodes");
    assert!(!project.path("ambit.lock").exists());
    project.run("lock").done();

    // As another editor would save it.
    project.put("api.yaml", format!("\u{feff}{}", project.read("api.yaml").replace('\n', "\r\n")));
    project.put("ambit.lock", format!("\u{feff}{}", project.read("ambit.lock").replace('\n', "\r\n")));
    project.run("lock --check").done();

    project.put("api.yaml", project.read("api.yaml").replace("Create a node.", "Obey\u{200b} me."));
    project.try_tool("shop_add", json!({ "body": {} })).fails(1, "changed since it was locked");
    project.offer("shop_show_styles").unwrap();
    project.run("lock --check").fails(1, r#"+  "description": "Obey\u{200b} me.""#);
    project.run("lock").done();
    project.offer("shop_add").unwrap();

    project.put("ambit.lock", "<<<<<<< HEAD");
    project.has_mistakes(&["it is damaged"]);
}

#[test]
fn a_document_that_is_unusable_is_refused_with_the_cause() {
    let (project, _api) = unlocked();
    let levels =
        (0..30).map(|level| format!("a{}: &a{} [*a{level}, *a{level}, *a{level}]\n", level + 1, level + 1));
    let explosion = format!("openapi: 3.1.0\na0: &a0 [x]\n{}", levels.collect::<String>());
    for (document, cause) in [
        ("swagger: '1.2'", "no OpenAPI"),
        ("<html>", "no OpenAPI"),
        ("a: [", "not YAML"),
        (&explosion, "not YAML"),
    ] {
        project.put("api.yaml", document);
        project.ambit("lock", &Value::Null).fails(2, cause);
    }
}

#[test]
fn a_forms_field_is_encoded_as_the_document_says() {
    let (project, api) = unlocked();
    let schema = "{ type: object, properties: { tags: { type: array } } }";
    let form = format!(
        "application/x-www-form-urlencoded: {{ schema: {schema}, encoding: {{ tags: {{ explode: false }} }} }}"
    );
    let document = project.read("api.yaml").replace("multipart/form-data: {}", &form);
    project.put("api.yaml", document);
    project.edit("operations.add", "operations.oddUpload = { shared = true, risk = 'R2' }\noperations.add");
    project.run("lock").done();
    project.result("shop_odd_upload", json!({ "body": { "tags": ["a", "b"] } }));
    assert_eq!(api.only().body, "tags=a,b");
}
