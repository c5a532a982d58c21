use std::{
    fs,
    io::{BufRead, BufReader},
    thread,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{
    Assistant, BACKEND, COLLEAGUE, MARKUP, NEIGHBOUR, OWNER, Person, REVIEWER, text, visitor::Visitor,
};
use crate::support::{KEY, Mock, Project, RENAME, Ran, client, eventually};

fn with_key(more: &str) -> Assistant {
    Assistant::start(
        "approver",
        &format!("{more}\n[[auth.keys]]\nkey = '{KEY}'\nuser = 'bot'\ntenant = '1'\nroles = ['reader']"),
    )
}

#[test]
#[ignore = "needs Chromium, which scripts/test installs"]
fn a_browser_signs_in_chats_approves_a_write_and_undoes_it() {
    let assistant = Assistant::start("approver", "");
    assistant
        .project
        .sql("app.db", "")
        .execute("UPDATE accounts SET name = ?1 || ' before'", [MARKUP])
        .unwrap();
    let links = [OWNER, REVIEWER].map(|person| assistant.link(person));
    Ran::of(assistant.project.node("browser.mts").args(links).arg(MARKUP), b"").done();

    let statuses = Value::from_iter(
        assistant.runs(OWNER).iter().map(|run| json!([run["status"], run["undoes"].is_object()])),
    );
    assert!(statuses.as_array().unwrap().contains(&json!(["completed", true])), "{statuses}");
    assert_eq!(assistant.account_name(), format!("{MARKUP} before"));
    fs::write(assistant.project.path("key.pem"), assistant.project.run("evidence key").stdout).unwrap();
    assistant.project.run("evidence verify run.json --key key.pem").done();
}

#[test]
fn a_key_gives_a_guarded_session_that_ends_with_a_sign_out_or_with_the_key() {
    let (mut assistant, mut visitor) = (with_key(""), Visitor::default());
    assert_eq!(visitor.open(assistant.url(), "/runs").headers["location"], "/console/sign-in?next=%2Fruns");
    assert_eq!(visitor.sign_in(assistant.url(), &[("credential", "wrong")]).status, 403);
    let mut planted = visitor.clone();
    let signed = visitor.sign_in(
        assistant.url(),
        &[("credential", &format!(" {KEY}\n")), ("next", "https://other.example.com")],
    );
    assert_eq!(signed.headers["location"], "/console/approvals");
    assert!(
        signed.headers["set-cookie"].to_str().unwrap().ends_with("; Path=/console; HttpOnly; SameSite=Lax")
    );
    assert!(visitor.is_signed_in(assistant.url()) && !planted.is_signed_in(assistant.url()));
    assert_eq!(
        assistant.server.get("/tools").header("cookie", &visitor.cookie).send().unwrap().status(),
        401
    );

    for path in ["/sign-in", "/approvals", "/runs", "/runs/unknown", "/tools", "/chat", "/usage"] {
        let headers = visitor.open(assistant.url(), path).headers;
        let policy = headers["content-security-policy"].to_str().unwrap();
        assert!(
            policy.starts_with("default-src 'none'")
                && policy.contains("frame-ancestors 'none'")
                && !policy.contains("unsafe")
        );
    }

    let mut copied = visitor.clone();
    visitor.submit(assistant.url(), "/sign-out", &[]);
    assert!(!copied.is_signed_in(assistant.url()));
    visitor.sign_in(assistant.url(), &[("credential", KEY)]);
    assistant.restart(Signal::TERM);
    assert!(visitor.is_signed_in(assistant.url()));
    assistant.project.append("[[rules]]\neffect = 'deny'\ntools = ['data_search']");
    assert!(visitor.open(assistant.url(), "/tools").html.contains("/tools/data_search"));
    assistant.server.reloads();
    assert!(!visitor.open(assistant.url(), "/tools").html.contains("/tools/data_search"));

    let mut linked = assistant.visitor(REVIEWER);
    for key in [KEY, BACKEND] {
        assistant.project.edit(key, &key.replace('-', "-other-"));
    }
    assistant.server.reloads();
    assert!(!visitor.is_signed_in(assistant.url()) && !linked.is_signed_in(assistant.url()));
}

#[test]
fn a_link_comes_only_from_a_backend_and_works_once_for_a_bounded_session() {
    let assistant = with_key("[server]\nconsole_session_s = 2");
    for key in [KEY, BACKEND] {
        assert_eq!(
            assistant.server.post("/console/links", "").bearer_auth(key).send().unwrap().status(),
            403
        );
    }
    let link = assistant.link(OWNER);
    let (token, [mut first, mut second]) =
        ([("token", link.rsplit('=').next().unwrap())], <[Visitor; 2]>::default());
    assert_eq!(client().get(&link).send().unwrap().status(), 200);
    assert_eq!(
        [first.sign_in(assistant.url(), &token).status, second.sign_in(assistant.url(), &token).status],
        [303, 403]
    );
    assert!(first.is_signed_in(assistant.url()) && !second.is_signed_in(assistant.url()));
    thread::sleep(Duration::from_secs(2));
    assert!(!first.is_signed_in(assistant.url()));
}

#[test]
fn it_shows_and_allows_what_the_api_would_and_takes_only_its_own_forms() {
    let assistant = Assistant::start("approver", "");
    let proposed = OWNER.sends(assistant.server.post("/tools/data_update", RENAME)).1;
    let (run, approval) = (
        format!("/runs/{}", text(&proposed["runId"])),
        format!("/approvals/{}", text(&proposed["approval"]["id"])),
    );
    for person in [COLLEAGUE, NEIGHBOUR] {
        let mut visitor = assistant.visitor(person);
        assert!(
            ["/approvals", "/runs"]
                .iter()
                .all(|list| !visitor.open(assistant.url(), list).html.contains(text(&proposed["runId"])))
        );
        let by_console = [
            visitor.open(assistant.url(), &run).status,
            visitor.open(assistant.url(), &format!("{run}/evidence")).status,
            visitor.submit(assistant.url(), &run, &[("action", "cancel")]).status,
            visitor.submit(assistant.url(), &approval, &[("decision", "approve")]).status,
        ];
        let by_api = person.sends(assistant.server.post(&format!("{approval}/approve"), "{}")).0;
        assert_eq!(by_console, [404, 404, 404, by_api]);
    }

    let mut reviewer = assistant.visitor(REVIEWER);
    assert_eq!(reviewer.submit(assistant.url(), "/tools/data_update", &[("action", "run")]).status, 404);
    for csrf in [String::new(), assistant.visitor(OWNER).csrf] {
        assert_eq!(
            Visitor { csrf, ..reviewer.clone() }
                .submit(assistant.url(), &approval, &[("decision", "approve")])
                .status,
            403
        );
    }
    reviewer.submit(assistant.url(), &approval, &[("decision", "reject"), ("comment", "Not today")]);
    assert!(assistant.visitor(OWNER).open(assistant.url(), &run).html.contains("Not today"));
    assert_eq!(assistant.account_name(), "Sample Bakery");
}

#[test]
fn runs_are_filtered_paged_counted_answered_and_cancelled() {
    let script = "[{ calls = [{ tool = 'ask_user', arguments = { question = 'How many?', schema = { type = 'integer' } } }] }, { text = 'So {result/answer}.' }]";
    let assistant = Assistant::start(
        "approver",
        &format!(
            "[models.s]\nprovider = 'script'\nscript = {script}\n[agents.asker]\nmodel = 's'\ninstructions = ''\nmay_ask = true"
        ),
    );
    let mut visitor = assistant.visitor(OWNER);
    for entity in ["invoices", "invoices", "invoices", "payroll"] {
        visitor.submit(
            assistant.url(),
            "/tools/data_query",
            &[("action", "run"), ("argument.entity", entity), ("argument.limit", "1")],
        );
    }
    let mut count = |query: &str| {
        let html = visitor.open(assistant.url(), &format!("/runs?{query}")).html;
        assert!(html.contains("<dt>Calls</dt><dd>4</dd>"), "{html}");
        (html.matches(r#"class="run""#).count(), html.contains("Older"))
    };
    let queries = [
        "status=&agent=&tool=&user=",
        "status=failed",
        "status=completed&limit=2",
        "tool=data_search",
        "user=colleague",
    ];
    assert_eq!(queries.map(&mut count), [(4, false), (1, false), (2, true), (0, false), (0, false)]);

    for (action, expected) in
        [("answer", json!(["completed", "So 3."])), ("cancel", json!(["cancelled", null]))]
    {
        let waiting = assistant.rested(
            OWNER,
            &OWNER.sends(assistant.server.post("/runs", r#"{"agent":"asker","goal":"Go"}"#)).1,
        );
        let (path, question) =
            (format!("/runs/{}", text(&waiting["runId"])), waiting["question"]["id"].to_string());
        assert!(visitor.open(assistant.url(), &path).html.contains("How many?"));
        assert_eq!(
            visitor
                .submit(
                    assistant.url(),
                    &path,
                    &[("action", action), ("question", &question), ("answer", "3")]
                )
                .status,
            303
        );
        let ended = assistant.rested(OWNER, &waiting);
        assert_eq!(json!([ended["status"], ended["output"]]), expected);
    }
}

#[test]
#[ignore = "needs Chromium, which scripts/test installs"]
fn taps_on_one_spot_approve_one_write_and_a_stale_one_is_not_called_done() {
    let assistant = Assistant::start("approver", "");
    let date = |id| {
        json!({ "entity": "invoices", "key": { "id": id }, "values": { "issued_on": "2027-01-01" } })
            .to_string()
    };
    for change in [date(1), date(3), RENAME.into()] {
        assert_eq!(OWNER.sends(assistant.server.post("/tools/data_update", &change)).0, 202);
    }
    assistant.project.sql("app.db", "UPDATE accounts SET name = 'Edited'");
    Ran::of(assistant.project.node("inbox.mts").arg(assistant.link(REVIEWER)), b"").done();
    let changed: String =
        assistant.project.select("SELECT group_concat(id) FROM invoices WHERE issued_on > '2026-12-31'");
    assert_eq!([changed, assistant.account_name()], ["1", "Edited"]);
}

#[test]
#[ignore = "needs Chromium, which scripts/test installs"]
fn two_approvers_lose_nothing_that_they_type_and_see_who_decided() {
    let second_rule = "[[rules]]\neffect = 'approve'\napprovers = ['operator']\ntools = ['data_change']";
    let assistant = Assistant::start("approver", second_rule).with_status();
    assistant.add_invoices();
    let void = r#"{"entity":"invoices","key":{"id":1},"values":{"status":"void"}}"#;
    assert_eq!(
        [RENAME, void].map(|change| OWNER.sends(assistant.server.post("/tools/data_update", change)).0),
        [202; 2]
    );
    assistant.rested(
        OWNER,
        &OWNER.sends(assistant.server.post("/runs", r#"{"agent":"assistant","goal":"redate all"}"#)).1,
    );
    let lead = Person { user: "lead", roles: "approver,operator", ..REVIEWER };
    let links = [REVIEWER, lead, NEIGHBOUR].map(|person| assistant.link(person));
    Ran::of(assistant.project.node("approvers.mts").args(links), b"").done();
    assert_eq!(
        assistant.project.select::<u32>("SELECT count(*) FROM invoices WHERE issued_on = '2027-01-01'"),
        252
    );
}

#[test]
#[ignore = "needs Chromium, which scripts/test installs"]
fn an_engineer_queries_pages_goes_back_and_writes_without_json() {
    let assistant = Assistant::start("requester", "").with_status();
    assistant.add_invoices();
    Ran::of(assistant.project.node("tools.mts").arg(assistant.link(OWNER)), b"").done();
    assert_eq!(assistant.project.select::<String>("SELECT status FROM invoices WHERE id = 100"), "paid");
}

#[test]
fn a_second_tap_on_continue_leaves_the_person_signed_in() {
    let assistant = Assistant::start("approver", "");
    let link = assistant.link(OWNER);
    let token = [("token", link.rsplit('=').next().unwrap())];
    let mut before = Visitor::default();
    before.open(assistant.url(), "/sign-in");
    let taps = thread::scope(|scope| {
        let tap = || {
            let mut visitor = before.clone();
            visitor.submit(assistant.url(), "/sign-in", &token);
            visitor
        };
        [scope.spawn(tap), scope.spawn(tap)].map(|tap| tap.join().unwrap())
    });
    for mut visitor in taps {
        assert_eq!(
            visitor.submit(assistant.url(), "/sign-in", &token).status,
            303,
            "with the new cookie and the old form"
        );
        assert!(visitor.is_signed_in(assistant.url()));
    }
}

#[test]
fn undo_is_offered_only_to_whoever_may_use_it_and_the_page_says_what_became_of_it() {
    let assistant = Assistant::start("approver", "");
    let proposed = OWNER.sends(assistant.server.post("/tools/data_update", RENAME)).1;
    assistant.approve(&proposed["approval"]);
    let path = format!("/runs/{}", text(&proposed["runId"]));
    let page = |person| assistant.visitor(person).open(assistant.url(), &path).html;
    let is_offered = |person| page(person).contains(">Undo</button>");
    let operator = |roles| Person { roles, ..REVIEWER };
    assert_eq!(
        [OWNER, operator("operator"), operator("operator,writer")].map(is_offered),
        [true, false, true]
    );

    let undo = || OWNER.sends(assistant.server.post(&format!("{path}/undo"), "")).1["approvals"][0].take();
    let decide = |approval: &Value, verb| {
        REVIEWER.sends(assistant.server.post(&format!("/approvals/{}/{verb}", text(&approval["id"])), ""))
    };
    let first = undo();
    assert!(page(OWNER).contains("An undo waits for approval") && !is_offered(OWNER));
    decide(&first, "reject");
    assert!(
        page(OWNER).contains("An undo was rejected. The writes are still in place.") && is_offered(OWNER)
    );
    let rejected =
        assistant.visitor(OWNER).open(assistant.url(), &format!("/runs/{}", text(&first["runId"]))).html;
    assert!(rejected.contains("Rejected by reviewer"), "{rejected}");
    assert!(
        !["Do not repeat", "Failed", "failed", " bad"].iter().any(|it| rejected.contains(it)),
        "{rejected}"
    );
    let second = undo();
    assistant.project.sql("app.db", "UPDATE accounts SET name = 'Edited'");
    decide(&second, "approve");
    assert!(
        ["An undo was stale", "It cannot be undone now"].iter().all(|it| page(OWNER).contains(it))
            && !is_offered(OWNER)
    );
    assistant.project.sql("app.db", "UPDATE accounts SET name = 'Renamed'");
    decide(&undo(), "approve");
    assert!(page(OWNER).contains("This run was undone") && !is_offered(OWNER));
}

#[test]
fn an_operator_resolves_a_write_whose_reply_was_lost() {
    let api = Mock::start(|_, _| Vec::new());
    let assistant = Assistant::start("approver", &format!(
        "[http.shop]\nurl = '{}'\nallow_private = true\nshared = true\noperations.ping = {{ method = 'POST', path = '/ping', description = 'Pings.', risk = 'R2' }}
        [[rules]]\neffect = 'allow'\ntools = ['shop_ping']", api.url));
    assert_eq!(
        OWNER.sends(assistant.server.post("/tools/shop_ping", "{}")).1["error"]["reason"],
        "outcome_unknown"
    );
    let path = format!("/runs/{}", text(&assistant.runs(OWNER)[0]["runId"]));
    for (person, may) in [(OWNER, false), (Person { roles: "operator", ..REVIEWER }, true)] {
        let mut visitor = assistant.visitor(person);
        assert_eq!(visitor.open(assistant.url(), &path).html.contains("Did the write happen?"), may);
        assert_eq!(visitor.submit(assistant.url(), &path, &[("action", "failed")]).status == 303, may);
    }
    eventually(|| (assistant.runs(OWNER)[0]["status"] == "failed").then_some(()));
}

#[test]
fn usage_is_by_user_within_a_tenant_and_by_tenant_for_the_servers_operator() {
    let assistant = Assistant::start(
        "approver",
        &format!("[[auth.keys]]\nkey = '{KEY}'\nuser = 'ops'\nroles = ['operator']"),
    );
    for person in [OWNER, COLLEAGUE, NEIGHBOUR] {
        assistant.rested(
            person,
            &person.sends(assistant.server.post("/runs", r#"{"agent":"assistant","goal":"Hi"}"#)).1,
        );
    }
    let names = |mut visitor: Visitor| {
        let html = visitor.open(assistant.url(), "/usage").html;
        Vec::from_iter(
            ["owner", "colleague", "1", "2"]
                .into_iter()
                .filter(|name| html.contains(&format!(">{name}</th>"))),
        )
    };
    let mut of_the_server = Visitor::default();
    of_the_server.sign_in(assistant.url(), &[("credential", KEY)]);
    assert_eq!(names(assistant.visitor(OWNER)), ["owner"]);
    assert_eq!(names(assistant.visitor(Person { roles: "operator", ..REVIEWER })), ["owner", "colleague"]);
    assert_eq!(names(of_the_server), ["1", "2"]);
}

#[test]
fn it_can_be_turned_off() {
    let assistant = Assistant::start("approver", "[server]\nconsole = false");
    assert_eq!(Visitor::default().open(assistant.url(), "/sign-in").status, 404);
    assert_eq!(OWNER.sends(assistant.server.post("/console/links", "")).0, 404);
}

#[test]
#[ignore = "needs Chromium, which scripts/test installs"]
fn the_demo_has_a_product_whose_assistant_is_truthful_and_a_console_for_two_people() {
    let folder = Project::bare();
    let mut demo = folder.command("demo --serve").env("TMPDIR", folder.path("")).spawn().unwrap();
    let lines = BufReader::new(demo.stdout.take().unwrap()).lines().map(Result::unwrap);
    let said = Vec::from_iter(lines.take_while(|line| !line.contains("Ctrl-C")));
    let links = said.iter().map(|line| line.trim()).filter(|line| line.starts_with("http"));
    let used = Ran::of(folder.node("demo.mts").args(links), b"");
    kill_process(Pid::from_child(&demo), Signal::INT).unwrap();
    assert!(demo.wait().unwrap().success() && said[0].contains("scripted"));
    used.done();
}
