//! The sample product's model. It knows three questions, and takes every figure in its answers from a result.

use ambit_core::{Error, run::APPROVAL_REJECTED};
use ambit_engine::{Message, Model, ModelCard, Prompt, Reply, ToolCall};
use async_trait::async_trait;
use serde_json::{Value, json};

pub(super) const QUESTIONS: [&str; 3] = [
    "What have I spent in all?",
    "Which products cost me the most?",
    "Move my latest invoice's due date by a week.",
];

const BY_MONTH: &str = "SELECT strftime('%Y-%m', issued_on) AS month, printf('%.2f', sum(amount)) AS spent,
  printf('%.2f', sum(sum(amount)) OVER ()) AS in_all
FROM invoices i JOIN invoice_lines ON invoice_id = i.id
GROUP BY 1 ORDER BY 1";
const BY_PRODUCT: &str = "SELECT p.name AS product, printf('%.2f', sum(amount)) AS spent
FROM invoice_lines JOIN products p ON p.id = product_id
GROUP BY p.name ORDER BY sum(amount) DESC";
const LATEST: &str =
    "SELECT id, number, date(due_on, '+7 days') AS later FROM invoices ORDER BY issued_on DESC LIMIT 1";

pub(super) struct SampleModel;

#[async_trait]
impl Model for SampleModel {
    fn card(&self) -> ModelCard {
        ModelCard::new("sample").scripted(true)
    }

    async fn reply(&self, prompt: Prompt<'_>) -> Result<Reply, Error> {
        let mut question = String::new();
        let mut results = Vec::new();
        for message in prompt.messages {
            match message {
                Message::User(text) => {
                    question = text.to_lowercase();
                    results.clear();
                }
                Message::Results(new) => results.extend(new.iter().flat_map(|result| result.content.parse())),
                _ => {}
            }
        }
        let has = |words: &[&str]| words.iter().any(|word| question.contains(word));
        Ok(match results.last().map(|last: &Value| &last["error"]) {
            Some(error) if error["reason"] == APPROVAL_REJECTED.as_str() => {
                Reply::text("That was rejected, so the due date stays as it is.")
            }
            Some(Value::Object(_)) => Reply::text("I could not do that."),
            _ if has(&["move", "due"]) => move_due_date(&results),
            _ if has(&["product"]) => by_product(&results),
            _ if has(&["spen", "month"]) => by_month(&results),
            _ => Reply::text(format!(
                "My model is scripted, and knows only these:\n\n- {}",
                QUESTIONS.join("\n- ")
            )),
        })
    }
}

fn query(sql: &str) -> Reply {
    Reply::calls([ToolCall::new("data_sql", json!({ "sql": sql }))])
}

fn first_row(result: &Value, column: usize) -> &str {
    result["rows"][0][column].as_str().unwrap_or_default()
}

fn with_chart(text: &str, kind: &str, x: &str) -> Reply {
    Reply::text(format!("{text}\n\n```chart\n{}\n```", json!({ "type": kind, "x": x, "y": "spent" })))
}

fn by_month(results: &[Value]) -> Reply {
    let [months] = results else { return query(BY_MONTH) };
    with_chart(&format!("You have spent **{}** in all.", first_row(months, 2)), "bar", "month")
}

fn by_product(results: &[Value]) -> Reply {
    let [products] = results else { return query(BY_PRODUCT) };
    with_chart(&format!("**{}** costs you the most.", first_row(products, 0)), "pie", "product")
}

fn move_due_date(results: &[Value]) -> Reply {
    let Some(latest) = results.first() else { return query(LATEST) };
    let id = &latest["rows"][0][0];
    let later = first_row(latest, 2);
    if results.len() > 1 {
        return Reply::text(format!("{} is now due on {later}.", first_row(latest, 1)));
    }
    let change = json!({ "entity": "invoices", "key": { "id": id }, "values": { "due_on": later } });
    Reply::calls([ToolCall::new("data_update", change)])
}
