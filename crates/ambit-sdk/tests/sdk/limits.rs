use std::{net::TcpStream, time::Duration};

use crate::support::{BACKEND_KEY, Reply, Served, eventually};

#[tokio::test]
async fn each_user_has_a_rate_of_their_own() {
    let served = Served::with("server.rate_limit = 3").await;
    let by = |tenant, user| Reply::to(served.call_for(tenant, "probe_whoami").header("ambit-user", user));
    for _ in 0..3 {
        by("a", "ana").await.ok();
    }
    let limited = by("a", "ana").await.refused(429, "rate_limited");
    assert!((1..=20).contains(&limited.header("retry-after").parse::<u32>().unwrap()));
    Reply::to(served.call("probe_whoami")).await.refused(429, "rate_limited");
    by("a", "bo").await.ok();
    by("b", "ana").await.ok();
    Reply::to(served.get("/health")).await.ok();
}

/// The statuses of failed sign-ins with these `X-Forwarded-For` headers.
async fn failures<const N: usize>(served: &Served, forwarded: [&str; N]) -> Vec<u16> {
    let mut statuses = Vec::new();
    for hops in forwarded {
        statuses.push(
            Reply::to(served.get("/tools").bearer_auth("wrong").header("x-forwarded-for", hops)).await.status,
        );
    }
    statuses
}

#[tokio::test]
async fn failed_sign_ins_are_limited_by_address_and_lock_nobody_out() {
    let served = Served::with("server.failed_sign_in_limit = 2").await;
    assert_eq!(failures(&served, ["192.0.2.1", "192.0.2.2", "192.0.2.3"]).await, [401, 401, 429]);
    let limited = Reply::to(served.get("/tools").bearer_auth("wrong")).await;
    assert_ne!(limited.refused(429, "too_many_failed_sign_ins").header("retry-after"), "0");
    Reply::to(served.call("probe_whoami")).await.ok();
}

#[tokio::test]
async fn only_the_trusted_hops_say_where_a_request_is_from() {
    let served = Served::with("server.failed_sign_in_limit = 1\nserver.trusted_proxies = 2").await;
    let claimed = ["192.0.2.1, 10.0.0.1", "198.51.100.9, 192.0.2.1:4711, 10.0.0.2", "192.0.2.2, 10.0.0.1"];
    assert_eq!(failures(&served, claimed).await, [401, 429, 401]);
    let one_subscriber = ["2001:db8::1, 10.0.0.1", "2001:db8::2, 10.0.0.1", "2001:db8:0:1::1, 10.0.0.1"];
    assert_eq!(failures(&served, one_subscriber).await, [401, 429, 401]);
}

#[tokio::test]
async fn a_busy_tenant_fills_its_own_queue_and_starves_nobody() {
    let served = Served::with("server.max_concurrent_calls = 4\nserver.max_queued_calls = 4").await;
    let held: Vec<_> =
        (0..4).map(|_| tokio::spawn(Reply::to(served.call_for("busy", "probe_hold")))).collect();
    eventually(async || {
        let metrics = Reply::to(served.get("/metrics").bearer_auth(BACKEND_KEY)).await.text;
        metrics.contains("ambit_calls_running 2") && metrics.contains("ambit_calls_queued 2")
    })
    .await;

    let refused = Reply::to(served.call_for("busy", "probe_whoami")).await.refused(503, "queue_full");
    assert!(refused.json["error"]["code"] == "busy" && refused.header("retry-after") == "1");
    Reply::to(served.call_for("quiet", "probe_whoami")).await.ok();

    served.probe.release();
    for call in held {
        assert_eq!(call.await.unwrap().value(), true);
    }
    Reply::to(served.call_for("busy", "probe_whoami")).await.ok();
}

/// The server shares this thread, so it accepts none of them until the burst is over.
#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "the system may cap the backlog at 128")]
async fn no_connection_of_a_burst_is_dropped() {
    let served = Served::with("").await;
    Reply::to(served.call("probe_whoami")).await.ok();
    let connect = |_| TcpStream::connect_timeout(&served.address, Duration::from_secs(3)).ok();
    assert_eq!(Vec::from_iter((0..200).map_while(connect)).len(), 200);
}

#[tokio::test]
async fn connections_are_bounded_and_given_back() {
    const HEALTH: &str = "GET /health HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n";
    let served = Served::with("server.max_connections = 2").await;
    let open = [served.open("").await, served.open("GET /").await];
    served.raw(HEALTH).await.refused(503, "too_many_connections");
    drop(open);
    eventually(async || served.raw(HEALTH).await.status == 200).await;
}
