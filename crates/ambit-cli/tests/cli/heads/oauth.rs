//! Ambit as the authorization server of its MCP endpoint.

use std::{collections::HashMap, net::TcpListener};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use rustix::process::Signal;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::{Url, form_urlencoded::Serializer};

use super::{
    Assistant, BACKEND, COLLEAGUE, OWNER, Person, each,
    manual::start_app,
    text,
    visitor::{Seen, Visitor},
};
use crate::support::{Project, RENAME, Ran};

const SIGN_IN: &str = "[auth.oauth]\nsign_in_url = 'https://app.example.com/sign-in'";
const CALLBACK: &str = "https://client.example.com/done";
const VERIFIER: &str = "a-verifier-0123456789-0123456789-0123456789-0123";

fn form(fields: &[(&str, &str)]) -> String {
    Serializer::new(String::new()).extend_pairs(fields).finish()
}

fn redirect_query(seen: &Seen) -> HashMap<String, String> {
    let location = seen.headers.get("location").unwrap_or_else(|| panic!("{seen:#?}"));
    Url::parse(location.to_str().unwrap()).unwrap().query_pairs().into_owned().collect()
}

/// A registered client, and its user's browser.
struct Flow {
    assistant: Assistant,
    client_id: String,
    challenge: String,
}

impl Flow {
    fn start(more: &str) -> Self {
        let assistant = Assistant::start("requester", &format!("{SIGN_IN}\n{more}"));
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(VERIFIER));
        let mut flow = Self { assistant, client_id: String::new(), challenge };
        flow.client_id = text(&flow.register(CALLBACK)["client_id"]).into();
        flow
    }

    fn post(&self, path: &str, body: &str) -> Value {
        self.assistant.server.post(path, body).send().unwrap().text().unwrap().parse().unwrap_or_default()
    }

    fn register(&self, redirect: &str) -> Value {
        self.post(
            "/oauth/register",
            &json!({ "client_name": "Desk", "redirect_uris": [redirect] }).to_string(),
        )
    }

    /// A valid request, with these parameters replaced.
    fn request<'a>(&'a self, changes: &[(&'a str, &'a str)]) -> Vec<(&'a str, &'a str)> {
        let valid = [
            ("response_type", "code"),
            ("client_id", self.client_id.as_str()),
            ("redirect_uri", CALLBACK),
            ("code_challenge", self.challenge.as_str()),
            ("code_challenge_method", "S256"),
        ];
        Vec::from_iter(valid.iter().chain(changes).copied().collect::<HashMap<_, _>>())
    }

    /// The path, within the console, to which the app sends a browser that has this `state`.
    fn vouch(&self, person: Person, state: &str) -> String {
        let link = person
            .sends(self.assistant.server.post("/console/links", &json!({ "state": state }).to_string()))
            .1;
        text(&link["url"]).split_once("/console").unwrap().1.into()
    }

    fn consent_page(&self, person: Person, changes: &[(&str, &str)]) -> (Visitor, Seen) {
        let (url, mut browser) = (self.assistant.url(), Visitor::default());
        let to_app = browser.open(url, &format!("/authorize?{}", form(&self.request(changes))));
        let back = browser.open(url, &self.vouch(person, &redirect_query(&to_app)["state"]));
        let page = browser.open(url, &back.headers["location"].to_str().unwrap()["/console".len()..]);
        (browser, page)
    }

    fn decide(&self, person: Person, decision: &str, access: &str) -> HashMap<String, String> {
        let answer = self.request(&[("decision", decision), ("access", access)]);
        redirect_query(&self.consent_page(person, &[]).0.submit(self.assistant.url(), "/consent", &answer))
    }

    fn redeem(&self, code: &str, changes: &[(&str, &str)]) -> Value {
        let own = [("grant_type", "authorization_code"), ("code", code), ("code_verifier", VERIFIER)];
        self.post("/oauth/token", &form(&self.request(&[&own, changes].concat())))
    }

    fn connect(&self, person: Person, access: &str) -> Value {
        self.redeem(&self.decide(person, "allow", access)["code"], &[])
    }

    fn refresh(&self, tokens: &Value) -> Value {
        let token = text(&tokens["refresh_token"]);
        self.post(
            "/oauth/token",
            &form(&[
                ("grant_type", "refresh_token"),
                ("refresh_token", token),
                ("client_id", &self.client_id),
            ]),
        )
    }

    fn mcp(&self, tokens: &Value, method: &str, params: Value) -> (u16, Value) {
        let message = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        let request = self
            .assistant
            .server
            .post("/mcp", &message.to_string())
            .bearer_auth(text(&tokens["access_token"]));
        let response = request.header("accept", "application/json, text/event-stream").send().unwrap();
        let status = response.status().as_u16();
        let body = response.text().unwrap();
        (
            status,
            body.lines().find_map(|line| line.trim_start_matches("data: ").parse().ok()).unwrap_or_default(),
        )
    }

    fn works(&self, tokens: &Value) -> bool {
        self.mcp(tokens, "tools/list", json!({})).0 == 200
    }
}

#[test]
fn a_code_needs_its_verifier_client_and_redirect_and_works_once() {
    let flow = Flow::start("");
    let code = &flow.decide(OWNER, "allow", "read")["code"];
    let other_client = flow.register(CALLBACK)["client_id"].take();
    let wrong = [
        ("code_verifier", "another"),
        ("client_id", text(&other_client)),
        ("redirect_uri", "https://client.example.com/other"),
    ];
    for change in wrong {
        assert_eq!(flow.redeem(code, &[change])["error"], "invalid_grant", "{change:?}");
    }
    assert_eq!(
        flow.redeem(code, &[("resource", "https://other.example.com/mcp")])["error"],
        "invalid_target"
    );
    let tokens = flow.redeem(code, &[]);
    assert!(flow.works(&tokens));
    assert_eq!(flow.redeem(code, &[])["error"], "invalid_grant");
    assert!(!flow.works(&tokens));
}

#[test]
fn a_refresh_token_rotates_and_its_second_use_ends_the_connection() {
    let flow = Flow::start("");
    let first = flow.connect(OWNER, "read");
    let second = flow.refresh(&first);
    assert!(flow.works(&second) && second["refresh_token"] != first["refresh_token"]);
    assert_eq!(flow.refresh(&first)["error"], "invalid_grant");
    assert!(!flow.works(&second) && flow.refresh(&second)["error"] == "invalid_grant");
}

#[test]
fn a_token_works_only_at_this_servers_mcp_endpoint_and_outlives_a_restart() {
    let mut flow = Flow::start("[server]\npublic_url = 'http://localhost:1'");
    let tokens = flow.connect(OWNER, "write");
    for path in ["/tools", "/runs", "/conversations", "/connections"] {
        let request = flow.assistant.server.get(path).bearer_auth(text(&tokens["access_token"]));
        assert_eq!(request.send().unwrap().status(), 401, "{path}");
    }
    assert!(!flow.works(&json!({ "access_token": text(&tokens["refresh_token"]).replace("_rt_", "_at_") })));
    flow.assistant.restart(Signal::KILL);
    assert!(flow.works(&tokens));
    flow.assistant.project.edit("localhost:1", "localhost:2");
    flow.assistant.restart(Signal::KILL);
    assert!(!flow.works(&tokens));
}

#[test]
fn without_consent_to_writes_neither_a_tool_nor_an_agent_writes() {
    let flow = Flow::start("");
    assert_eq!(flow.decide(OWNER, "deny", "write")["error"], "access_denied");
    let offers_writes =
        |person, scope| flow.consent_page(person, &[("scope", scope)]).1.html.contains("make changes");
    let reader = Person { roles: "reader", ..OWNER };
    assert_eq!(
        [offers_writes(OWNER, "read write"), offers_writes(OWNER, "read"), offers_writes(reader, "write")],
        [true, false, false]
    );

    for (access, writes) in [("read", false), ("write", true)] {
        let tokens = flow.connect(OWNER, access);
        let tools = each(&flow.mcp(&tokens, "tools/list", json!({})).1["result"]["tools"], "name");
        assert_eq!(tools.to_string().contains("data_update"), writes);
        flow.mcp(
            &tokens,
            "tools/call",
            json!({ "name": "data_update", "arguments": RENAME.parse::<Value>().unwrap() }),
        );
        flow.mcp(
            &tokens,
            "tools/call",
            json!({ "name": "ask_assistant", "arguments": { "question": "rename Other" } }),
        );
        let waiting = flow.assistant.get(OWNER, "/approvals")["approvals"].take();
        assert_eq!(waiting.as_array().unwrap().len(), if writes { 2 } else { 0 });
    }
}

#[test]
fn a_connection_ends_by_its_client_its_user_or_the_backends_key() {
    let flow = Flow::start("");
    let all = [OWNER, OWNER, OWNER, COLLEAGUE].map(|person| flow.connect(person, "read"));
    let working = || all.each_ref().map(|tokens| flow.works(tokens));
    let revoke = |person: Person, body: Value| {
        person.sends(flow.assistant.server.post("/connections/revoke", &body.to_string())).1
    };

    flow.post("/oauth/revoke", &form(&[("token", text(&all[0]["refresh_token"]))]));
    let id = flow.assistant.get(OWNER, "/connections")["connections"][0]["id"].take();
    assert_eq!(revoke(COLLEAGUE, json!({ "id": id }))["revoked"], 0);
    revoke(OWNER, json!({ "id": id }));
    assert_eq!(working(), [false, false, true, true]);
    let (mut signed_in, _) = flow.consent_page(OWNER, &[]);
    revoke(OWNER, Value::Null);
    assert_eq!(working(), [false, false, false, true]);
    let page = signed_in.open(flow.assistant.url(), &format!("/consent?{}", form(&flow.request(&[]))));
    assert!(page.headers["location"].to_str().unwrap().starts_with("/console/sign-in"));
    assert!(flow.works(&flow.connect(OWNER, "read")));
    flow.assistant.project.edit(BACKEND, &BACKEND.replace('-', "-other-"));
    flow.assistant.server.reloads();
    assert!(!flow.works(&all[3]) && flow.refresh(&all[3])["error"] == "invalid_grant");
}

#[test]
fn a_users_seventeenth_connection_replaces_the_oldest() {
    let flow = Flow::start("");
    let all = Vec::from_iter((0..17).map(|_| flow.connect(OWNER, "read")));
    assert_eq!(all.iter().position(|tokens| flow.works(tokens)), Some(1));
    assert_eq!(all.iter().filter(|tokens| flow.works(tokens)).count(), 16);
}

#[test]
fn a_bad_request_is_shown_to_the_person_and_redirects_nowhere() {
    let flow = Flow::start("");
    for redirect in
        ["javascript:alert(1)", "http://client.example.com/done", "https://client.example.com/#part", "done"]
    {
        assert_eq!(flow.register(redirect)["error"], "invalid_redirect_uri", "{redirect}");
    }
    let mistakes = [
        ("client_id", "unknown"),
        ("redirect_uri", "https://client.example.com/done/more"),
        ("code_challenge_method", "plain"),
        ("code_challenge", ""),
        ("response_type", "token"),
        ("resource", "https://other.example.com/mcp"),
    ];
    for mistake in mistakes {
        let path = format!("/authorize?{}", form(&flow.request(&[mistake])));
        assert_eq!(Visitor::default().open(flow.assistant.url(), &path).status, 400, "{mistake:?}");
    }
}

#[test]
fn only_the_browser_that_set_out_is_signed_in_and_consent_needs_its_own_form() {
    let flow = Flow::start("");
    let url = flow.assistant.url();
    let to_app = Visitor::default().open(url, &format!("/authorize?{}", form(&flow.request(&[]))));
    let mut other = Visitor::default();
    assert_eq!(other.open(url, &flow.vouch(OWNER, &redirect_query(&to_app)["state"])).status, 403);
    assert!(!other.is_signed_in(url));

    let mut forged = Visitor { csrf: String::new(), ..flow.consent_page(OWNER, &[]).0 };
    assert_eq!(forged.submit(url, "/consent", &flow.request(&[("decision", "allow")])).status, 403);
}

#[test]
fn a_metadata_document_on_a_private_address_is_not_fetched() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let flow = Flow::start("");
    for host in ["127.0.0.1", "localhost"] {
        let id = format!("https://{host}:{}/client.json", listener.local_addr().unwrap().port());
        assert!(flow.consent_page(OWNER, &[("client_id", &id)]).1.html.contains("unknown_client"));
    }
    assert!(listener.accept().is_err());
}

#[test]
fn it_is_off_by_default_and_says_what_it_lacks() {
    let plain = Assistant::start("approver", "");
    assert_eq!(plain.server.get("/.well-known/oauth-authorization-server").send().unwrap().status(), 404);
    let project = Project::new();
    project.append(SIGN_IN);
    project.run("check").fails(2, "delegating key");
    project.edit("https://app", "http://app");
    project.run("check").fails(2, "https URL");
}

fn the_official_client_connects(certificate: &[&str]) {
    let project = Project::with_backend("requester");
    let app = start_app(&project);
    project.append(&format!("[auth.oauth]\nsign_in_url = '{}/ambit/sign-in'\nallow_private = true", app.url));
    let making = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout tls.key -out tls.pem -subj /CN=localhost \
        -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE";
    project.run_outsider("openssl", &Vec::from_iter(making.split_whitespace()));
    let server = project.serve(&[("SSL_CERT_FILE", "tls.pem")]);
    project.put("ambit-url", &server.url);
    Ran::of(project.node("oauth_client.mts").args([&server.url, &app.url]).args(certificate), b"").done();
    assert_eq!(project.select::<String>("SELECT name FROM accounts WHERE id = 1"), "Renamed");
}

#[test]
#[ignore = "needs Chromium and the official MCP client, which scripts/test installs"]
fn the_official_client_registers_reads_writes_refreshes_and_is_revoked() {
    the_official_client_connects(&[]);
}

#[test]
#[ignore = "needs Chromium and the official MCP client, which scripts/test installs"]
fn the_official_client_does_the_same_with_a_metadata_document() {
    the_official_client_connects(&["tls.pem", "tls.key"]);
}
