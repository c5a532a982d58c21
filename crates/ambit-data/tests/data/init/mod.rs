//! What `init` proposes for a schema.

mod columns;
mod meaning;
mod ownership;
mod styles;

use ambit_data::init::{Choices, Outcome};

use crate::{engines::Db, support::App};

fn choices(tenant: &str, owners: &[&str], shared: &[&str]) -> Choices {
    let owned = |names: &[&str]| names.iter().map(ToString::to_string).collect();
    Choices {
        tenant: Some(tenant.into()),
        owners: owned(owners),
        shared: owned(shared),
        ..Choices::default()
    }
}

/// In a word or two.
fn short(outcome: &Outcome) -> String {
    let kinds = [
        ("could be any of", "ambiguous"),
        ("settled first", "waits"),
        ("may be null", "nullable"),
        ("leave doubt", "unconfirmed"),
        ("nothing says", "unresolved"),
        ("its author's", "authored"),
        ("several tables", "polymorphic"),
        ("several tenants", "personal"),
    ];
    match outcome {
        Outcome::Scoped(how) => how.clone(),
        Outcome::Shared => "shared".into(),
        Outcome::Withheld(why) => {
            kinds.iter().find(|(words, _)| why.contains(words)).map_or("withheld", |it| it.1).into()
        }
    }
}

/// Each table's outcome. The configuration is also checked against the schema.
async fn outcomes(sql: &str, choices: Choices) -> String {
    let db = Db::new(sql);
    let outcomes = db.proposal(&choices).await.unwrap().outcomes;
    App::chosen(db, &choices).await;
    Vec::from_iter(outcomes.iter().map(|(name, outcome)| format!("{name} {}", short(outcome)))).join(", ")
}
