//! Keys, delegation, custom authenticators, and none at all.

use ambit::{
    Error, ErrorCode, Identity, Reason,
    auth::{Authenticator, Principal, async_trait},
};
use reqwest::Method;
use serde_json::json;
use tokio::net::TcpListener;

use crate::support::{BACKEND_KEY, KEY, Reply, Served, assert_says, in_memory, mistakes, with_keys};

#[tokio::test]
async fn only_the_open_routes_need_no_credential() {
    let served = Served::with("").await;
    for path in ["/health", "/ready", "/version", "/openapi.json", "/.well-known/oauth-protected-resource"] {
        Reply::to(served.get(path)).await.ok();
    }
    let closed = [
        (Method::GET, "/tools"),
        (Method::GET, "/metrics"),
        (Method::POST, "/tools/probe_whoami"),
        (Method::POST, "/mcp"),
        (Method::GET, "/capabilities/probe/any"),
    ];
    for (method, path) in closed {
        Reply::to(served.request(method, path)).await.refused(401, "unauthorized");
    }
}

#[tokio::test]
async fn a_key_signs_in_by_either_header_and_only_whole() {
    let served = Served::with("").await;
    let with = |headers: &[(&str, &str)]| {
        Reply::to(
            headers.iter().fold(served.post("probe_whoami"), |to, (name, value)| to.header(*name, *value)),
        )
    };
    for header in [("x-api-key", KEY), ("authorization", &format!("bearer  {KEY}"))] {
        let caller = with(&[header]).await.value();
        assert_eq!(
            json!([caller["user"], caller["tenant"], caller["roles"]]),
            json!(["ana", "a", ["reader"]])
        );
    }
    let refused: [&[_]; 5] = [
        &[("x-api-key", &KEY[1..])],
        &[("x-api-key", "")],
        &[("authorization", &format!("Basic {KEY}"))],
        &[("x-api-key", KEY), ("x-api-key", BACKEND_KEY)],
        &[("x-api-key", KEY), ("authorization", &format!("Bearer {BACKEND_KEY}"))],
    ];
    for headers in refused {
        with(headers).await.refused(401, "unauthorized");
    }
}

#[tokio::test]
async fn attributes_come_from_a_keys_entry_or_from_a_delegating_backend() {
    let regional = BACKEND_KEY.replace('0', "7");
    let served = Served::with(&format!(
        "[[auth.keys]]\nkey = '{regional}'\nuser = 'eu'\nroles = ['reader']\ndelegate = true\nattributes.region = 'eu'\n\
         [[rules]]\neffect = 'deny'\nwhen = 'has(caller.attributes.locked)'"
    ))
    .await;
    let ask = |key: &str, attributes: &str| {
        let request = served.post("probe_whoami").bearer_auth(key).header("ambit-roles", "reader");
        Reply::to(request.header("ambit-attributes", attributes))
    };
    let named = r#"{"region": "us", "teams": [1, "b"], "lead": true, "none": null}"#;
    let expected = json!({ "lead": "true", "region": "eu", "teams": ["1", "b"] });
    assert_eq!(ask(&regional, named).await.value()["attributes"], expected);
    ask(&regional, r#"{"locked": true}"#).await.refused(403, "policy_denied");
    ask(KEY, "{}").await.refused(403, "delegation_denied");
    let long = format!(r#"{{"a": "{}"}}"#, "x".repeat(9000));
    for wrong in [
        "[]",
        "region=eu",
        r#"{"a": {"b": 1}}"#,
        r#"{"a b": 1}"#,
        r#"{"a": 123456789012345678901234}"#,
        &long,
    ] {
        ask(&regional, wrong).await.refused(400, "malformed_request");
    }
}

#[tokio::test]
async fn weak_and_repeated_keys_are_refused_without_being_shown() {
    let entry = |key: &str| format!("[[auth.keys]]\nuser = 'u'\nkey = '{key}'\n");
    let keys = ["hunter2", &"a".repeat(40), "changeme-changeme-changeme-12345", KEY, KEY];
    let found = mistakes(in_memory(&keys.map(entry).concat())).await;
    assert_says(&found, &["fewer than 32", "repeats itself", "the same key"]);
    assert_eq!(found.matches("it is weak").count(), 3);
    assert!(keys.iter().all(|key| !found.contains(key)), "{found}");
}

#[tokio::test]
async fn a_weak_key_is_refused_also_if_only_its_hash_is_configured() {
    let of_test = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08";
    let served = Served::with(&format!("[[auth.keys]]\nuser = 'u'\nsha256 = '{of_test}'")).await;
    Reply::to(served.get("/tools").bearer_auth("test")).await.refused(401, "unauthorized");
}

#[tokio::test]
async fn a_delegate_names_its_caller_within_its_own_roles() {
    let served = Served::with("").await;
    let named = || served.call_for("b", "probe_whoami").header("ambit-user", "zoë".as_bytes());
    let caller = Reply::to(named().header("ambit-roles", "writer, reader")).await.value();
    assert_eq!(
        json!([caller["user"], caller["tenant"], caller["roles"]]),
        json!(["zoë", "b", ["reader", "writer"]])
    );
    assert_eq!(Reply::to(named()).await.value()["roles"], json!([]), "a forgotten header grants nothing");
    Reply::to(named().header("ambit-roles", "reader,operator")).await.refused(403, "delegation_denied");
    Reply::to(named().header("ambit-tenant", "c")).await.refused(400, "malformed_request");
    Reply::to(served.call_for("", "probe_whoami")).await.refused(400, "malformed_request");
}

#[tokio::test]
async fn nobody_else_names_a_caller_and_a_tenants_delegate_stays_in_it() {
    let key = format!("own-{BACKEND_KEY}");
    let served =
        Served::with(&format!("[[auth.keys]]\nkey = '{key}'\nuser = 'u'\ntenant = 'a'\ndelegate = true"))
            .await;
    for (name, value) in [("ambit-tenant", "a"), ("ambit-user", "ana"), ("ambit-roles", "")] {
        Reply::to(served.call("probe_whoami").header(name, value)).await.refused(403, "delegation_denied");
    }
    let own = |name, value| Reply::to(served.post("probe_whoami").bearer_auth(&key).header(name, value));
    assert_eq!(own("ambit-user", "bo").await.value()["tenant"], "a");
    own("ambit-tenant", "b").await.refused(403, "delegation_denied");
}

#[tokio::test]
async fn anyone_may_name_a_time_zone() {
    let served = Served::with("").await;
    let zoned = |zone| Reply::to(served.call("probe_whoami").header("ambit-time-zone", zone));
    assert_eq!(zoned("Asia/Kolkata").await.value()["zone"], "Asia/Kolkata");
    zoned("Mars/Olympus").await.refused(400, "malformed_request");
}

#[tokio::test]
async fn metrics_are_never_served_to_a_tenant() {
    let served = Served::with("").await;
    Reply::to(served.get("/metrics").bearer_auth(KEY)).await.refused(403, "operator_only");
    let operator = || served.get("/metrics").bearer_auth(BACKEND_KEY);
    Reply::to(operator().header("ambit-user", "bo")).await.refused(403, "operator_only");
    Reply::to(operator()).await.ok();
}

struct Sessions;

#[async_trait]
impl Authenticator for Sessions {
    async fn authenticate(&self, credential: &str) -> Result<Option<Principal>, Error> {
        match credential {
            "open" => Ok(Some(Principal::new(Identity::new("visitor".parse().unwrap())))),
            "down" => Err(Error::new(Reason::new(ErrorCode::UpstreamError, "sessions_down"), "Try later.")),
            "fatal" => panic!("a private detail"),
            _ => Ok(None),
        }
    }
}

#[tokio::test]
async fn a_programs_authenticator_follows_the_configured_ones() {
    let served = Served::new(with_keys("").authenticator(Sessions)).await;
    let with = |credential| Reply::to(served.post("probe_whoami").bearer_auth(credential));
    assert_eq!(with(KEY).await.value()["user"], "ana");
    assert_eq!(with("open").await.value()["user"], "visitor");
    with("closed").await.refused(401, "unauthorized");
    with("down").await.refused(502, "sessions_down");
    with("fatal").await.refused(500, "internal_error");
}

#[tokio::test]
async fn without_authentication_only_this_machine_is_answered() {
    const OFF: &str = "[auth.anonymous]\ntenant = 'a'";
    let served = Served::new(in_memory(OFF)).await;
    assert_eq!(Reply::to(served.post("probe_whoami")).await.value()["tenant"], "a");
    assert!(Reply::to(served.get("/openapi.json")).await.ok().get("security").is_none());
    Reply::to(served.get("/tools").header("host", "rebound.example.com")).await.refused(403, "origin_denied");

    let (host, everywhere) =
        (in_memory(OFF).assemble().await.unwrap(), TcpListener::bind("0.0.0.0:0").await.unwrap());
    assert_says(&host.serve_http(everywhere, async {}).await.unwrap_err().to_string(), &["loopback"]);
    assert_says(&mistakes(with_keys(OFF)).await, &["turns authentication off"]);
    assert_says(
        &mistakes(in_memory(&format!("server.trusted_proxies = 1\n{OFF}"))).await,
        &["behind a proxy"],
    );
}
