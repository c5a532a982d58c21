//! JSON Web Tokens, with real signatures.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::{Jwks, Reply, Revision, Served, Signer, assert_says, eventually, in_memory, mistakes};

const ISSUER: &str = "https://login.example.com/";
const SECRET: &str = "shared-0123456789abcdefghijklmnopqrstuvwxyz";

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

/// Valid ones, with these changes. A null removes a claim.
fn claims(changes: Value) -> Value {
    let mut claims = json!({ "iss": ISSUER, "aud": "ambit", "sub": "ana", "exp": now() + 300 });
    let members = claims.as_object_mut().unwrap();
    members.extend(changes.as_object().unwrap().clone());
    members.retain(|_, value| !value.is_null());
    claims
}

async fn serve(settings: &str) -> Served {
    let jwt =
        format!("server.failed_sign_in_limit = 0\n[auth.jwt]\nissuer = '{ISSUER}'\naudience = 'ambit'\n");
    Served::new(in_memory(&(jwt + settings))).await
}

async fn trusting(jwks: &Jwks, settings: &str) -> Served {
    serve(&format!("algorithms = ['RS256', 'ES256']\njwks_url = '{}'\n{settings}", jwks.url)).await
}

async fn with_secret(settings: &str) -> Served {
    serve(&format!("algorithms = ['HS256']\nsecret = '{SECRET}'\n{settings}")).await
}

async fn whoami(served: &Served, signer: &Signer, key_id: &str, changes: Value) -> Reply {
    Reply::to(served.post("probe_whoami").bearer_auth(signer.sign(key_id, &claims(changes)))).await
}

#[tokio::test]
async fn every_fault_of_a_token_gets_the_same_401() {
    let (key, unlisted) = (Signer::rsa(), Signer::ecdsa());
    let jwks = Jwks::of(vec![json!({ "kty": "future" }), key.jwk("k"), unlisted.jwk("e")]).await;
    let served = serve(&format!("algorithms = ['RS256']\njwks_url = '{}'", jwks.url)).await;
    assert_eq!(whoami(&served, &key, "k", json!({ "aud": ["other", "ambit"] })).await.value()["user"], "ana");

    let public_key_as_secret = Signer::Shared(key.jwk("k")["n"].as_str().unwrap().into());
    let faults = [
        (&key, "k", json!({ "exp": now() - 120 })),
        (&key, "k", json!({ "exp": null })),
        (&key, "k", json!({ "nbf": now() + 120 })),
        (&key, "k", json!({ "aud": "ambit-staging" })),
        (&key, "k", json!({ "aud": null })),
        (&key, "k", json!({ "iss": "https://login.example.com" })),
        (&key, "k", json!({ "iss": null })),
        (&key, "k", json!({ "sub": null })),
        (&key, "k", json!({ "roles": { "reader": true } })),
        (&key, "unknown", json!({})),
        (&Signer::rsa(), "k", json!({})),
        (&Signer::Nobody, "k", json!({})),
        (&unlisted, "e", json!({})),
        (&public_key_as_secret, "k", json!({})),
    ];
    let absent = Reply::to(served.post("probe_whoami")).await;
    for (signer, key_id, changes) in faults {
        let reply = whoami(&served, signer, key_id, changes).await.refused(401, "unauthorized");
        assert_eq!(reply.json["error"]["message"], absent.json["error"]["message"]);
        assert_eq!(reply.header("www-authenticate"), absent.header("www-authenticate"));
    }
}

#[tokio::test]
async fn nested_and_namespaced_claims_make_the_caller() {
    let mapping = "claims = { tenant = 'https://example.com/org.id', roles = 'realm.roles', user = 'email' }";
    let (served, signer) = (with_secret(mapping).await, Signer::Shared(SECRET.into()));
    let changes = json!({
        "https://example.com/org": { "id": 42 },
        "realm": { "roles": ["writer"] },
        "email": "ana@example.com",
        "scope": "openid ledger:read",
    });
    let token = signer.sign("", &claims(changes));
    let caller = Reply::to(served.post("probe_ledger").bearer_auth(&token)).await.value();
    assert_eq!(
        json!([caller["user"], caller["tenant"], caller["roles"], caller["scopes"]]),
        json!(["ana@example.com", "42", ["writer"], ["ledger:read", "openid"]])
    );
    let naming = served.post("probe_whoami").bearer_auth(&token).header("ambit-tenant", "43");
    Reply::to(naming).await.refused(403, "delegation_denied");
    let tenantless = signer.sign("", &claims(json!({ "email": "bo@example.com" })));
    Reply::to(served.get("/metrics").bearer_auth(tenantless)).await.refused(403, "operator_only");
}

#[tokio::test]
async fn a_user_of_several_tenants_chooses_one_that_the_token_lists() {
    let mapping = "claims = { tenant = 'orgs', roles = 'orgs.{tenant}.roles', attributes.teams = 'orgs.{tenant}.teams' }";
    let served = with_secret(mapping).await;
    let token = |orgs: Value| Signer::Shared(SECRET.into()).sign("", &claims(json!({ "orgs": orgs })));
    let ask = |token: &str, headers: &[(&str, &str)]| {
        let request = served.post("probe_whoami").bearer_auth(token);
        Reply::to(headers.iter().fold(request, |request, (name, value)| request.header(*name, *value)))
    };
    let several = token(
        json!({ "a": { "roles": ["reader", "admin"], "teams": [1, 2] }, "b": { "roles": ["reader"] } }),
    );
    for (tenant, roles, attributes) in [
        ("a", json!(["admin", "reader"]), json!({ "teams": ["1", "2"] })),
        ("b", json!(["reader"]), json!({})),
    ] {
        let caller = ask(&several, &[("ambit-tenant", tenant)]).await.value();
        assert_eq!(
            json!([caller["tenant"], caller["roles"], caller["attributes"]]),
            json!([tenant, roles, attributes])
        );
    }
    ask(&several, &[]).await.refused(403, "tenant_required");
    ask(&several, &[("ambit-tenant", "c")]).await.refused(403, "delegation_denied");
    for more in [("ambit-roles", "admin"), ("ambit-attributes", "{}")] {
        ask(&several, &[("ambit-tenant", "b"), more]).await.refused(403, "delegation_denied");
    }
    assert_eq!(ask(&token(json!({ "b": { "roles": ["reader"] } })), &[]).await.value()["tenant"], "b");

    let page = served.get("/console/sign-in").send().await.unwrap();
    let cookie = page.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap().to_owned();
    let html = page.text().await.unwrap();
    let csrf = html.split(r#"name="csrf" value=""#).nth(1).unwrap().split('"').next().unwrap();
    let body = format!("csrf={csrf}&credential={several}");
    let choice =
        served.request(reqwest::Method::POST, "/console/sign-in").header("cookie", cookie).body(body);
    assert!(choice.send().await.unwrap().text().await.unwrap().contains(r#"name="tenant" value="b""#));
}

#[tokio::test]
async fn a_tenant_claim_may_be_a_list_and_is_never_a_description_of_one_tenant() {
    let (served, signer) = (with_secret("claims.tenant = 'orgs'").await, Signer::Shared(SECRET.into()));
    let ask = |orgs: Value, tenant| {
        let token = signer.sign("", &claims(json!({ "orgs": orgs, "roles": ["reader"] })));
        Reply::to(served.post("probe_whoami").bearer_auth(token).header("ambit-tenant", tenant))
    };
    assert_eq!(ask(json!([41, 42]), "42").await.value()["tenant"], "42");
    ask(json!({ "id": 42, "name": "Bakery" }), "id").await.refused(401, "unauthorized");
}

#[tokio::test]
async fn the_clock_tolerance_is_what_the_operator_set() {
    let (signer, just_expired) = (Signer::Shared(SECRET.into()), json!({ "exp": now() - 20 }));
    whoami(&with_secret("").await, &signer, "", just_expired.clone()).await.ok();
    whoami(&with_secret("clock_tolerance_s = 5").await, &signer, "", just_expired)
        .await
        .refused(401, "unauthorized");
}

#[tokio::test]
async fn keys_are_cached_and_follow_a_rotation() {
    let (old, new) = (Signer::rsa(), Signer::ecdsa());
    let jwks = Jwks::of(vec![old.jwk("old")]).await;
    let served = trusting(&jwks, "").await;
    for reply in join_all((0..8).map(|_| whoami(&served, &old, "old", json!({})))).await {
        reply.ok();
    }
    assert_eq!(jwks.fetches(), 1);

    jwks.publish(Some(vec![new.jwk("new")]));
    whoami(&served, &new, "new", json!({})).await.ok();
    whoami(&served, &old, "old", json!({})).await.refused(401, "unauthorized");
}

#[tokio::test]
async fn a_withdrawn_key_stops_working_at_the_next_refresh() {
    let key = Signer::ecdsa();
    let jwks = Jwks::of(vec![key.jwk("k")]).await;
    let served = trusting(&jwks, "jwks_refresh_s = 1").await;
    whoami(&served, &key, "k", json!({})).await.ok();
    jwks.publish(Some(Vec::new()));
    tokio::time::sleep(Duration::from_millis(1100)).await;
    whoami(&served, &key, "k", json!({})).await.refused(401, "unauthorized");
}

#[tokio::test]
async fn unknown_key_ids_cause_no_flood_of_fetches() {
    let key = Signer::ecdsa();
    let jwks = Jwks::of(vec![key.jwk("k")]).await;
    let (served, started) = (trusting(&jwks, "").await, std::time::Instant::now());
    for number in 0..100 {
        whoami(&served, &key, &number.to_string(), json!({})).await.refused(401, "unauthorized");
    }
    assert!(jwks.fetches() as u64 <= 2 + started.elapsed().as_secs() / 5, "{}", jwks.fetches());
    whoami(&served, &key, "k", json!({})).await.ok();
}

#[tokio::test]
async fn cached_keys_outlast_an_outage_which_degrades_readiness() {
    let key = Signer::ecdsa();
    let jwks = Jwks::of(vec![key.jwk("k")]).await;
    let served = trusting(&jwks, "jwks_refresh_s = 1").await;
    whoami(&served, &key, "k", json!({})).await.ok();
    jwks.publish(None);
    tokio::time::sleep(Duration::from_millis(1100)).await;
    whoami(&served, &key, "k", json!({})).await.ok();
    assert_eq!(Reply::to(served.get("/ready")).await.ok()["status"], "degraded");
    whoami(&trusting(&jwks, "").await, &key, "k", json!({})).await.refused(503, "signing_keys_unavailable");
}

#[tokio::test]
async fn a_401_leads_to_the_metadata_which_names_the_issuer() {
    let served = with_secret("").await;
    let challenge = Reply::to(served.get("/tools")).await;
    let (base, path) = (format!("http://{}", served.address), "/.well-known/oauth-protected-resource/mcp");
    assert_eq!(challenge.header("www-authenticate"), format!("Bearer resource_metadata=\"{base}{path}\""));
    let expected = json!({
        "resource": format!("{base}/mcp"),
        "bearer_methods_supported": ["header"],
        "authorization_servers": [ISSUER],
        "scopes_supported": ["ledger:read"],
    });
    assert_eq!(Reply::to(served.get(path)).await.ok(), expected);

    let served = with_secret("[auth]\nscopes_supported = ['api://ledger/use']").await;
    assert_eq!(Reply::to(served.get(path)).await.ok()["scopes_supported"], json!(["api://ledger/use"]));
}

#[tokio::test]
async fn entra_takes_both_issuer_forms_from_listed_applications() {
    const DIRECTORY: &str = "0a1b2c3d-0000-4000-8000-00000000abcd";
    let key = Signer::rsa();
    let jwks = Jwks::of(vec![key.jwk("k")]).await;
    let (url, id) = (&jwks.url, DIRECTORY.to_uppercase());
    let entra = format!(
        "[auth.entra]\ntenant_id = '{id}'\naudience = 'ambit'\napplications = ['app']\njwks_url = '{url}'"
    );
    let served = Served::new(in_memory(&entra)).await;
    let (first, second) = (
        format!("https://sts.windows.net/{DIRECTORY}/"),
        format!("https://login.microsoftonline.com/{DIRECTORY}/v2.0"),
    );
    let from = |issuer: &str, claim: &str, application: &str| {
        whoami(&served, &key, "k", json!({ "iss": issuer, claim: application, "oid": "o1", "scp": "a b" }))
    };
    for caller in [from(&first, "appid", "app").await.value(), from(&second, "azp", "app").await.value()] {
        assert_eq!(json!([caller["user"], caller["scopes"]]), json!(["o1", ["a", "b"]]));
    }
    from(&second, "azp", "other").await.refused(401, "unauthorized");
    from(&second, "unrelated", "app").await.refused(401, "unauthorized");
    from(&second.replace("abcd", "ffff"), "azp", "app").await.refused(401, "unauthorized");
}

#[tokio::test]
async fn the_audience_may_be_in_another_claim_and_is_still_required() {
    let key = Signer::Shared(SECRET.into());
    for claim in ["client_id", "azp"] {
        let served = with_secret(&format!("audience_claim = '{claim}'")).await;
        for aud in [json!(null), json!("a-bound-resource")] {
            whoami(&served, &key, "", json!({ "aud": aud, claim: "ambit" })).await.value();
        }
        for changes in [json!({}), json!({ claim: "Ambit" }), json!({ claim: "ambit", "sts": "pending" })] {
            whoami(&served, &key, "", changes).await.refused(401, "unauthorized");
        }
    }
}

#[tokio::test]
async fn a_missing_scope_is_answered_with_a_challenge_that_keeps_the_others() {
    let served = with_secret("").await;
    let token = Signer::Shared(SECRET.into()).sign("", &claims(json!({ "scope": "mail:send" })));
    let metadata = format!("http://{}/.well-known/oauth-protected-resource/mcp", served.address);
    let expected = format!(
        r#"Bearer error="insufficient_scope", scope="ledger:read mail:send", resource_metadata="{metadata}""#
    );
    let over_mcp =
        Revision::BOTH.map(|revision| served.mcp(revision, "tools/call", json!({ "name": "probe_ledger" })));
    for request in over_mcp.into_iter().chain([served.post("probe_ledger")]) {
        let reply = Reply::to(request.bearer_auth(&token)).await.refused(403, "scope_missing");
        assert_eq!(reply.header("www-authenticate"), expected);
    }
}

#[tokio::test]
async fn with_entra_the_advertised_scopes_are_the_resources() {
    let jwks = Jwks::of(vec![Signer::rsa().jwk("k")]).await;
    let cases = [
        ("", json!(["https://ai.example.com/mcp/ledger:read"])),
        ("auth.scopes_supported = []", json!(["https://ai.example.com/mcp/.default"])),
        (
            "auth.scopes_supported = ['api://0a1b/use', 'openid']",
            json!(["https://ai.example.com/mcp/use", "openid"]),
        ),
    ];
    for (setting, expected) in cases {
        let served = Served::new(in_memory(&format!(
            "server.public_url = 'https://ai.example.com'\n{setting}
            auth.entra = {{ tenant_id = '0a1b2c3d-0000-4000-8000-00000000abcd', audience = 'ambit', jwks_url = '{}' }}",
            jwks.url
        )))
        .await;
        let metadata = Reply::to(served.get("/.well-known/oauth-protected-resource/mcp")).await.ok();
        assert_eq!(
            json!([metadata["resource"], metadata["scopes_supported"]]),
            json!(["https://ai.example.com/mcp", expected])
        );
    }
}

#[tokio::test]
async fn unsafe_token_settings_are_all_refused() {
    let settings = "
        [auth.jwt]
        issuer = 'i'
        audience = ' '
        algorithms = ['RS256', 'HS256']
        jwks_url = 'http://login.example.com/keys'
        clock_tolerance_s = 3600
        [auth.entra]
        tenant_id = 'common'
        audience = 'a'
        applications = []";
    let wanted = ["it is blank", "go with `secret`", "over https", "at most 600", "GUID", "list client ids"];
    assert_says(&mistakes(in_memory(settings)).await, &wanted);
    let weak = "auth.jwt = { issuer = 'i', audience = 'a', algorithms = ['HS256'], secret = 'secret' }";
    assert_says(&mistakes(in_memory(weak)).await, &["it is weak"]);
}

#[tokio::test]
async fn clients_who_leave_during_a_fetch_do_not_use_the_fetches_up() {
    let key = Signer::ecdsa();
    let jwks = Jwks::of(vec![key.jwk("k")]).await;
    let served = trusting(&jwks, "").await;
    for _ in 0..3 {
        let _ = tokio::time::timeout(Duration::from_millis(15), whoami(&served, &key, "k", json!({}))).await;
    }
    whoami(&served, &key, "k", json!({})).await.ok();
}

#[tokio::test]
async fn a_rotation_is_followed_also_where_tokens_name_no_key() {
    let (old, new) = (Signer::ecdsa(), Signer::ecdsa());
    let jwks = Jwks::of(vec![old.jwk("old")]).await;
    let served = trusting(&jwks, "").await;
    whoami(&served, &old, "", json!({})).await.ok();
    jwks.publish(Some(vec![new.jwk("new")]));
    whoami(&served, &new, "", json!({})).await.ok();
}

#[tokio::test]
async fn readiness_shows_missing_keys_before_any_token_comes_and_recovers() {
    let jwks = Jwks::of(Vec::new()).await;
    let served = trusting(&jwks, "").await;
    let status = async || Reply::to(served.get("/ready")).await.ok()["status"].take();
    assert_eq!(status().await, "degraded");
    jwks.publish(Some(vec![Signer::ecdsa().jwk("k")]));
    eventually(async || status().await == "ready").await;
    let schemes = Reply::to(served.get("/openapi.json")).await.ok()["components"]["securitySchemes"].take();
    assert_eq!(schemes, json!({ "bearer": { "type": "http", "scheme": "bearer", "bearerFormat": "JWT" } }));
}
