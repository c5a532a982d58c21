//! `ambit eval`.

use serde_json::{Value, json};

use crate::support::{Project, RENAME, SPENT, each};

const BY_PRODUCT: &str = "SELECT p.id, sum(amount) / 3.0, name FROM invoice_lines JOIN products p ON p.id = product_id GROUP BY 1 ORDER BY name";

fn call(tool: &str, arguments: &str) -> String {
    format!("{{ calls = [{{ tool = '{tool}', arguments = '{arguments}' }}] }}")
}

fn question(text: &str, tenant: u8, expected: &str) -> String {
    format!(
        "[[questions]]\nquestion = {}\ncaller = {{ tenant = '{tenant}', roles = ['writer'] }}\n{expected}\n",
        json!(text)
    )
}

fn verdicts(project: &Project, expected: &[&str]) -> Value {
    project.put(
        "ambit.tests.toml",
        String::from_iter(expected.iter().map(|expected| question("?", 1, expected))),
    );
    each(&project.run("eval assistant --json").json()["results"], "verdict")
}

#[test]
fn the_last_result_is_graded_by_its_values() {
    let turns = [
        call("data_aggregate", SPENT),
        call("data_sql", &json!({ "sql": BY_PRODUCT }).to_string()),
        call("data_describe", "{}"),
    ];
    let project =
        Project::writable().with_script(&format!("{}, {{ text = 'It was 48.10.' }}", turns.join(", ")));
    let passing = [
        "sql = 'SELECT name, round(sum(amount) / 3.0, 2) AS other FROM invoice_lines l JOIN products p ON p.id = l.product_id GROUP BY name ORDER BY 2 DESC'",
        "answer = ['Hosting', 'Backups']",
        "answer = [['Backups', '2.767'], ['Hosting', 13.27]]\nordered = true",
        "answer = 48.1",
    ];
    assert_eq!(verdicts(&project, &passing), json!(vec!["pass"; passing.len()]));
    let missing = [
        "sql = 'SELECT sum(amount) FROM invoice_lines'",
        "answer = ['Hosting', 'Backups']\nordered = true",
        "answer = [['Hosting', 2.77], ['Backups', 13.27]]",
        "answer = [3, 13]",
        "answer = ['Hosting']",
        "answer = 8.1",
    ];
    assert_eq!(verdicts(&project, &missing), json!(vec!["miss"; missing.len()]));
}

#[test]
fn right_words_do_not_make_up_for_a_wrong_result() {
    let count = call("data_sql", r#"{"sql":"SELECT count(*) FROM invoices"}"#);
    let project = Project::writable().with_script(&format!("{count}, {{ text = 'You spent 48.10.' }}"));
    assert_eq!(verdicts(&project, &["answer = 48.1", "sql = 'SELECT 48.1'"]), json!(["miss", "miss"]));
}

#[test]
fn each_question_is_asked_as_its_caller_and_reported() {
    let project = Project::writable().with_spending_agent();
    project.edit("provider = 'script'", "provider = 'script'\nprice = { input = 1, output = 1 }");
    // The questions' own SQL works without the tool.
    project.edit("sql = true", "");
    project.put("ambit.toml", project.read("ambit.toml").replace(", \"data_sql\"", ""));
    let spent = "sql = 'SELECT sum(amount) FROM invoice_lines'";
    let file = |last| {
        [question("Spent?", 1, spent), question("Spent?", 2, spent), question("<&\u{1}>", 2, last)].concat()
    };
    project.put("q.toml", file("answer = 48.10"));

    let ran = project.run("eval assistant q.toml --repeat 2 --report first.json --junit junit.xml");
    ran.fails(1, "4 of 6 passed");
    assert!(
        ran.stderr.contains("[6/6]")
            && ran.stdout.contains(r#"expected 1 row [[48.1]], and got 1 row [["498.50"]]"#),
        "{ran:#?}"
    );
    let report: Value = project.read("first.json").parse().unwrap();
    let first = &report["results"][0];
    assert!(
        first["calls"] == 1 && first["tokens"]["input"].as_u64() > Some(0) && first["cost"].is_string(),
        "{first}"
    );
    assert_eq!(
        project.run(&format!("runs show {} --json", first["runId"].as_str().unwrap())).done().json()["output"],
        "You spent 48.10."
    );
    let junit = project.read("junit.xml");
    assert!(
        junit.contains(r#"tests="6" failures="2""#) && junit.contains(r"&lt;&amp;\u{1}&gt; (tenant 2"),
        "{junit}"
    );

    project.run("eval assistant q.toml --threshold 60%").done();
    project.run("eval assistant q.toml --threshold 0.7").fails(1, "2 of 3 passed");
    project.put("q.toml", file("answer = 498.5"));
    let compared = project.run("eval assistant q.toml --compare first.json").done().stdout;
    assert!(
        compared.contains("Earlier, 4 of 6 passed")
            && compared.contains("Better: <&")
            && !compared.contains("Worse"),
        "{compared}"
    );
}

#[test]
fn a_write_is_previewed_and_nothing_is_left_waiting() {
    let project = Project::writable().with_script(&format!(
        "{}, {{ text = '{{result/preview/after/name}}' }}",
        call("data_update", RENAME)
    ));
    for effect in ["effect = \"approve\"", "effect = \"allow\""] {
        let config = project.read("ambit.toml").replace("effect = \"approve\"", effect);
        project.put(
            "ambit.toml",
            if effect.contains("allow") { config.replace("approvers = [\"approver\"]", "") } else { config },
        );
        assert_eq!(verdicts(&project, &["answer = 'renamed'"]), json!(["pass"]));
        assert_eq!(project.select::<String>("SELECT name FROM accounts WHERE id = 1"), "Sample Bakery");
    }
    let asking = Project::writable().with_script(&call("ask_user", r#"{"question":"Which?"}"#));
    assert_eq!(verdicts(&asking, &["answer = 1"]), json!(["miss"]));
    assert_eq!(each(&asking.run("runs list --json").json()["runs"], "status"), json!(["cancelled"]));
}

#[test]
fn mistakes_are_reported_before_any_question_is_asked() {
    let project = Project::writable().with_spending_agent();
    project.run("eval assistant missing.toml").fails(2, "cannot read missing.toml");
    let cases = [
        (
            question("?", 1, "sql = 'SELECT amont FROM invoice_lines'"),
            "ambit.tests.toml:4: error: questions[0].sql: At line 1, column 8: there is no column `amont`",
        ),
        (question("?", 1, ""), "either `sql` or `answer`"),
        (question("?", 1, "anser = 1"), "Did you mean `answer`?"),
        (String::new(), "has no `[[questions]]`"),
    ];
    for (file, saying) in cases {
        project.put("ambit.tests.toml", file);
        project.run("eval assistant").fails(2, saying);
    }
    project.put("ambit.tests.toml", question("?", 1, "answer = 1"));
    project.run("eval asistant").fails(2, "Did you mean `assistant`?");
    project.run("eval assistant --compare ambit.toml").fails(2, "cannot read the report");
    project.run("eval assistant --junit missing/junit.xml").fails(1, "cannot write missing/junit.xml");
    assert_eq!(project.run("runs list --json").json()["runs"], json!([]));
}
