use std::time::{Duration, Instant};

use ambit_core::tool::Risk;
use ambit_engine::{CallRequest, RunListRequest, Viewer};
use serde_json::json;

use crate::support::{Bench, caller};

#[tokio::test]
async fn users_see_their_own_runs_and_auditors_their_tenants() {
    let bench = Bench::permissive(Risk::R1).await;
    let mut runs = Vec::new();
    for (tenant, user) in [("acme", "a"), ("acme", "b"), ("other", "a")] {
        let request = CallRequest::new(caller(tenant, user, "reader"), "probe", json!({}));
        runs.push(bench.engine.calls().call(request).await.unwrap().run_id);
    }
    let history = bench.engine.runs();
    let cases = [
        (caller("acme", "a", "reader"), vec![0]),
        (caller("acme", "c", "auditor"), vec![1, 0]),
        (caller("", "a", "auditor"), vec![]),
    ];
    for (caller, visible) in cases {
        let listed = history.list(Viewer::Caller(&caller), RunListRequest::default()).await.unwrap().runs;
        assert!(listed.iter().map(|run| &run.run_id).eq(visible.iter().map(|number| &runs[*number])));
        for (number, run) in runs.iter().enumerate() {
            assert_eq!(
                history.get_with_events(Viewer::Caller(&caller), run).await.is_ok(),
                visible.contains(&number)
            );
        }
    }

    let first = history
        .list(Viewer::Host, RunListRequest { limit: Some(2), ..RunListRequest::default() })
        .await
        .unwrap();
    let second = history
        .list(
            Viewer::Host,
            RunListRequest { limit: Some(2), cursor: first.next_cursor, ..RunListRequest::default() },
        )
        .await
        .unwrap();
    assert_eq!((first.runs.len(), &second.runs[0].run_id, second.next_cursor), (2, &runs[0], None));
}

#[tokio::test]
async fn erasing_by_age_takes_only_runs_that_ended_long_enough_ago() {
    let bench = Bench::permissive(Risk::R1).await;
    for _ in 0..70 {
        bench.call(json!({})).await.unwrap();
    }
    tokio::time::sleep(Duration::from_millis(300)).await;
    let between = Instant::now();
    tokio::time::sleep(Duration::from_millis(300)).await;
    let recent = bench.call(json!({})).await.unwrap().run_id;
    let history = bench.engine.runs();
    for erased in [70, 0] {
        assert_eq!(history.erase_older_than(between.elapsed()).await.unwrap().erased, erased);
    }
    assert!(!history.get(Viewer::Host, &recent).await.unwrap().erased);
    assert_eq!(bench.engine.ledger().audit().await.unwrap().damaged, []);
}
