//! A relation that also tests a type column.

use serde_json::json;

use crate::{
    engines::{DatabaseKind, Db, on_every_engine},
    support::{App, assert_refused, create, delete, update},
};

const TABLES: &str = "
    CREATE TABLE agents (id int PRIMARY KEY NOT NULL, org int NOT NULL, name text);
    CREATE TABLE contacts (id int PRIMARY KEY NOT NULL, org int NOT NULL, name text);
    CREATE TABLE messages (id int PRIMARY KEY NOT NULL, org int NOT NULL, sender_type text, sender_id int);
    CREATE TABLE notes (id int PRIMARY KEY NOT NULL, about_type text, about_id int);
    INSERT INTO agents VALUES (3, 1, 'agent'), (4, 2, 'their agent'), (5, 2, 'their agent');
    INSERT INTO contacts VALUES (3, 1, 'contact'), (4, 1, 'contact');
    INSERT INTO messages VALUES (1, 1, 'Agent', 3), (2, 1, 'Contact', 3), (3, 1, 'Contact', 4);
    INSERT INTO notes VALUES (1, 'Contact', 3), (2, 'Agent', 4), (3, 'Agent', 5);";

const ENTITIES: &str = "
    [entities.agents]
    tenant = 'org'
    fields = ['id', 'name']
    [entities.contacts]
    tenant = 'org'
    fields = ['id', 'name']
    writable = ['id', 'name']
    [entities.messages]
    tenant = 'org'
    fields = ['id', 'sender_type', 'sender_id']
    writable = ['id', 'sender_type', 'sender_id']
    relations.agent = { to = 'agents', on = { sender_id = 'id' }, filter = { sender_type = 'Agent' } }
    relations.contact = { to = 'contacts', on = { sender_id = 'id' }, filter = { sender_type = 'Contact' } }
    [entities.notes]
    tenant = { via = 'contact' }
    fields = ['id']
    relations.contact = { to = 'contacts', on = { about_id = 'id' }, filter = { about_type = 'Contact' } }
";

on_every_engine!(
    a_relation_is_followed_only_for_its_type,
    a_write_is_checked_against_the_relation_of_its_type
);

async fn a_relation_is_followed_only_for_its_type(kind: DatabaseKind) {
    let app = App::on(Db::of(kind, TABLES), ENTITIES).await.checked();
    let senders = json!({ "entity": "messages", "fields": ["agent.name", "contact.name"], "limit": 2 });
    assert_eq!(
        app.call("data_query", senders).await.unwrap()["rows"],
        json!([{ "agent.name": "agent", "contact.name": null }, { "agent.name": null, "contact.name": "contact" }])
    );
    assert_eq!(app.column("id", json!({ "entity": "notes" })).await, json!([1]));
    let described = app.call("data_describe", json!({ "entities": ["messages"] })).await.unwrap().to_string();
    assert!(
        described.contains("messages.sender_id = agents.id AND messages.sender_type = 'Agent'"),
        "{described}"
    );
}

async fn a_write_is_checked_against_the_relation_of_its_type(kind: DatabaseKind) {
    let app = App::on(Db::of(kind, TABLES), ENTITIES).await.checked();
    let from = |of: &str, id| create("messages", json!({ "id": 9, "sender_type": of, "sender_id": id }));
    assert_refused(app.call("data_create", from("Agent", 4)).await, "unknown_row", "must refer to a row");
    assert_refused(app.call("data_create", from("Bot", 4)).await, "unknown_row", "`sender_type` must name");
    let retyped = update("messages", 3, json!({ "sender_type": "Agent" }));
    assert_eq!(app.refusal("data_update", retyped).await, "unknown_row");
    app.call("data_create", from("Contact", 4)).await.unwrap();

    // Notes about agents 4 and 5 are nothing to the contacts with those ids.
    app.call("data_delete", delete("contacts", 4)).await.unwrap();
    app.call("data_create", create("contacts", json!({ "id": 5 }))).await.unwrap();
    assert!(app.call("data_delete", delete("contacts", 3)).await.is_err());
}
