use std::{
    io::{BufReader, Read, Write},
    net::TcpListener,
    sync::mpsc,
    thread,
};

use flate2::read::GzDecoder;
use opentelemetry_proto::tonic::{collector::trace::v1::ExportTraceServiceRequest, trace::v1::Span};
use prost::Message;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{KEY, Project, Ran, SPENT, read_request};

#[test]
fn one_request_id_is_in_the_reply_the_log_and_the_journal_and_no_key_or_row_is_logged() {
    let project = Project::new().with_key();
    let mut server = project.serve(&[("AMBIT_LOG", "trace")]);
    let call = server.post("/tools/data_query", r#"{"entity":"accounts","search":"Bakery"}"#);
    let reply: Value =
        call.bearer_auth(KEY).header("x-request-id", "r-17").send().unwrap().text().unwrap().parse().unwrap();
    assert_eq!(reply["requestId"], "r-17");
    server.get("/tools").bearer_auth(format!("{KEY}-mistyped")).send().unwrap();

    let line = server.logged("route", "/tools/{name}");
    assert_eq!(json!([line["request_id"], line["tenant"], line["status"]]), json!(["r-17", "1", 200]));
    assert_eq!(line["fingerprint"], "f3fa36bd", "the start of the key's SHA-256");
    assert_eq!(project.run("runs list --json").json()["runs"][0]["requestId"], "r-17");
    server.stop(Signal::TERM);
    let log = project.read("log");
    assert!(log.contains("unauthorized") && !log.contains(KEY) && !log.contains("Bakery"), "{log}");
}

/// An OTLP collector's URL, and the spans that it gets.
fn collector() -> (String, mpsc::Receiver<Span>) {
    let (listener, (spans, received)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for stream in listener.incoming() {
            let mut stream = BufReader::new(stream.unwrap());
            let (line, body) = read_request(&mut stream);
            assert_eq!(line, "POST /v1/traces HTTP/1.1");
            let resources = ExportTraceServiceRequest::decode(&*body).unwrap().resource_spans.into_iter();
            let scopes = resources.flat_map(|resource| resource.scope_spans);
            scopes.flat_map(|scope| scope.spans).for_each(|span| spans.send(span).unwrap());
            stream
                .get_mut()
                .write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\nconnection: close\r\n\r\n")
                .unwrap();
        }
    });
    (url, received)
}

#[test]
fn traces_join_the_callers_own_and_hold_no_content() {
    let (project, (endpoint, received)) = (Project::new().with_key().with_spending_agent(), collector());
    let mut server = project.serve(&[("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint)]);
    let parent = |byte: &str| format!("00-{}-{}-01", byte.repeat(16), byte.repeat(8));
    server
        .post("/tools/data_aggregate", SPENT)
        .bearer_auth(KEY)
        .header("traceparent", parent("11"))
        .send()
        .unwrap();
    let params = json!({ "name": "data_search", "arguments": { "text": "Bakery" }, "_meta": { "traceparent": parent("22") } });
    let message = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    server.post("/mcp", &message.to_string()).bearer_auth(KEY).send().unwrap();
    server
        .post("/runs", r#"{"agent":"assistant","goal":"Bakery"}"#)
        .bearer_auth(KEY)
        .header("traceparent", parent("33"))
        .send()
        .unwrap();
    server.logged("status", "completed");
    assert_eq!(server.stop(Signal::TERM), Some(0));

    let spans: Vec<_> = received.try_iter().collect();
    let child_of = |id: &[u8]| {
        spans.iter().find(|span| span.parent_span_id == id).unwrap_or_else(|| panic!("{spans:#?}"))
    };
    for (byte, names) in [
        (0x11, ["/tools/{name}", "execute_tool data_aggregate"]),
        (0x22, ["tools/call data_search", "execute_tool data_search"]),
    ] {
        let outer = child_of(&[byte; 8]);
        let inner = child_of(&outer.span_id);
        assert_eq!([&outer.name, &inner.name], names);
        assert_eq!(inner.trace_id, [byte; 16]);
    }
    let agent = child_of(&child_of(&[0x33; 8]).span_id);
    let steps: Vec<_> =
        spans.iter().filter(|span| span.parent_span_id == agent.span_id).map(|span| &*span.name).collect();
    assert_eq!(
        (&*agent.name, steps),
        ("invoke_agent assistant", vec!["chat main", "execute_tool data_aggregate", "chat main"])
    );
    let everything = format!("{spans:?}");
    assert!([KEY, "Bakery", "48.10"].iter().all(|content| !everything.contains(content)));
}

#[test]
fn a_collector_that_never_answers_changes_nothing() {
    let (project, silent) = (Project::new().with_key(), TcpListener::bind("127.0.0.1:0").unwrap());
    let endpoint = format!("http://{}", silent.local_addr().unwrap());
    let mut server =
        project.serve(&[("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint), ("OTEL_BSP_SCHEDULE_DELAY", "1")]);
    let call = || server.post("/tools/data_aggregate", SPENT).bearer_auth(KEY).send().unwrap().status();
    assert_eq!(call(), 200);
    let _stuck_export = silent.accept().unwrap();
    assert!((0..20).all(|_| call() == 200));
    assert_eq!(server.stop(Signal::TERM), Some(0));
}

#[test]
fn the_standard_variables_turn_traces_off_name_the_service_and_compress() {
    let (project, collector) = (Project::new().with_key(), TcpListener::bind("127.0.0.1:0").unwrap());
    let endpoint = format!("http://{}", collector.local_addr().unwrap());
    let named = ("OTEL_EXPORTER_OTLP_ENDPOINT", &*endpoint);
    for (variable, traces) in [
        (("OTEL_SDK_DISABLED", "TRUE"), false),
        (("OTEL_TRACES_EXPORTER", "none"), false),
        (("OTEL_SDK_DISABLED", "false"), true),
    ] {
        let checked = Ran::of(project.command("check --json").envs([named, variable]), b"").json();
        assert_eq!(checked["capabilities"]["telemetry"].to_string().contains("traces"), traces);
    }
    let server = project.serve(&[
        named,
        ("OTEL_BSP_SCHEDULE_DELAY", "1"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"),
        ("OTEL_RESOURCE_ATTRIBUTES", "service.name=helpdesk"),
    ]);
    server.post("/tools/data_aggregate", SPENT).bearer_auth(KEY).send().unwrap();
    let (sent, mut unpacked) =
        (read_request(&mut BufReader::new(collector.accept().unwrap().0)).1, Vec::new());
    GzDecoder::new(&*sent).read_to_end(&mut unpacked).unwrap();
    assert!(String::from_utf8_lossy(&unpacked).contains("helpdesk"));
}
