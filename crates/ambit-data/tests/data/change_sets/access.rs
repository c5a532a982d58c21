//! Row access judges each row of a set at its turn, as it would the single write.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{billing_with, is, set};
use crate::{
    engines::{DatabaseKind, on_every_engine},
    support::{App, assert_refused, delete, update},
};

on_every_engine!(
    a_set_cannot_remove_the_last_admin,
    a_cascade_cannot_remove_the_last_admin,
    a_row_is_judged_before_the_changes_that_follow_it,
    an_undo_takes_the_rows_of_one_change_in_reverse,
    the_create_that_passes_a_limit_is_named,
    a_foreign_key_cannot_get_a_row_past_its_access,
    a_set_may_grant_and_end_the_access_that_it_uses_and_is_undone,
    a_set_that_succeeds_does_what_its_single_writes_would,
);

/// Members 1 to 3 are admins, each of the customer with that number.
async fn members(kind: DatabaseKind, settings: &str, access: &str) -> App {
    let table = "INSERT INTO customers VALUES (3, 1, 'Cedar', 0);
        CREATE TABLE members (
            id SERIAL_KEY, org INTEGER, customer_id INTEGER, parent INTEGER, admin INTEGER, gone INTEGER DEFAULT 0,
            FOREIGN KEY (customer_id) REFERENCES customers (id) ON DELETE CASCADE
        );
        INSERT INTO members VALUES (1, 1, 1, NULL, 1, 0), (2, 1, 2, 1, 1, 0), (3, 1, 3, 2, 1, 0);
        DELETE FROM lines; DELETE FROM invoices;";
    let entity = format!(
        "[entities.members]\ntenant = 'org'\nfields = ['id', 'admin', 'gone']\nwritable = ['admin']\n{settings}
        [[entities.members.access]]\nfor = ['read']\n[[entities.members.access]]\n{access}"
    );
    billing_with(kind, table, "", &entity).await
}

const ANOTHER_ADMIN: &str = "for = ['update', 'delete']
    where = 'EXISTS (SELECT 1 FROM members m WHERE m.admin = 1 AND m.gone = 0 AND m.id <> members.id)'";

fn each(op: &str, ids: &[i64], arguments: impl Fn(i64) -> Value) -> Value {
    let change = |id: &i64| {
        let mut change = arguments(*id);
        change["op"] = op.into();
        change
    };
    set(ids.iter().map(change).collect())
}

async fn admins(app: &App) -> Value {
    app.column("id", json!({ "entity": "members", "where": is("admin", 1) })).await
}

async fn a_set_cannot_remove_the_last_admin(kind: DatabaseKind) {
    for settings in ["", "soft_delete = 'gone'\nfilter.gone = 0"] {
        let app = members(kind, settings, ANOTHER_ADMIN).await;
        let deletes = |ids| each("delete", ids, |id| delete("members", id));
        let demotions = each("update", &[1, 2, 3], |id| update("members", id, json!({ "admin": 0 })));
        let matching = set(json!([{ "op": "delete", "entity": "members", "where": is("admin", 1) }]));
        for (changes, saying) in
            [(deletes(&[1, 2, 3]), "In change 3"), (demotions, "In change 3"), (matching, "In change 1")]
        {
            assert_refused(app.call("data_change", changes).await, "row_access_denied", saying);
        }
        assert_eq!(admins(&app).await, json!([1, 2, 3]));
        let run = app.run("data_change", deletes(&[1, 3])).await;
        assert_eq!(admins(&app).await, json!([2]));
        if !settings.is_empty() {
            app.undo_confirmed(&run).await;
            assert_eq!(admins(&app).await, json!([1, 2, 3]));
        }
    }
}

async fn a_cascade_cannot_remove_the_last_admin(kind: DatabaseKind) {
    let app = members(kind, "", ANOTHER_ADMIN).await;
    let deletes = |ids| each("delete", ids, |id| delete("customers", id));
    assert_refused(app.call("data_change", deletes(&[1, 2, 3])).await, "cascade_refused", "In change 3");
    app.call("data_change", deletes(&[1, 2])).await.unwrap();
    assert_eq!(admins(&app).await, json!([3]));
}

async fn a_row_is_judged_before_the_changes_that_follow_it(kind: DatabaseKind) {
    let parent_is_admin = "for = ['update']
        where = 'NOT EXISTS (SELECT 1 FROM members m WHERE m.id = members.parent AND m.admin = 0)'";
    let app = members(kind, "", parent_is_admin).await;
    let demotions = |ids| each("update", ids, |id| update("members", id, json!({ "admin": 0 })));
    assert_refused(app.call("data_change", demotions(&[1, 2])).await, "row_access_denied", "In change 2");
    app.call("data_change", demotions(&[2, 1])).await.unwrap();
    assert_eq!(admins(&app).await, json!([3]));
}

async fn an_undo_takes_the_rows_of_one_change_in_reverse(kind: DatabaseKind) {
    let next_is_cheap = "NOT EXISTS (SELECT 1 FROM seats s WHERE s.id = seats.id + 1 AND s.price = 9)";
    let app = seats(kind, "UPDATE seats SET price = 1 WHERE id = 1;", next_is_cheap).await;
    let all = json!([{ "field": "id", "op": "gt", "value": 0 }]);
    let reprice = json!({ "op": "update", "entity": "seats", "where": all, "values": { "price": 9 } });
    app.undo_confirmed(&app.run("data_change", set(json!([reprice]))).await).await;
    assert_eq!(app.column("price", json!({ "entity": "seats" })).await, json!([1, 0]));
}

async fn the_create_that_passes_a_limit_is_named(kind: DatabaseKind) {
    let app = members(kind, "", "for = ['create']\nwhere = '(SELECT count(*) FROM members m) <= 5'").await;
    let creates = |ids| each("create", ids, |_| json!({ "entity": "members", "values": { "admin": 0 } }));
    assert_refused(app.call("data_change", creates(&[4, 5, 6])).await, "row_access_denied", "In change 3");
    assert_eq!(app.call("data_change", creates(&[4, 5])).await.unwrap()["rows"], 2);
}

/// Seats 1 and 2 are each other's spare. Only a seat that passes `condition` may be changed or deleted.
async fn seats(kind: DatabaseKind, more: &str, condition: &str) -> App {
    let tables = format!(
        "CREATE TABLE seats (
            id SERIAL_KEY, org INTEGER, spare INTEGER, price INTEGER, FOREIGN KEY (spare) REFERENCES seats (id) ON DELETE SET NULL
        );
        INSERT INTO seats VALUES (1, 1, NULL, 0), (2, 1, NULL, 0); {more}"
    );
    let entity = format!(
        "[entities.seats]\ntenant = 'org'\nfields = ['id', 'price']\nwritable = ['price']
        [[entities.seats.access]]\nfor = ['read']\n[[entities.seats.access]]\nwhere = '{condition}'"
    );
    billing_with(kind, &tables, "", &entity).await
}

async fn assert_only_one_seat_can_go(app: &App) {
    let deletes = |ids| each("delete", ids, |id| delete("seats", id));
    assert_refused(app.call("data_change", deletes(&[1, 2])).await, "row_access_denied", "In change 2");
    app.call("data_change", deletes(&[1])).await.unwrap();
}

async fn a_foreign_key_cannot_get_a_row_past_its_access(kind: DatabaseKind) {
    let app = seats(kind, "UPDATE seats SET spare = 3 - id;", "spare IS NOT NULL").await;
    let deletes = each("delete", &[1, 2], |id| delete("seats", id));
    assert_refused(app.call("data_change", deletes).await, "row_access_denied", "In change 2");
    assert_eq!(app.column("id", json!({ "entity": "seats" })).await, json!([1, 2]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_trigger_cannot_get_a_row_past_its_access() {
    let on_seats = "CREATE TRIGGER t AFTER DELETE ON seats BEGIN UPDATE seats SET price = 1; END;";
    assert_only_one_seat_can_go(&seats(DatabaseKind::Sqlite, on_seats, "price = 0").await).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn a_rule_or_a_function_that_a_trigger_calls_cannot_get_a_row_past_its_access() {
    let rule = "CREATE RULE r AS ON DELETE TO seats DO ALSO UPDATE customers SET credit = 0;";
    let trigger = "CREATE FUNCTION spend() RETURNS int LANGUAGE sql AS 'UPDATE customers SET credit = 0; SELECT 0';
        CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN OLD.price := spend(); RETURN OLD; END $$;
        CREATE TRIGGER t BEFORE DELETE ON seats FOR EACH ROW EXECUTE FUNCTION f();";
    for effect in [rule, trigger] {
        let has_credit = "EXISTS (SELECT 1 FROM customers WHERE credit > 0)";
        assert_only_one_seat_can_go(&seats(DatabaseKind::Postgres, effect, has_credit).await).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn row_access_sees_what_a_deferred_trigger_has_done() {
    let trigger = "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            UPDATE seats SET spare = CASE WHEN price < 100 THEN 1 END WHERE id = NEW.id; RETURN NULL;
        END $$;
        UPDATE seats SET spare = 1;
        CREATE CONSTRAINT TRIGGER t AFTER INSERT OR UPDATE OF price ON seats INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION f();";
    let app = seats(DatabaseKind::Postgres, trigger, "spare IS NOT NULL").await;
    let unrelated = json!({ "op": "create", "entity": "customers" });
    let dear = json!({ "op": "update", "entity": "seats", "key": { "id": 1 }, "values": { "price": 500 } });
    assert_refused(
        app.call("data_change", set(json!([dear, unrelated]))).await,
        "row_access_denied",
        "In change 1",
    );
    let cheap = json!({ "op": "create", "entity": "seats", "values": { "price": 5 } });
    app.call("data_change", set(json!([cheap, cheap, unrelated]))).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn rows_share_a_statement_if_their_trigger_only_sets_their_own_columns() {
    let trigger = "ALTER TABLE seats ADD updated_at timestamptz;
        CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.updated_at = now(); RETURN NEW; END $$;
        CREATE TRIGGER t BEFORE UPDATE ON seats FOR EACH ROW EXECUTE FUNCTION f();";
    let app =
        seats(DatabaseKind::Postgres, trigger, "EXISTS (SELECT 1 FROM customers WHERE credit > 0)").await;
    let all = json!({ "op": "update", "entity": "seats", "where": is("price", 0), "values": { "price": 1 } });
    app.call("data_change", set(json!([all]))).await.unwrap();
    assert_eq!(app.db.psql("SELECT count(updated_at), count(DISTINCT cmin::text) FROM seats"), "2|1");
}

async fn a_set_may_grant_and_end_the_access_that_it_uses_and_is_undone(kind: DatabaseKind) {
    let app = seats(kind, "", "EXISTS (SELECT 1 FROM customers c WHERE c.id = 1 AND c.credit > 0)").await;
    let credit =
        |to| json!({ "op": "update", "entity": "customers", "key": { "id": 1 }, "values": { "credit": to } });
    let reprice = json!({ "op": "update", "entity": "seats", "key": { "id": 1 }, "values": { "price": 7 } });
    let add = json!({ "op": "create", "entity": "seats", "values": { "price": 8 } });
    let prices = async || app.column("price", json!({ "entity": "seats" })).await;

    let run = app.run("data_change", set(json!([reprice, add, credit(0)]))).await;
    assert_eq!(prices().await, json!([7, 0, 8]));
    app.undo_confirmed(&run).await;
    assert_eq!(prices().await, json!([0, 0]));

    let run = app.run("data_change", set(json!([reprice]))).await;
    app.db.run("UPDATE customers SET credit = 0");
    assert_refused(app.undo(&run).await, "row_access_denied", "In change 1");
    app.call("data_change", set(json!([credit(5), add]))).await.unwrap();
    assert_eq!(prices().await, json!([7, 0, 8]));
}

async fn a_set_that_succeeds_does_what_its_single_writes_would(kind: DatabaseKind) {
    let app = members(kind, "fill.gone = 'version'", &ANOTHER_ADMIN.replace("AND m.gone = 0", "")).await;
    let mut rng = Rng::with_seed(7);
    let mut written = 0;
    for _ in 0..40 {
        let admins = [(); 4].map(|()| rng.u8(..4).min(1));
        let rows = Vec::from_iter(admins.iter().zip(1..).map(|(admin, id)| format!("({id}, 1, {admin})")));
        let reset =
            format!("DELETE FROM members; INSERT INTO members (id, org, admin) VALUES {}", rows.join(", "));
        let op = ["update", "delete"][rng.usize(..2)];
        let mut ids = vec![1, 2, 3, 4, rng.i64(1..5)];
        rng.shuffle(&mut ids);
        ids.truncate(rng.usize(2..5));
        let arguments = |id| match op {
            "update" => update("members", id, json!({ "admin": id % 2 })),
            _ => delete("members", id),
        };
        let state = async || app.rows(json!({ "entity": "members" })).await;

        app.db.run(&reset);
        let before = state().await;
        if app.call("data_change", each(op, &ids, arguments)).await.is_err() {
            assert_eq!(state().await, before);
            continue;
        }
        let as_a_set = state().await;
        app.db.run(&reset);
        for id in &ids {
            let single = app.call(&format!("data_{op}"), arguments(*id)).await;
            assert!(single.is_ok(), "{op} {ids:?} of {admins:?}: {single:?}");
        }
        assert_eq!(as_a_set, state().await, "{op} {ids:?} of {admins:?}");
        written += 1;
    }
    assert!((10..35).contains(&written), "{written}");
}
