//! What is particular to MySQL and MariaDB.

mod connections;
pub(crate) mod from_portable;
mod sql;
mod tenants;
mod values;
mod writes;

use crate::{
    engines::{DatabaseKind, Db},
    support::App,
};

async fn app(kind: DatabaseKind, sql: &str, contract: &str) -> App {
    App::on(Db::native(kind, sql), contract).await.checked()
}
