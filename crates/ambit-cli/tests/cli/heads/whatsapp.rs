//! WhatsApp, against a stand-in for the Cloud API.

use std::{collections::VecDeque, sync::Arc};

use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use parking_lot::Mutex;
use rustix::process::Signal;
use serde_json::{Value, json};
use sha2::Sha256;

use super::{Assistant, OWNER, text};
use crate::support::{KEY, Mock, WEBHOOK_SECRET, eventually, journal_under_test, json_reply, within};

const ROUTE: &str = "/channels/whatsapp";
const APP_SECRET: &str = "0123456789abcdef0123456789abcdef";
const OWNERS_PHONE: &str = "15550100001";
const OWNERS_OTHER_PHONE: &str = "15550100002";

pub(super) struct Cloud {
    api: Mock,
    /// The error codes that the next requests get.
    faults: Arc<Mutex<VecDeque<u32>>>,
    accepted: Arc<Mutex<Vec<Value>>>,
}

impl Cloud {
    pub(super) fn start() -> Self {
        let (faults, accepted) = (Arc::new(Mutex::new(VecDeque::new())), Arc::new(Mutex::new(Vec::new())));
        let shared = (faults.clone(), accepted.clone());
        let api = Mock::start(move |request, _| {
            let message: Value = request.body.parse().unwrap();
            let is_valid = request.line == "POST /v24.0/1234/messages"
                && request.header("authorization") == Some("Bearer access")
                && is_within_limits(&message);
            if let Some(code) = shared.0.lock().pop_front().or((!is_valid).then_some(100)) {
                return json_reply(400, &json!({ "error": { "code": code } }));
            }
            shared.1.lock().push(message);
            json_reply(200, &json!({ "messages": [{ "id": "wamid.sent" }] }))
        });
        Self { api, faults, accepted }
    }

    pub(super) fn settings(&self) -> String {
        format!(
            "[whatsapp]
            agent = 'assistant'
            phone_number_id = '1234'
            app_secret = '{APP_SECRET}'
            verify_token = 'verify'
            access_token = 'access'
            api_url = '{}/v24.0'
            senders = [
              {{ id = '+1 (555) 010-0001', user = 'owner', tenant = '1', roles = ['writer'] }},
              {{ id = '{OWNERS_OTHER_PHONE}', user = 'owner', tenant = '1', roles = ['writer'] }},
            ]",
            self.api.url
        )
    }

    /// Takes the next messages that it has accepted.
    #[track_caller]
    fn messages(&self, count: usize) -> Vec<Value> {
        eventually(|| (self.accepted.lock().len() >= count).then_some(()));
        self.accepted.lock().drain(..count).collect()
    }

    #[track_caller]
    pub(super) fn texts(&self, count: usize) -> Vec<String> {
        self.messages(count).iter().map(|message| text(&message["text"]["body"]).into()).collect()
    }
}

fn is_within_limits(message: &Value) -> bool {
    let fits =
        |text: &Value, max| text.as_str().is_some_and(|text| (1..=max).contains(&text.chars().count()));
    let (interactive, is_addressed) =
        (&message["interactive"], message["to"].is_string() || message["recipient"].is_string());
    let buttons_fit = |buttons: &Vec<Value>| {
        buttons.iter().all(|button| fits(&button["reply"]["id"], 256) && fits(&button["reply"]["title"], 20))
    };
    let content_fits = fits(&message["text"]["body"], 4096)
        || (fits(&interactive["body"]["text"], 1024)
            && interactive["action"]["buttons"].as_array().is_some_and(buttons_fit));
    message["messaging_product"] == "whatsapp" && is_addressed && content_fits
}

fn message(id: &str, kind: &str, content: Value) -> Value {
    json!({ "id": id, "from": OWNERS_PHONE, "timestamp": Timestamp::now().as_second().to_string(), "type": kind, kind: content })
}

pub(super) fn written(id: &str, text: &str) -> Value {
    message(id, "text", json!({ "body": text }))
}

fn pressed(id: &str, button: &Value) -> Value {
    message(id, "interactive", json!({ "type": "button_reply", "button_reply": button["reply"] }))
}

fn with(mut message: Value, member: &str, value: impl Into<Value>) -> Value {
    message[member] = value.into();
    message
}

/// Each item is an entry of its own. It is spaced, so that only the raw body fits the signature.
fn payload(list: &str, items: &[Value]) -> String {
    let entry = |item| json!({ "changes": [{ "field": "messages", "value": { "metadata": { "phone_number_id": "1234" }, list: [item] } }] });
    format!(
        "{:#}",
        json!({ "object": "whatsapp_business_account", "entry": Vec::from_iter(items.iter().map(entry)) })
    )
}

fn post(assistant: &Assistant, body: &str, secret: &str) -> u16 {
    let signature =
        Hmac::<Sha256>::new_from_slice(secret.as_bytes()).unwrap().chain_update(body).finalize().into_bytes();
    let request = assistant
        .server
        .post(ROUTE, body)
        .header("x-hub-signature-256", format!("sha256={}", hex::encode(signature)));
    request.send().unwrap().status().as_u16()
}

pub(super) fn deliver(assistant: &Assistant, messages: &[Value]) {
    assert_eq!(post(assistant, &payload("messages", messages), APP_SECRET), 200);
}

fn start(approver: &str, more: &str) -> (Cloud, Assistant) {
    let cloud = Cloud::start();
    let assistant = Assistant::start(approver, &format!("{}\n{more}", cloud.settings()));
    (cloud, assistant)
}

#[test]
fn only_the_verify_token_and_the_apps_signature_are_accepted() {
    let (cloud, assistant) = start("approver", "");
    let shake = |token| {
        assistant
            .server
            .get(&format!("{ROUTE}?hub.mode=subscribe&hub.verify_token={token}&hub.challenge=42"))
            .send()
            .unwrap()
    };
    assert_eq!((shake("verify").text().unwrap(), shake("guess").status().as_u16()), ("42".into(), 403));

    let forged = payload("messages", &[written("1", "Forged")]);
    assert_eq!(post(&assistant, &forged, "another secret"), 403);
    assert_eq!(assistant.server.post(ROUTE, &forged).send().unwrap().status(), 403);
    assert_eq!(post(&assistant, &forged.replace("1234", "999"), APP_SECRET), 200);
    deliver(&assistant, &[written("1", "Real")]);
    assert_eq!(cloud.texts(1), ["You said: Real"]);
}

#[test]
fn batches_are_answered_in_order_and_duplicates_once_across_errors_and_a_restart() {
    let (cloud, mut assistant) = start("approver", "");
    cloud.faults.lock().push_back(130_429);
    let batch = [
        written("1", "One"),
        written("1", "One"),
        written("2", "Two"),
        message("3", "reaction", json!({})),
        message("4", "image", json!({})),
    ];
    deliver(&assistant, &batch);
    assistant.server.logged("message", "a WhatsApp reply is not sent yet");
    assistant.restart(Signal::TERM);

    deliver(&assistant, &batch);
    deliver(&assistant, &[written("5", "Three")]);
    assert_eq!(
        cloud.texts(4),
        [
            "You said: One",
            "You said: Two",
            "Sorry, I can only read text. Could you type that?",
            "You said: Three"
        ]
    );
    assert_eq!(assistant.runs(OWNER).len(), 3);
}

#[test]
fn a_message_that_got_its_200_is_answered_after_a_crash() {
    let (cloud, mut assistant) = start("approver", "");
    cloud.faults.lock().push_back(131_000);
    deliver(&assistant, &[written("1", "One")]);
    assistant.server.stop(Signal::KILL);
    // The dead process may hold a lease of 15 seconds. Move it into the past instead of waiting for it.
    if journal_under_test().is_none() {
        assistant.project.sql(".ambit/journal.db", "UPDATE letters SET due_ms = due_ms - 15000");
    }
    assistant.server = assistant.project.serve(&[]);
    within(40, || (!cloud.accepted.lock().is_empty()).then_some(()));
    assert_eq!((cloud.texts(1), assistant.runs(OWNER).len()), (vec!["You said: One".into()], 1));
}

#[test]
fn a_long_answer_is_split_within_the_limit_and_loses_nothing() {
    let (cloud, assistant) = start("approver", "");
    let long = "word 🧾 ".repeat(1200);
    deliver(&assistant, &[written("1", long.trim())]);
    let parts = cloud.texts(3);
    assert!(parts[0].ends_with(' '));
    assert_eq!(parts.concat(), format!("You said: {}", long.trim()));
}

#[test]
fn a_button_works_once_and_only_for_the_sender_who_got_it() {
    let (cloud, mut assistant) = start("requester", "");
    deliver(&assistant, &[written("1", "rename *Renamed*")]);
    let asked = cloud.messages(1)[0]["interactive"].take();
    assert!(text(&asked["body"]["text"]).contains(r#""Sample Bakery" → "*Renamed*""#), "{asked}");
    let [approve, reject] = [0, 1].map(|index| &asked["action"]["buttons"][index]);
    let mut edited = reject.clone();
    edited["reply"]["id"] = text(&reject["reply"]["id"]).replace("reject", "approve").into();

    deliver(&assistant, &[with(pressed("2", approve), "from", OWNERS_OTHER_PHONE), pressed("3", &edited)]);
    assert_eq!(cloud.texts(2), ["That request is no longer open."; 2]);
    deliver(&assistant, &[written("4", "Approve")]);
    assert_eq!(
        (cloud.texts(1), assistant.account_name()),
        (vec!["You said: Approve".into()], "Sample Bakery".into())
    );

    assistant.restart(Signal::TERM);
    deliver(&assistant, &[with(pressed("5", approve), "from_user_id", "US.new")]);
    assert!(cloud.texts(1)[0].contains("Renamed") && assistant.account_name() == "*Renamed*");
    assistant.project.sql("app.db", "UPDATE accounts SET name = 'Sample Bakery'");
    deliver(
        &assistant,
        &[pressed("5", approve), pressed("6", approve), pressed("7", reject), written("8", "Bye")],
    );
    assert_eq!(
        cloud.texts(3),
        ["That request is no longer open.", "That request is no longer open.", "You said: Bye"]
    );
    assert_eq!(assistant.account_name(), "Sample Bakery");
}

#[test]
fn a_write_that_another_person_approves_has_no_buttons_and_is_reported_later() {
    let (cloud, assistant) = start("approver", "texts.waiting = 'Aguarde.'");
    deliver(&assistant, &[written("1", "rename Renamed")]);
    assert_eq!(cloud.texts(1), ["Aguarde."]);
    assistant.approve(&assistant.runs(OWNER)[0]["approvals"][0]);
    assert!(cloud.texts(1)[0].contains("Renamed"));
}

#[test]
fn the_apps_lookup_names_a_sender_and_an_unknown_one_reaches_no_model() {
    let app = Mock::start(|request, earlier| match request.body.contains("US.known") {
        _ if earlier == 0 => json_reply(500, &json!({})),
        true => json_reply(200, &json!({ "user": 4711, "tenant": 2, "roles": ["reader"], "scopes": null })),
        false => json_reply(404, &json!({})),
    });
    let (cloud, assistant) =
        start("approver", &format!("lookup = {{ url = '{}', secret = '{}' }}", app.url, WEBHOOK_SECRET));
    let from = |user: &str, id| with(with(written(id, "total"), "from", Value::Null), "from_user_id", user);

    deliver(&assistant, &[from("US.unknown", "1"), from("US.unknown", "2")]);
    assert_eq!(cloud.texts(1), ["Sorry, this number is not linked to an account."]);
    assert!(assistant.model.peek().is_empty() && app.peek()[0].header("webhook-signature").is_some());
    deliver(&assistant, &[from("US.known", "3")]);
    let answer = cloud.messages(1).remove(0);
    assert!(
        answer["recipient"] == "US.known" && text(&answer["text"]["body"]).contains("498.50"),
        "{answer}"
    );
}

#[test]
fn the_operator_sees_a_refusal_a_failed_status_and_a_closed_window() {
    let (cloud, assistant) = start("approver", &format!("[[auth.keys]]\nkey = '{}'\nuser = 'scraper'", KEY));
    let yesterday = (Timestamp::now().as_second() - 25 * 3600).to_string();
    deliver(&assistant, &[with(written("1", "Late"), "timestamp", yesterday)]);
    assert_eq!(assistant.server.logged("outcome", "window_closed")["level"], "error");
    assert!(cloud.api.peek().is_empty());

    cloud.faults.lock().push_back(131_026);
    deliver(&assistant, &[written("2", "Refused"), written("3", "Next")]);
    assert_eq!((cloud.texts(1), cloud.api.peek().len()), (vec!["You said: Next".into()], 2));
    let failed = json!({ "id": "wamid.sent", "status": "failed", "errors": [{ "code": 131_047 }] });
    assert_eq!(post(&assistant, &payload("statuses", &[failed]), APP_SECRET), 200);

    let read = |path| assistant.server.get(path).bearer_auth(KEY).send().unwrap().text().unwrap();
    eventually(|| read("/metrics").contains(r#"outcome="undelivered"} 2"#).then_some(()));
    eventually(|| read("/ready").contains("degraded").then_some(()));
}

#[test]
fn mistakes_in_its_settings_are_all_named() {
    let (_, assistant) = start("approver", "");
    for (old, new) in [
        ("'1234'", "'+1 555'"),
        (OWNERS_OTHER_PHONE, OWNERS_PHONE),
        ("agent = 'assistant'", "agent = 'nobody'\ntexts.approve = 'Yes, go ahead and do it'"),
    ] {
        assistant.project.edit(old, new);
    }
    let checked = assistant.project.run("check");
    for mistake in ["not the number itself", "earlier sender", "nobody", "1 to 20 characters"] {
        checked.fails(2, mistake);
    }
}

#[test]
fn markdown_becomes_whatsapps_formatting_and_the_model_knows_the_channel() {
    let (cloud, assistant) = start("approver", "");
    let cases = [
        ("**Due** *soon*, ***both***, ~~old~~", "*Due* _soon_, _*both*_, ~old~"),
        ("\n## The **total**\n- one\n\n1. two", "\n*The total*\n- one\n\n1. two"),
        (
            "[Pay](https://a.example/x_y) ![](https://b.example) [https://c.example](https://c.example)",
            "Pay (https://a.example/x_y) https://b.example https://c.example",
        ),
        ("\n\n| A | B |\n|---|--:|\n| **1** | 2 |\n\nEnd", "\n\nA | B\n*1* | 2\n\nEnd"),
        ("\n```sql\nSELECT **x**\n```", "\n```\nSELECT **x**\n```"),
        ("__bold__, __two words__ and ___both___", "*bold*, *two words* and _*both*_"),
        ("__init__.py a/__x__/b x.__y__() __a_b__ a*b*c", "__init__.py a/__x__/b x.__y__() __a_b__ a*b*c"),
        (r"snake\_case 2 \* 3 \[1\] \\ **a\_b** `a\_b`", r"snake_case 2 * 3 [1] \ *a_b* `a\_b`"),
        (r"C:\Users\_me \\host\share \d+\.\d+", r"C:\Users\_me \\host\share \d+\.\d+"),
        ("\n```\na\\_b **c:**d\n```", "\n```\na\\_b **c:**d\n```"),
        ("\n\n| a\\|b | c |\n|---|---|\n| 1 | 2 |", "\n\na|b | c\n1 | 2"),
        ("**Note:**text, **Total:**5, __Só:__é **ID**s", "*Note:* text, *Total:* 5, *Só:* é IDs"),
        ("**注意：**本文と**重要**です", "注意：本文と重要です"),
        ("x**2 と y**2 a**b**c", "x**2 と y**2 a**b**c"),
        (r"f(**a)**2 \*\*b:\*\*c", "f(**a)**2 **b:**c"),
        ("合計は**100円**です 2**3**4", "合計は100円です 2**3**4"),
        ("2*3*4 __init__ `**a**` a\\b <b> é", "2*3*4 __init__ `**a**` a\\b <b> é"),
    ];
    for (number, (markdown, expected)) in cases.into_iter().enumerate() {
        deliver(&assistant, &[written(&number.to_string(), &format!(". {markdown}"))]);
        let said = |text: &str| format!("You said: . {text}");
        assert_eq!(cloud.texts(1), [said(expected)]);
    }
    assert!(text(&assistant.last_prompt()["messages"][0]["content"]).contains("WhatsApp"));
}

#[test]
fn an_edit_is_answered_maintenance_is_waited_out_and_an_accounts_error_is_seen() {
    let (cloud, assistant) = start("approver", "");
    cloud.faults.lock().push_back(131_057);
    let edit =
        json!({ "original_message_id": "0", "message": { "type": "text", "text": { "body": "in March" } } });
    deliver(
        &assistant,
        &[
            message("1", "revoke", json!({ "original_message_id": "0" })),
            message("2", "edit", edit),
            message("3", "unsupported", json!({ "type": "edit" })),
        ],
    );
    let replies = cloud.texts(2);
    assert!(
        replies[0].ends_with("It now says:]\nin March") && replies[1].contains("cannot see edits"),
        "{replies:?}"
    );

    assert_eq!(post(&assistant, &payload("errors", &[json!({ "code": 130_429 })]), APP_SECRET), 200);
    assistant.server.logged("cause", "Meta reports a failure, with the code 130429");

    assistant.project.append("[whatsapp.texts]\napprove = 'OK'\nreject = 'ok '");
    assistant.project.run("check").fails(2, "two buttons with the same title");
}
