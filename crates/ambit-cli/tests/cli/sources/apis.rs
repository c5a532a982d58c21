//! Operations that are declared by hand, and what becomes of their requests.

use std::{io::Write, thread, time::Duration};

use flate2::{Compression, write::GzEncoder};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::SECRET;
use crate::support::{KEY, Mock, Project, eventually, json_reply, reply};

fn shop(url: &str) -> Project {
    Project::of_sources(&format!(
        "[http.shop]
        url = '{url}/v1/{{caller.tenant}}/'
        allow_private = true
        timeout_ms = 3000
        headers = {{ Authorization = 'Bearer ${{TOKEN}}', X-User = '{{caller.user}}' }}
        query.org = '{{caller.tenant}}'
        bind.owner_id = '{{caller.tenant}}'
        [http.shop.operations.get]
        path = '/items/{{id}}'
        parameters = {{ id.type = 'string', q.type = 'string', filter.type = 'object', ownerId.type = 'integer' }}
        [http.shop.operations.create]
        method = 'post'
        path = '/items/{{id}}'
        parameters.id.type = 'string'
        body = {{ type = 'object', properties = {{ name.type = 'string', extra.type = 'object', owner_id.type = 'integer' }} }}"
    ))
}

fn item(id: &str) -> Value {
    json!({ "id": id, "body": {} })
}

fn idempotent(project: Project) -> Project {
    project.edit("method = 'post'", "method = 'post'\nidempotency_header = 'Idempotency-Key'");
    project
}

#[test]
fn the_host_adds_its_part_and_no_argument_can_change_that() {
    let api = Mock::start(|request, _| {
        json_reply(200, &json!({ "id": 9_007_199_254_740_993_u64, "echo": request.header("authorization") }))
    });
    let project = shop(&api.url);
    let offer = project.offer("shop_get").unwrap();
    assert_eq!(
        (&offer["security"]["risk"], offer["inputSchema"]["properties"].get("ownerId")),
        (&json!("R1"), None)
    );

    let result = project.result(
        "shop_get",
        json!({ "id": "@x?y#z%2e {id}", "q": "a&org=2\r\nX: y", "filter": { "size": 1 } }),
    );
    assert_eq!(
        result,
        json!({ "status": 200, "body": { "id": "9007199254740993", "echo": "[redacted]" }, "truncated": false })
    );
    let sent = api.only();
    assert_eq!(
        sent.line,
        "GET /v1/1/items/%40x%3Fy%23z%252e%20%7Bid%7D?q=a%26org%3D2%0D%0AX%3A%20y&size=1&ownerId=1&org=1"
    );
    assert_eq!(
        (sent.header("authorization"), sent.header("x-user")),
        (Some(&*format!("Bearer {SECRET}")), Some("local"))
    );

    let ids = ["..", ".", "", "a/b", "..\\x"].map(|id| json!({ "id": id }));
    let filters = ["org", "ORG[]", "owner-id", "ownerId[ne]", "q"]
        .map(|name| json!({ "id": "1", "filter": { name: 2 } }));
    for arguments in ids.into_iter().chain(filters).chain([json!({ "id": "1", "ownerId": 2 })]) {
        project.try_tool("shop_get", arguments).fails(1, "invalid_arguments");
    }
    for body in [
        json!({ "owner_id": 2 }),
        json!({ "extra": { "deep": [{ "OwnerID": 2 }] } }),
        json!({ "admin": true }),
    ] {
        project.try_tool("shop_create", json!({ "id": "1", "body": body })).fails(1, "invalid_arguments");
    }
    for (flags, reason) in [("", "tenant_required"), ("--tenant ..", "invalid_arguments")] {
        project.ambit(&format!("call shop_get - {flags}"), &json!({ "id": "1" })).fails(1, reason);
    }
    assert!(api.take().is_empty());

    project.edit("path = '/items/{id}'", "path = '/items/{id}'\nencoded_slashes = true");
    project.result("shop_get", json!({ "id": "a/b" }));
    assert!(api.only().line.starts_with("GET /v1/1/items/a%2Fb?"));
}

#[test]
fn a_write_waits_with_its_exact_request_and_is_then_sent_once() {
    let api = Mock::start(|_, _| reply(204, "", ""));
    let project = shop(&api.url);
    let approval = project.propose("shop_create", json!({ "id": "7", "body": { "name": "Pen" } }));
    let headers = json!({ "Authorization": "[redacted]", "X-User": "local", "Content-Type": "application/json", "Accept": "application/json, */*;q=0.5" });
    let (url, body) = (format!("{}/v1/1/items/7?org=1", api.url), json!({ "name": "Pen", "owner_id": 1 }));
    assert_eq!(
        approval["preview"],
        json!({ "method": "POST", "url": url, "headers": headers, "body": body })
    );
    assert!(api.take().is_empty());

    assert_eq!(project.approve(&approval).done().json()["result"]["status"], 204);
    let sent = api.only();
    assert_eq!(
        (&*sent.line, &sent.body, sent.header("x-user")),
        ("POST /v1/1/items/7?org=1", &body.to_string(), Some("local"))
    );
}

#[test]
fn egress_ends_at_the_origin() {
    let elsewhere = Mock::start(|_, _| reply(200, "", ""));
    let away = format!("location: {}/\r\n", elsewhere.url);
    let api =
        Mock::start(move |request, _| match request.line.split(['/', '?']).nth(4).unwrap_or_default() {
            "away" => reply(307, &away, ""),
            "near" => reply(307, "location: /there\r\n", ""),
            "loop" => reply(302, "location: loop\r\n", ""),
            _ => reply(200, "", "there"),
        });
    let project = shop(&api.url.replace("127.0.0.1", "localhost"));
    let mut proxied = project.with_token(r#"call shop_get {"id":"near"} --tenant 1"#);
    assert!(proxied.env("HTTP_PROXY", &elsewhere.url).output().unwrap().status.success());
    for id in ["away", "loop"] {
        project.try_tool("shop_get", json!({ "id": id })).fails(1, "egress_denied");
    }
    project.approve(&project.propose("shop_create", item("away"))).fails(1, "egress_denied");
    api.take();

    project.edit("allow_private", "allow_link_local");
    project.try_tool("shop_get", json!({ "id": "1" })).fails(1, "allow_private = true");
    project.edit("localhost", "0x7f.1");
    project.has_mistakes(&["allow_private = true"]);
    assert!(api.take().is_empty() && elsewhere.take().is_empty());
}

#[test]
fn every_reply_gets_a_bounded_and_clear_result() {
    let mut bomb = GzEncoder::new(Vec::new(), Compression::fast());
    bomb.write_all(&vec![b'a'; 8 << 20]).unwrap();
    let bomb = bomb.finish().unwrap();
    let api = Mock::start(move |request, _| match request.line.split(['/', '?']).nth(4).unwrap() {
        "bomb" => reply(200, "content-encoding: gzip\r\n", &bomb),
        "binary" => reply(200, "content-type: image/png\r\n", b"\x89PNG\0"),
        "latin" => reply(200, "content-type: text/plain; charset=ISO-8859-1\r\n", b"caf\xe9"),
        "deep" => reply(200, "", "[".repeat(126) + &"]".repeat(126)),
        "page" => reply(502, "content-type: text/html\r\n", "<html>".repeat(9999)),
        "refused" => json_reply(422, &json!({ "detail": "too late", "key": SECRET })),
        "missing" => reply(404, "", ""),
        _ => {
            thread::sleep(Duration::from_secs(20));
            Vec::new()
        }
    });
    let project = shop(&api.url);
    let get = |id: &str| project.try_tool("shop_get", json!({ "id": id }));
    let bomb = get("bomb").json()["result"].take();
    assert!(
        bomb["truncated"] == true && (200_000..=256 * 1024).contains(&bomb["body"].as_str().unwrap().len())
    );
    assert_eq!(get("binary").json()["result"]["contentType"], "image/png");
    assert_eq!(get("latin").json()["result"]["body"], "café");
    assert!(get("deep").json()["result"]["body"].is_string());
    assert_eq!(
        get("page").json()["error"]["message"],
        "The API answered 502 Bad Gateway, with an HTML page."
    );
    get("refused").fails(1, "too late");
    get("missing").fails(1, "upstream_not_found");
    project.edit("timeout_ms = 3000", "timeout_ms = 300");
    get("stalled").fails(1, "\"timeout\"");
}

/// It fails as the id says, the first time, or `always`.
fn flaky() -> Mock {
    Mock::start(|request, earlier| match request.line.split(['/', '?']).nth(4).unwrap() {
        "always" => reply(503, "", ""),
        "later" => reply(429, "retry-after: 600\r\n", ""),
        "refused" => reply(400, "", ""),
        "cut" => b"HTTP/1.1 201 X\r\ncontent-length: 99\r\n\r\n{".to_vec(),
        _ if earlier > 0 => reply(200, "", "done"),
        "lost" => Vec::new(),
        _ => reply(500, "", ""),
    })
}

#[test]
fn reads_retry_within_bounds() {
    let api = flaky();
    let project = shop(&api.url);
    for (id, status, attempts) in [
        ("lost", 0, 2),
        ("failed", 0, 2),
        ("always", 1, 3),
        ("cut", 1, 3),
        ("later", 1, 1),
        ("refused", 1, 1),
    ] {
        assert_eq!(
            (project.try_tool("shop_get", json!({ "id": id })).status, api.take().len()),
            (status, attempts),
            "{id}"
        );
    }
}

#[test]
fn a_write_is_repeated_only_under_its_effect_key() {
    let api = flaky();
    let write = |project: &Project, id| project.approve(&project.propose("shop_create", item(id)));
    let project = shop(&api.url);
    for (id, reason) in
        [("lost", "outcome_unknown"), ("failed", "outcome_unknown"), ("refused", "upstream_refused")]
    {
        write(&project, id).fails(1, reason);
        api.only();
    }
    assert_eq!(write(&project, "cut").done().json()["result"]["truncated"], true);
    api.only();

    let project = idempotent(project);
    let keys = ["lost", "failed"].map(|id| {
        write(&project, id).done();
        Vec::from_iter(api.take().iter().map(|sent| sent.header("idempotency-key").unwrap().to_owned()))
    });
    assert!(keys.iter().all(|keys| keys.len() == 2 && keys[0] == keys[1]) && keys[0] != keys[1], "{keys:?}");
    write(&project, "always").fails(1, "outcome_unknown");
}

#[test]
fn a_write_that_could_not_connect_is_known_not_to_have_happened() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let project = shop(&format!("http://{closed}"));
    project.approve(&project.propose("shop_create", item("1"))).fails(1, "nothing was changed");
}

#[test]
fn after_a_crash_only_an_idempotent_write_is_sent_again() {
    for (is_idempotent, meanwhile, status) in [
        (true, "", "completed"),
        (false, "", "needs_reconciliation"),
        (true, "cancelled", "needs_reconciliation"),
        (true, "denied", "needs_reconciliation"),
    ] {
        let api = Mock::start(|_, earlier| {
            thread::sleep(Duration::from_secs(if earlier == 0 { 20 } else { 0 }));
            reply(200, "", "")
        });
        let project = if is_idempotent { idempotent(shop(&api.url)) } else { shop(&api.url) }.with_key();
        project.edit("method = 'post'", "method = 'post'\nrisk = 'R2'");
        let mut server = project.serve(&[("TOKEN", SECRET)]);
        let call = server.post("/tools/shop_create", &item("1").to_string()).bearer_auth(KEY);
        thread::spawn(|| call.send());
        let first = eventually(|| api.peek().pop());
        server.stop(Signal::KILL);

        if meanwhile == "denied" {
            project.append("[[rules]]\neffect = 'deny'\nwhen = \"args.id == '1'\"");
        }
        if meanwhile == "cancelled" {
            project.json(&format!(
                "runs cancel {}",
                project.json("runs list")["runs"][0]["runId"].as_str().unwrap()
            ));
        }
        let _server = project.serve(&[("TOKEN", SECRET)]);
        eventually(|| (project.json("runs list")["runs"][0]["status"] == status).then_some(()));
        let sent = api.take();
        assert_eq!(sent.len(), if status == "completed" { 2 } else { 1 });
        assert!(sent.iter().all(|sent| sent.header("idempotency-key") == first.header("idempotency-key")));
    }
}

#[test]

fn every_mistake_is_named() {
    let project = Project::of_sources(
        "[http.a]
        url = 'https://{caller.tenant}.example.com'
        headers = { Host = 'x', 'a b' = 'x' }
        pick = ['x']
        operations.b = { path = '/x/{id}' }
        operations.c = { path = '/x', method = 'FETCH' }
        operations.d = { path = '/x', risk = 'R3' }
        [http.e]
        url = 'https://user:hunter22@example.com'
        openapi = 'https://example.com/openapi.json'",
    );
    project.has_mistakes(&[
        "belongs in the path",
        "sets this header itself",
        "no header can have",
        "with `openapi`",
        "no declared parameter",
        "`method` is one of",
        "cannot undo",
        "not in the URL",
        "nothing is fetched",
        "shared = true",
    ]);
}

#[test]
fn a_bound_name_is_hidden_and_filled_at_any_depth() {
    let api = Mock::start(|_, _| reply(200, "", ""));
    let card = "{ type = 'object', required = ['account_id'], properties = { account_id.type = 'string', n.type = 'integer' } }";
    let operation = |name: &str, body: &str| {
        format!("operations.{name} = {{ method = 'POST', path = '/', risk = 'R1', body = {body} }}\n")
    };
    let project = Project::of_sources(
        &[
            format!(
                "[http.a]\nurl = '{}'\nallow_private = true\nbind.account_id = '{{caller.tenant}}'\n",
                api.url
            ),
            operation("union", &format!("{{ anyOf = [{card}, {{ type = 'string' }}] }}")),
            operation("list", &format!("{{ type = 'array', items = {card} }}")),
            operation("nested", &format!("{{ required = ['card'], properties.card = {card} }}")),
        ]
        .concat(),
    );
    let (given, filled) = (json!({ "n": 1 }), json!({ "n": 1, "account_id": "1" }));
    for (tool, body, sent) in [
        ("union", given.clone(), filled.clone()),
        ("list", json!([given, given]), json!([filled, filled])),
        ("nested", json!({ "card": given }), json!({ "card": filled })),
    ] {
        assert!(!project.offer(&format!("a_{tool}")).unwrap().to_string().contains("account_id"));
        project.result(&format!("a_{tool}"), json!({ "body": body }));
        assert_eq!(api.only().body, sent.to_string());
    }
    for (tool, body) in [("a_union", json!("all")), ("a_list", json!([]))] {
        project.try_tool(tool, json!({ "body": body })).fails(1, "at least one object");
    }
    project.edit("required = ['card'], ", "");
    project.has_mistakes(&["nothing in its request names the tenant"]);
    project.edit("bind.account_id", "headers.T = '{caller.tenant}'\nbind.acount_id");
    project.has_mistakes(&["Did you mean `account_id`"]);
}
