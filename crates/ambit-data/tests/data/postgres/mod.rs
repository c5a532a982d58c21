mod connections;
mod key_reads;
mod newest;
mod row_security;
mod schemas;
mod sequences;
mod triggers;
mod values;
mod writes;

use ambit_data::init::Choices;
pub(crate) use ambit_test_support::cluster::Cluster;
use tokio_postgres::{Client, NoTls};

use crate::{
    engines::{DatabaseKind, Db},
    support::App,
};

pub(crate) async fn connect(url: &str) -> Client {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

fn db(sql: &str) -> Db {
    Db::of(DatabaseKind::Postgres, sql)
}

async fn app(sql: &str, contract: &str) -> App {
    App::on(db(sql), contract).await.checked()
}

/// With the contract that `init` writes. The caller writes too.
async fn inferred(db: Db, tenant: Option<&str>, writable: &[&str]) -> App {
    let writable = writable.iter().map(ToString::to_string).collect();
    let choices = Choices { tenant: tenant.map(Into::into), writable, ..Choices::default() };
    let contract = db.proposal(&choices).await.unwrap().to_toml(&db.url);
    App::on(db, &contract[contract.find("[entities").unwrap()..]).await.checked()
}
