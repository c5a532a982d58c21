use ambit_core::{ErrorCode, Severity};
use ambit_data::contract::Manifest;
use ambit_test_support::mutate;
use serde_json::json;

use super::{WRITES, db, manifest};
use crate::{engines::DatabaseKind, support::App};

#[tokio::test]
async fn a_damaged_contract_is_refused_or_gives_tools_that_answer() {
    let mut answers = 0;
    for mut rng in mutate::rounds(60) {
        let (seed, mutant) = (rng.get_seed(), mutate::json(&manifest(), &mut rng));
        if Manifest::parse(mutant.clone()).is_err() {
            continue;
        }
        let mut app = App::described(db(DatabaseKind::Sqlite), WRITES, mutant).await;
        if app.problems.iter().any(|problem| problem.severity == Severity::Error) {
            continue;
        }
        app.with_scopes(&["clients:read", "agenda:read"]);
        for tool in app.engine.snapshot().catalog(app.caller()).tools {
            for arguments in [json!({}), json!({ "search": "First" }), json!({ "entity": "person:client" })] {
                match app.call(tool.name, arguments).await {
                    Ok(_) => answers += 1,
                    Err(error) => assert!(
                        ![ErrorCode::InternalError, ErrorCode::UpstreamError].contains(&error.code()),
                        "{seed}, {}: {error:?}",
                        tool.name
                    ),
                }
            }
        }
    }
    assert!(answers > 50, "{answers}");
}
