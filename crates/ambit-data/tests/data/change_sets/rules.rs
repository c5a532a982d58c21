//! A change set is no way round what binds a single write.

use ambit_core::policy::Effect;
use ambit_engine::Viewer;
use serde_json::{Value, json};

use super::{bill_and_close, billing, close, closed, is, set};
use crate::{
    engines::{DatabaseKind, on_every_engine},
    support::{App, assert_refused},
};

on_every_engine!(
    each_row_is_judged_as_its_single_write,
    rules_see_the_number_of_rows,
    a_where_reads_only_what_the_rules_let_its_caller_read,
    row_access_binds_every_row,
    an_approver_sees_only_the_fields_and_titles_that_their_roles_allow,
);

fn rules(rules: &[&str]) -> String {
    let reads = "effect = 'allow'; risk = ['R1']";
    String::from_iter(
        rules.iter().chain([&reads]).map(|rule| format!("[[rules]]\n{}\n", rule.replace("; ", "\n"))),
    )
}

const ALLOW_WRITES: &str = "effect = 'allow'; risk = ['R3']";

/// The names of the rules that hold the set.
async fn holding(app: &App, changes: Value) -> Vec<String> {
    let reply = app.propose("data_change", set(changes)).await.unwrap();
    reply.approval.into_iter().flat_map(|approval| approval.rules).map(|rule| rule.name.to_string()).collect()
}

async fn each_row_is_judged_as_its_single_write(kind: DatabaseKind) {
    let only_sets =
        billing(kind, &rules(&["effect = 'allow'; tools = ['data_change', 'data_create']"])).await;
    assert_eq!(only_sets.refusal("data_change", bill_and_close(13)).await, "policy_denied");
    let only_singles =
        billing(kind, &rules(&["effect = 'allow'; tools = ['data_create', 'data_update']"])).await;
    assert_eq!(only_singles.refusal("data_change", bill_and_close(13)).await, "policy_denied");

    let app = billing(kind, &rules(&[
        ALLOW_WRITES,
        "effect = 'deny'; tools = ['data_update']; when = 'args.key.id == 3'",
        "name = 'second'; effect = 'approve'; approvers = ['lead']; tools = ['data_update']; when = 'args.key.id == 2'",
        "name = 'dear'; effect = 'approve'; approvers = ['cfo']; tools = ['data_create']; resources = ['lines']; when = 'args.values.price > 100'",
    ]))
    .await;
    assert_eq!(
        app.refusal("data_change", set(json!([close(is("topic", "billing"))]))).await,
        "policy_denied"
    );
    let delete = json!([{ "op": "delete", "entity": "tickets", "key": { "id": 1 } }]);
    assert_eq!(app.refusal("data_change", set(delete)).await, "policy_denied");
    let dear = json!({ "op": "create", "entity": "lines", "values": { "invoice_id": 1, "Price": "101" } });
    assert_eq!(holding(&app, json!([close(is("owner", "ann")), dear])).await, ["second", "dear"]);
    assert_eq!(closed(&app).await, json!([]));
    assert_eq!(holding(&app, json!([close(is("topic", "login"))])).await, [""; 0]);
    assert_eq!(closed(&app).await, json!([4]));
}

async fn rules_see_the_number_of_rows(kind: DatabaseKind) {
    let large = "name = 'large'; effect = 'approve'; approvers = ['senior']; tools = ['data_change']; when = 'args.rows > 2'";
    let app = billing(kind, &rules(&[ALLOW_WRITES, large])).await;
    for (topic, effect, rows) in [("billing", Effect::Approve, 3), ("login", Effect::Allow, 1)] {
        let arguments = set(json!([close(is("topic", topic))]));
        let explained = app.engine.calls().explain(app.caller(), "data_change", arguments).await.unwrap();
        assert_eq!((explained.decision.effect, &explained.arguments["rows"]), (effect, &json!(rows)));
    }
    assert_eq!(holding(&app, json!([close(is("topic", "billing"))])).await, ["large"]);
    assert_eq!(
        holding(&app, json!(vec![json!({ "op": "create", "entity": "tickets" }); 3])).await,
        ["large"]
    );
    assert_eq!(holding(&app, json!([close(is("owner", "ann"))])).await, [""; 0]);
    let mut claimed = set(json!([close(is("topic", "billing"))]));
    claimed["rows"] = 1.into();
    assert_eq!(app.refusal("data_change", claimed).await, "invalid_arguments");
}

async fn a_where_reads_only_what_the_rules_let_its_caller_read(kind: DatabaseKind) {
    let by_credit = set(json!([close(is("customer.credit", 10))]));
    let no_reads = billing(kind, "[[rules]]\neffect = 'allow'\nrisk = ['R3']").await;
    assert_eq!(no_reads.refusal("data_change", by_credit.clone()).await, "policy_denied");
    no_reads.call("data_change", set(json!([close(is("id", 1))]))).await.unwrap();

    let deny =
        "effect = 'deny'; tools = ['data_query']; when = 'args.where.exists(it, it.field == \"owner\")'";
    let app = billing(kind, &rules(&[ALLOW_WRITES, deny])).await;
    assert_eq!(app.refusal("data_change", set(json!([close(is("owner", "ann"))]))).await, "policy_denied");
    app.call("data_change", by_credit).await.unwrap();
    assert_eq!(closed(&app).await, json!([1, 4]));
}

const OWN_TICKETS: &str = "
    [[entities.tickets.access]]
    roles = ['admin']
    [[entities.tickets.access]]
    where = 'owner = {caller.user}'
    [[entities.tickets.access]]
    where = \"topic = 'login'\"
    for = ['read']
";

async fn row_access_binds_every_row(kind: DatabaseKind) {
    let mut app = billing(kind, OWN_TICKETS).await;
    app.as_user("ann", "member");
    let of_acme = set(json!([close(is("customer_id", 1))]));
    assert_refused(app.call("data_change", of_acme).await, "row_access_denied", "1 of these 2 rows");
    let give_away = json!({ "op": "update", "entity": "tickets", "where": is("topic", "billing"), "values": { "owner": "bob" } });
    assert_refused(
        app.preview("data_change", set(json!([give_away]))).await,
        "row_access_denied",
        "these values",
    );
    let birch = json!({ "op": "delete", "entity": "customers", "where": is("id", 2) });
    assert_refused(
        app.preview("data_change", set(json!([birch]))).await,
        "cascade_refused",
        "may not change",
    );
    assert_eq!(
        app.call("data_change", set(json!([close(is("topic", "billing"))]))).await.unwrap()["rows"],
        2
    );
    assert_eq!(closed(app.as_user("root", "admin")).await, json!([1, 2]));
}

async fn an_approver_sees_only_the_fields_and_titles_that_their_roles_allow(kind: DatabaseKind) {
    let admins_read_customers = "[[entities.customers.access]]\nroles = ['admin']\n";
    let hold = "effect = 'approve'; approvers = ['member']; risk = ['R3']";
    let mut app = billing(kind, &format!("{OWN_TICKETS}{admins_read_customers}{}", rules(&[hold]))).await;
    app.as_user("root", "admin");
    let values = json!({ "secret": "new", "customer_id": 2 });
    for owner in ["ann", "bob"] {
        let change =
            json!({ "op": "update", "entity": "tickets", "where": is("owner", owner), "values": values });
        let held = app.propose("data_change", set(json!([change]))).await.unwrap();
        assert_eq!(held.approval.unwrap().preview.rows()[0].shown.after["customer_id"], "Birch (2)");
    }
    app.as_user("ann", "member");
    let listed =
        app.engine.approvals().list(Viewer::Caller(app.caller()), None, None).await.unwrap().approvals;
    let [approval] = &listed[..] else { panic!("only the set whose rows she may all see: {listed:?}") };
    let row = json!({
        "operation": "update", "entity": "tickets", "key": { "id": 1 },
        "before": { "customer_id": 1 }, "after": { "customer_id": 2 },
    });
    assert_eq!((approval.hidden, json!(approval.preview.rows()[0])), (1, row));
}
