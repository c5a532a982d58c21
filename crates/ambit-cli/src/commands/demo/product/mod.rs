//! The sample product: a billing page on an origin of its own, with the assistant inside it.

use std::{path::PathBuf, sync::Arc};

use ambit_core::Identity;
use ambit_server::http::Server;
use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::Html,
    routing::{get, post},
};
use maud::{DOCTYPE, html};
use serde_json::json;

use super::model::QUESTIONS;

pub(super) const SETTINGS: &str = include_str!("assistant.toml");
pub(super) const MORE_INVOICES: &str = include_str!("invoices.sql");
const INVOICES: &str = "SELECT number, issued_on, due_on, printf('%.2f', sum(amount)) FROM invoices i \
    JOIN invoice_lines ON invoice_id = i.id WHERE account_id = 1 GROUP BY i.id ORDER BY i.id DESC";

pub(super) struct Product {
    pub(super) database: PathBuf,
    pub(super) ambit: Server,
    pub(super) ambit_url: String,
    /// Every visitor is signed in as this person.
    pub(super) customer: Identity,
}

impl Product {
    pub(super) fn router(self) -> Router {
        Router::new()
            .route("/", get(page))
            .route("/assistant-token", post(token))
            .route("/page.css", get(([(CONTENT_TYPE, "text/css")], include_str!("page.css"))))
            .route("/page.js", get(([(CONTENT_TYPE, "text/javascript")], include_str!("page.js"))))
            .with_state(Arc::new(self))
    }

    fn invoices(&self) -> rusqlite::Result<Vec<[String; 4]>> {
        let connection = rusqlite::Connection::open(&self.database)?;
        let mut statement = connection.prepare(INVOICES)?;
        statement.query_map([], |row| Ok([row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?]))?.collect()
    }
}

fn internal(error: impl ToString) -> (StatusCode, String) {
    (StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
}

async fn token(State(product): State<Arc<Product>>) -> Result<String, (StatusCode, String)> {
    product.ambit.chat_token(&product.customer).await.map_err(internal)
}

async fn page(State(product): State<Arc<Product>>) -> Result<Html<String>, (StatusCode, String)> {
    let invoices = product.invoices().map_err(internal)?;
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Invoices · Sample Hosting" }
                link rel="icon" href="data:,";
                link rel="stylesheet" href="/page.css";
                script src={ (product.ambit_url) "/chat.js" } defer {}
                script src="/page.js" type="module" {}
            }
            body {
                header { strong { "Sample Hosting" } "Sample Bakery" }
                main {
                    div {
                        h1 { "Invoices" }
                        table {
                            thead { tr { @for name in ["Invoice", "Issued", "Due", "Total"] { th scope="col" { (name) } } } }
                            tbody { @for invoice in &invoices { tr { @for cell in invoice { td { (cell) } } } } }
                        }
                        p { "The assistant's model is scripted, and knows three questions. Its queries, approvals and changes are real." }
                    }
                    ambit-chat agent="assistant" data-suggestions=(json!(QUESTIONS)) {}
                }
            }
        }
    };
    Ok(Html(page.into_string()))
}
