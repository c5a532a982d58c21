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
    the_create_that_passes_a_limit_is_named,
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

async fn the_create_that_passes_a_limit_is_named(kind: DatabaseKind) {
    let app = members(kind, "", "for = ['create']\nwhere = '(SELECT count(*) FROM members m) <= 5'").await;
    let creates = |ids| each("create", ids, |_| json!({ "entity": "members", "values": { "admin": 0 } }));
    assert_refused(app.call("data_change", creates(&[4, 5, 6])).await, "row_access_denied", "In change 3");
    assert_eq!(app.call("data_change", creates(&[4, 5])).await.unwrap()["rows"], 2);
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
