//! Row access inside a tenant.

mod conditions;
mod differential;
mod polymorphic;
mod viewers;
mod writes;

use crate::{
    engines::{DatabaseKind, Db},
    support::App,
};

/// In team 1, user 7 owns document 1, and user 8 owns 2 and 3 and has shared 2 with user 7.
const TABLES: &str = "
    CREATE TABLE users (id int PRIMARY KEY NOT NULL, name text);
    CREATE TABLE memberships (team_id int, user_id int, PRIMARY KEY (team_id, user_id));
    CREATE TABLE documents (
        id int PRIMARY KEY NOT NULL, team_id int NOT NULL, owner_id int REFERENCES users, title text, region text, level int
    );
    CREATE TABLE shares (document_id int, user_id int, PRIMARY KEY (user_id, document_id));
    CREATE TABLE comments (
        id int PRIMARY KEY NOT NULL, document_id int REFERENCES documents ON DELETE CASCADE, author_id int, body text
    );
    CREATE INDEX of_team ON documents (team_id, owner_id);
    CREATE INDEX of_document ON comments (document_id, author_id);
    INSERT INTO users VALUES (7, 'Ann'), (8, 'Bob'), (9, 'Cy');
    INSERT INTO memberships VALUES (1, 7), (1, 8), (2, 7), (2, 9);
    INSERT INTO documents VALUES
        (1, 1, 7, 'plan', 'eu', 1), (2, 1, 8, 'shared plan', 'us', 2), (3, 1, 8, 'salary plan', 'EU', 3),
        (4, 2, 7, 'other team', 'eu', 0), (5, 1, NULL, 'draft', NULL, NULL);
    INSERT INTO shares VALUES (2, 7), (4, 7);
    INSERT INTO comments VALUES (1, 1, 7, 'mine'), (2, 3, 8, 'salary'), (3, 1, 8, 'reply');";

const ENTITIES: &str = "
    sql = true
    [entities.users]
    tenant = { where = 'id IN (SELECT user_id FROM memberships WHERE team_id = {caller.tenant})' }
    fields = ['id', 'name']
    [entities.comments]
    tenant = { via = 'document' }
    fields = ['id', 'document_id', 'author_id', 'body']
    writable = ['id', 'document_id', 'author_id', 'body']
    not_references = ['author_id']
    search = ['body']
    relations.document = { to = 'documents', on = { document_id = 'id' } }
    [entities.documents]
    tenant = 'team_id'
    fields = ['id', 'owner_id', 'title', 'region', 'level']
    writable = ['id', 'owner_id', 'title']
    search = ['title']
    relations.owner = { to = 'users', on = { owner_id = 'id' } }
";

/// Members change their own documents, and also read those that are shared with them.
const OWN_OR_SHARED: &str = "
    [[entities.documents.access]]
    roles = ['admin']
    [[entities.documents.access]]
    roles = ['member']
    where = 'owner_id = {caller.user}'
    [[entities.documents.access]]
    roles = ['member']
    where = 'id IN (SELECT document_id FROM shares WHERE user_id = {caller.user})'
    for = ['read']
";

/// Its caller is user 7, a member of team 1.
async fn documents(kind: DatabaseKind, more: &str) -> App {
    let mut app = App::on(Db::of(kind, TABLES), &format!("{ENTITIES}{more}")).await;
    app.as_user("7", "member");
    app
}
