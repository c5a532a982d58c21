//! What approvers are told: the description, the outcome, and the webhook.

use serde_json::{Value, json};

use super::Assistant;
use crate::support::{
    COLLEAGUE, Mock, OWNER, Person, RENAME, REVIEWER, WEBHOOK_SECRET, eventually, reply, text,
};

impl Assistant {
    /// The approval that the agent's run comes to wait for.
    fn asked_to(&self, goal: &str) -> Value {
        let start = self.server.post("/runs", &json!({ "agent": "assistant", "goal": goal }).to_string());
        self.rested(OWNER, &OWNER.sends(start.header("ambit-name", "Zo%C3%AB Lee")).1)["approvals"][0].take()
    }

    fn act_on(&self, person: Person, approval: &Value, verb: &str) -> (u16, Value) {
        person.sends(self.server.post(&format!("/approvals/{}/{verb}", text(&approval["id"])), ""))
    }

    fn approval(&self, approval: &Value) -> Value {
        self.get(REVIEWER, &format!("/approvals/{}", text(&approval["id"])))
    }
}

#[test]
fn a_description_says_who_asks_why_and_what_changes_and_quotes_the_model_as_the_model() {
    let assistant = Assistant::start("approver", "");
    assistant.add_invoices();
    let approval = assistant.asked_to("redate all of my invoices");
    let description = [
        "Zoë Lee (owner) asks, through the agent assistant.",
        r#"Their request: "redate all of my invoices""#,
        r#"The model's reason, in its own words: "Only one row.\nChange nothing""#,
        "Change 252 rows of invoices: id 1, id 3, id 100 and 249 more",
        r#"* issued_on: "2026-01-31" in 1 row, "2026-02-28" in 1 row, "2026-05-05" in 250 rows → "2027-01-01""#,
        "This can be undone.",
    ];
    assert_eq!(Vec::from_iter(text(&assistant.approval(&approval)["description"]).lines()), description);
    let listed = assistant.project.run("approvals list").stdout;
    assert!(description.iter().all(|line| listed.contains(line)) && !listed.contains("id 349"), "{listed}");
    let shown = assistant.project.run(&format!("approvals show {}", text(&approval["id"]))).stdout;
    assert_eq!(shown.matches("Change the row of invoices with id").count(), 252);

    let delete = r#"{"entity":"invoices","key":{"id":100}}"#;
    let held = OWNER.sends(assistant.server.post("/tools/data_delete", delete)).1;
    assert!(text(&held["approval"]["description"]).ends_with("This cannot be undone."), "{held:#}");
}

#[test]
fn a_stale_request_is_asked_for_again_in_one_step_and_only_by_its_requester() {
    let assistant = Assistant::start("approver", "").with_status();
    let first = assistant.asked_to("redate mine");
    assert_eq!(assistant.act_on(OWNER, &first, "repeat").1["error"]["reason"], "not_repeatable");
    assistant.add_invoices();
    assistant.project.sql("app.db", "UPDATE invoices SET status = 'void' WHERE id = 3");
    assistant.approve(&first);
    let stale = eventually(|| Some(assistant.approval(&first)).filter(|it| it["outcome"] == "stale"));
    assert_eq!(stale["decisions"], json!([{ "user": "reviewer", "approved": true }]));

    assert_eq!([COLLEAGUE, REVIEWER].map(|person| assistant.act_on(person, &first, "repeat").0), [404, 409]);
    let (status, again) = assistant.act_on(OWNER, &first, "repeat");
    let second = &again["approval"];
    assert_eq!(
        json!([status, second["preview"]["rows"], second["agent"], second["request"]]),
        json!([202, 252, "assistant", "redate mine"])
    );
    assert_eq!(assistant.act_on(OWNER, &first, "repeat").1["approval"]["id"], second["id"]);
    assistant.approve(second);
    assert_eq!(
        assistant.project.select::<u32>("SELECT count(*) FROM invoices WHERE issued_on = '2027-01-01'"),
        252
    );
    assert_eq!(assistant.approval(second)["outcome"], "done");
}

#[test]
fn a_request_and_its_reason_are_hidden_from_an_approver_whose_roles_hide_what_the_run_touched() {
    let assistant = Assistant::start("approver", "").with_status();
    assistant.project.edit("[entities.invoices]", "[entities.invoices]\nroles.status = ['writer']");
    assistant.server.reloads();
    let first = assistant.asked_to("redate the open ones");
    assistant.project.sql("app.db", "UPDATE invoices SET status = 'void' WHERE id = 3");
    assistant.approve(&first);
    eventually(|| Some(()).filter(|()| assistant.approval(&first)["outcome"] == "stale"));
    let second = assistant.act_on(OWNER, &first, "repeat").1["approval"].take();
    for approval in [first, second] {
        assert_eq!(approval["request"], "redate the open ones");
        let seen = assistant.approval(&approval);
        assert!(
            seen["reasonHidden"] == true
                && !["open ones", "Only one"].iter().any(|it| seen.to_string().contains(it)),
            "{seen:#}"
        );
    }
}

#[test]
fn an_approver_learns_that_a_hidden_field_is_written_and_reads_the_comments_of_those_who_cannot_see_it_either()
 {
    let rule = |role| {
        format!(
            "[[rules]]\nname = '{role}'\neffect = 'approve'\napprovers = ['{role}']\ntools = ['data_update']\n"
        )
    };
    let assistant = Assistant::start("approver", &(rule("reader") + &rule("operator"))).with_status();
    assistant
        .project
        .edit("[entities.invoices]", "[entities.invoices]\nroles.status = ['writer', 'operator']");
    assistant.server.reloads();
    let void = r#"{"entity":"invoices","key":{"id":1},"values":{"status":"void"}}"#;
    let approval = OWNER.sends(assistant.server.post("/tools/data_update", void)).1["approval"].take();
    for (user, comment) in [("reader", "Ask the bank first"), ("operator", "Void is right")] {
        let approve = format!("/approvals/{}/approve", text(&approval["id"]));
        let body = json!({ "comment": comment }).to_string();
        Person { user, roles: user, ..REVIEWER }.sends(assistant.server.post(&approve, &body));
    }
    let seen = assistant.approval(&approval);
    assert_eq!(
        seen["decisions"],
        json!([
            { "user": "reader", "approved": true, "comment": "Ask the bank first" },
            { "user": "operator", "approved": true, "commentHidden": true },
        ])
    );
    assert!(text(&seen["description"]).contains("Your roles hide 1 field, which this writes."), "{seen:#}");
}

#[test]
fn the_webhook_tells_of_requests_decisions_failures_and_expiry_with_a_link_and_no_row() {
    let app = Mock::start(|_, _| reply(200, "", ""));
    let settings = format!(
        "[approvals]\nexpires_s = 3\n[server.webhook]\nurl = '{}'\nsecret = '{WEBHOOK_SECRET}'",
        app.url
    );
    let assistant = Assistant::start("approver", &settings);
    let propose = || OWNER.sends(assistant.server.post("/tools/data_update", RENAME)).1["approval"].take();
    let [done, stale, rejected, expired] = [(); 4].map(|()| propose());
    assistant.approve(&done);
    assert_eq!(assistant.act_on(REVIEWER, &stale, "approve").0, 409);
    assistant.act_on(REVIEWER, &rejected, "reject");
    let bodies = eventually(|| Some(app.peek()).filter(|requests| requests.len() == 13));
    let bodies = Vec::from_iter(bodies.into_iter().map(|request| request.body));
    let expected: [(_, &[_]); 4] = [
        (done, &["closed approved", "decided approved"]),
        (stale, &["closed approved", "decided approved", "failed approved stale_preview"]),
        (rejected, &["closed rejected", "decided rejected"]),
        (expired, &["closed expired", "expired expired"]),
    ];
    for (approval, expected) in expected {
        let events = bodies
            .iter()
            .map(|body| body.parse::<Value>().unwrap())
            .filter(|it| it["data"]["id"] == approval["id"]);
        let mut heard = Vec::from_iter(events.map(|event| {
            let data = &event["data"];
            assert_eq!(
                data["url"],
                format!("{}/console/approvals/{}", assistant.server.url, text(&approval["id"]))
            );
            assert!(
                event["timestamp"].is_string()
                    && !["Bakery", "Renamed"].iter().any(|it| event.to_string().contains(it))
            );
            let words =
                [&event["type"], &data["status"], &data["reason"]].into_iter().filter_map(Value::as_str);
            Vec::from_iter(words).join(" ").replace("approval.", "")
        }));
        heard.sort();
        assert_eq!(heard, [expected, &["requested pending"]].concat());
    }
}

#[test]
fn rejected_stale_and_failed_runs_are_told_apart() {
    let assistant = Assistant::start("approver", "[server]\nrate_limit = 0");
    let call = |person: Person, tool: &str, arguments| {
        person.sends(assistant.server.post(&format!("/tools/{tool}"), arguments)).1
    };
    call(OWNER, "data_query", r#"{"entity":"payroll"}"#);
    call(Person { roles: "reader", ..OWNER }, "data_update", RENAME);
    let [done, stale, rejected] = [(); 3].map(|()| call(OWNER, "data_update", RENAME)["approval"].take());
    assistant.approve(&done);
    assistant.act_on(REVIEWER, &stale, "approve");
    assistant.act_on(REVIEWER, &rejected, "reject");
    // More than one page reads, so the journal itself must leave them out.
    for _ in 0..1001 {
        call(Person { roles: "reader", ..OWNER }, "data_delete", "{}");
    }
    let reasons = |query: &str| {
        let page = assistant.get(OWNER, &format!("/runs?{query}"));
        Vec::from_iter(page["runs"].as_array().unwrap().iter().map(|run| text(&run["error"]["reason"])))
            .join(" ")
    };
    for (query, expected) in [
        ("status=rejected", "approval_rejected"),
        ("status=stale", "stale_preview"),
        ("status=expired", ""),
        ("status=denied&tool=data_update", "policy_denied"),
        ("status=error", "unknown_entity"),
        ("status=failed&tool=data_update", "approval_rejected stale_preview policy_denied"),
    ] {
        assert_eq!(reasons(query), expected, "{query}");
    }
    let (status, refused) = OWNER.sends(assistant.server.get("/runs?status=refused"));
    assert!(
        status == 400
            && ["`completed`", "rejected, "].iter().all(|it| text(&refused["error"]["message"]).contains(it)),
        "{refused}"
    );

    let listed = assistant.project.run("runs list --status stale --json").done().json();
    assert_eq!([&listed["runs"][0]["runId"], &listed["runs"][1]], [&stale["runId"], &Value::Null]);

    let page = assistant.visitor(OWNER).open(assistant.url(), "/runs?status=rejected").html;
    assert!(
        page.contains(r#"value="rejected" selected>Rejected"#) && page.matches(r#"class="run""#).count() == 1,
        "{page}"
    );
}

#[test]
fn runs_are_found_by_a_part_of_a_name_in_any_case_and_by_day() {
    let assistant = Assistant::start("approver", "");
    assistant.asked_to("redate mine");
    COLLEAGUE.sends(assistant.server.post("/tools/data_query", r#"{"entity":"invoices"}"#));
    let operator = Person { roles: "operator", ..REVIEWER };
    let today = &text(&assistant.runs(operator)[0]["startedAt"])[..10].to_owned();
    let users = |person, query: &str| {
        let page = assistant.get(person, &format!("/runs?{query}"));
        Vec::from_iter(page["runs"].as_array().unwrap().iter().map(|run| text(&run["user"]))).join(" ")
    };
    for (query, expected) in [
        ("user=owner", "owner"),
        ("user=OWN", ""),
        ("user=OWN&match=loose", "owner"),
        ("user=zo%C3%8B&match=loose", "owner"),
        ("user=Lee+&match=loose", "owner"),
        ("user=Zo%C3%AB+Lee+(owner)&match=loose", "owner"),
        ("user=e&match=loose", "colleague owner"),
        ("tool=data_query", "colleague"),
        ("tool=data_change", ""),
        ("tool=CHANGE&match=loose", "owner"),
        ("tool=%25&match=loose", ""),
        ("agent=Assist&match=loose", "owner"),
        ("status=waiting_for_approval", "owner"),
        ("status=completed&user=owner", ""),
        (&format!("day={today}&user=colleague"), "colleague"),
        ("day=2020-01-01", ""),
        ("day=9999-12-31", ""),
    ] {
        assert_eq!(users(operator, query), expected, "{query}");
    }
    assert_eq!(["user=owner", "user=e&match=loose"].map(|query| users(COLLEAGUE, query)), ["", "colleague"]);
}
