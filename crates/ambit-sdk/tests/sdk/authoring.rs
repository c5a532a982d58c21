//! What a tool's author is given.

use std::{
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    time::Duration,
};

use ambit::{
    Ambit, Attachment, Call, Capability, Error, Host, Method, Request, Risk, Rule, Secret, Tool,
    bounds::Warnings, concurrency::try_map,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::support::{
    BACKEND_KEY, KEY, Reply, Revision, Served, assert_says, in_memory, mistakes, someone, with_keys,
};

fn only(tool: Tool) -> Capability {
    Capability::new("shop", "1.0.0").tool(tool)
}

fn idle(id: &str, risk: Risk) -> Tool {
    Tool::new(id, risk, "Does nothing.", async |(), _| Ok(()))
}

async fn start(ambit: Ambit) -> Host {
    let host = ambit.assemble().await.unwrap();
    host.start().await.unwrap();
    host
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Order {
    /// How many.
    quantity: u8,
    address: Option<Address>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Address {
    postcode: String,
}

#[tokio::test]
async fn arguments_are_coerced_and_held_to_the_derived_schema_before_rules_see_them() {
    let echo = Tool::new("shop.order@1", Risk::R0, "Echoes.", async |order: Order, _| Ok(order));
    let host =
        start(in_memory("").capability(only(echo)).rule(Rule::allow().when("args.quantity < 10"))).await;
    let order = async |arguments| {
        host.call(&someone(), "shop_order", arguments)
            .await
            .map_err(|error| error.reason().as_str().to_owned())
    };
    let placed = order(json!({ "quantity": "3", "address": "{\"postcode\":\"90210\"}" })).await;
    assert_eq!(placed, Ok(json!({ "quantity": 3, "address": { "postcode": "90210" } })));
    assert_eq!(order(json!({ "quantity": "30" })).await, Err("policy_denied".into()));
    let misspelt = json!({ "quantity": 1, "address": { "postcode": "1", "citty": "x" } });
    for arguments in [json!({}), json!({ "quantity": 256 }), misspelt] {
        assert_eq!(order(arguments).await, Err("invalid_arguments".into()));
    }
}

#[tokio::test]
async fn guidance_reaches_the_model_in_the_description() {
    let guided = idle("shop.guided@1", Risk::R1).use_when("asked").do_not_use_when("in doubt");
    let guided = guided.prerequisite("an order").next_step("shop_plain").reach("open orders");
    let served =
        Served::new(with_keys("").capability(only(guided).tool(idle("shop.plain@1", Risk::R1)))).await;
    let listed = Reply::to(served.request(reqwest::Method::GET, "/tools").bearer_auth(KEY)).await.ok();
    let guided = listed["tools"].as_array().unwrap().iter().find(|tool| tool["name"] == "shop_guided");
    assert_eq!(
        guided.unwrap()["description"],
        "Does nothing.\nUse when: asked.\nDo not use when: in doubt.\nPrerequisites: an order.\n\
         Next steps: shop_plain.\nScope: open orders.\nChanges state: no."
    );
}

#[tokio::test]
async fn rules_in_code_select_by_what_tools_declare() {
    let shop = only(idle("shop.plain@1", Risk::R1))
        .tool(idle("shop.people@1", Risk::R1).data_class("pii"))
        .tool(idle("shop.vault@1", Risk::R1).resource("vault"))
        .tool(idle("shop.remote@1", Risk::R1).egress("api.example.com").require_enforced_egress())
        .tool(idle("shop.refund@1", Risk::R4))
        .tool(idle("shop.ration@1", Risk::R1).max_calls_per_run(1));
    let ambit = in_memory("").capability(shop).rule(Rule::allow().tools(["shop_*"]));
    let ambit =
        ambit.rule(Rule::deny().data_classes(["pii"])).rule(Rule::deny().named("shut").resources(["vault"]));
    let host = start(ambit).await;
    for tool in ["people", "vault", "remote", "refund"] {
        host.call(&someone(), &format!("shop_{tool}"), json!({})).await.expect_err(tool);
    }
    for tool in ["shop_plain", "shop_ration"] {
        assert!(host.tools(&someone()).contains(&tool.into()));
        host.call(&someone(), tool, json!({})).await.unwrap();
    }
}

#[tokio::test]
async fn every_mistake_in_a_capability_is_reported_at_once() {
    let shop = Capability::new("My Shop", "one")
        .tool(idle("no id", Risk::R0))
        .tool(idle("shop.twice@1", Risk::R0))
        .tool(idle("shop.twice@2", Risk::R0))
        .tool(idle("shop.lost@1", Risk::R0).next_step("shop_nowhere"))
        .route(Method::Get, "no-slash", async |_, _| Ok(()));
    let found = mistakes(in_memory("").capability(shop).rule(Rule::allow().roles([""]))).await;
    assert_says(
        &found,
        &["snake_case", "`1.0.0`", "no id", "the same name", "shop_nowhere", "no-slash", "in a rule"],
    );
}

#[derive(Debug, Deserialize)]
#[expect(dead_code, reason = "the fields are read through `Debug`")]
struct Settings {
    token: Secret,
    #[serde(default)]
    sandbox: bool,
    retries: Option<u8>,
    #[serde(default)]
    regions: Vec<Region>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Region {
    Eu,
    Us,
}

fn configured<const N: usize>(variables: [(&str, &str); N]) -> Ambit {
    let show = async |(), call: Call<Settings>| Ok(format!("{:?}", call.services()));
    let shop = Capability::with_services("my-shop", "1.0.0", async |settings: Settings| Ok(settings));
    let shop = shop.tool(Tool::new("shop.settings@1", Risk::R0, "Shows them.", show));
    in_memory("").capability(shop).rule(Rule::allow()).environment(variables)
}

#[tokio::test]
async fn settings_come_from_the_environment_where_blank_is_unset() {
    let variables = [
        ("MY_SHOP_TOKEN", "hush"),
        ("MY_SHOP_SANDBOX", "true\r"),
        ("MY_SHOP_RETRIES", " "),
        ("MY_SHOP_REGIONS", "us, eu"),
    ];
    let shown = start(configured(variables))
        .await
        .call(&someone(), "shop_settings", json!({}))
        .await
        .unwrap()
        .to_string();
    assert_says(&shown, &["sandbox: true", "retries: None", "[Us, Eu]"]);
    assert!(!shown.contains("hush"));
}

#[tokio::test]
async fn every_wrong_setting_is_named_and_no_value_repeated() {
    let variables = [
        ("MY_SHOP_TOKEN", ""),
        ("MY_SHOP_SANDBOX", "yes"),
        ("MY_SHOP_RETRIES", "4711"),
        ("MY_SHOP_REGIONS", "mars"),
    ];
    let found = mistakes(configured(variables)).await;
    let wanted = [
        "`MY_SHOP_TOKEN` is not set",
        "`MY_SHOP_SANDBOX` must be `true` or `false`",
        "`MY_SHOP_RETRIES`",
        "`eu`",
    ];
    assert_says(&found, &wanted);
    assert!(["yes", "4711", "mars"].iter().all(|value| !found.contains(value)), "{found}");
}

#[tokio::test]
async fn a_route_gets_its_caller_parameters_and_body() {
    let save = async |request: Request, call: Call| {
        let (id, body) = (request.parameter("id")?, request.body::<Order>()?);
        Ok(json!([call.tenant()?, id, request.parameter("as")?, body.quantity]))
    };
    let shop = Capability::new("shop", "1.0.0").route(Method::Put, "/orders/{id}", save);
    let served = Served::new(with_keys("").capability(shop)).await;
    let put = |key, rest: &str, body: &'static str| {
        let request = served.request(reqwest::Method::PUT, &format!("/capabilities/shop/orders/{rest}"));
        Reply::to(request.bearer_auth(key).body(body))
    };
    const BODY: &str = r#"{"quantity":2}"#;
    assert_eq!(put(KEY, "a%2Fb?as=x+y&id=other", BODY).await.ok(), json!(["a", "a/b", "x y", 2]));
    put(KEY, "1", BODY).await.refused(400, "invalid_arguments");
    put(KEY, "1?as=x", "{").await.refused(400, "invalid_arguments");
    put(BACKEND_KEY, "1?as=x", BODY).await.refused(403, "tenant_required");
    put(KEY, "1/more", BODY).await.refused(404, "unknown_route");
    let got = Reply::to(served.get("/capabilities/shop/orders/1").bearer_auth(KEY)).await;
    assert_eq!(got.refused(405, "method_not_allowed").header("allow"), "PUT");
}

#[tokio::test]
async fn measurements_are_sanitized_and_bounded() {
    let measure = async |(), call: Call| {
        call.telemetry().record("rows\"} 9\n", 2.5, &[("kind", "a b")]);
        call.telemetry().record("rows", f64::NAN, &[]);
        (0..1100).for_each(|user| call.telemetry().record("seen", 1.0, &[("user", &user.to_string())]));
        Ok(())
    };
    let served = Served::new(with_keys("").capability(only(Tool::new(
        "shop.measure@1",
        Risk::R0,
        "Measures.",
        measure,
    ))))
    .await;
    Reply::to(served.call("shop_measure")).await.ok();
    Reply::to(served.call("made_up_name")).await.refused(404, "unknown_tool");
    let metrics = Reply::to(served.get("/metrics").bearer_auth(BACKEND_KEY)).await.text;
    let wanted = [
        r#"ambit_measured_value{label_kind="a_b",name="rows___9_",source="shop_measure"} 2.5"#,
        "ambit_measurements_dropped_total 102",
        r#"ambit_calls_total{tool="shop_measure",outcome="completed"} 1"#,
        r#"ambit_calls_total{tool="unknown",outcome="not_found"} 1"#,
        r#"ambit_http_requests_total{route="/tools/{name}",status="200"} 1"#,
    ];
    assert_says(&metrics, &wanted);
    assert_eq!(metrics.matches("ambit_measurements_total{").count(), 1000);
    assert!(!metrics.contains("made_up_name"));
}

#[derive(Serialize, JsonSchema)]
struct Report {
    chart: Option<Attachment>,
    lookalike: Value,
}

#[tokio::test]
async fn attachments_and_progress_reach_an_mcp_client() {
    let report = async |(), call: Call| {
        [1, 1, 2].into_iter().for_each(|done| call.report_progress(done, Some(2)));
        let chart = Attachment::bytes("chart://sales", "image/png", b"png");
        Ok(Report { lookalike: json!(chart), chart: Some(chart) })
    };
    let served =
        Served::new(with_keys("").capability(only(Tool::new("shop.report@1", Risk::R0, "Reports.", report))))
            .await;
    let content =
        &Reply::to(served.mcp_call(Revision::Stateless, "shop_report")).await.ok()["result"]["content"];
    assert_eq!(
        content.as_array().unwrap()[1..],
        [json!({ "type": "image", "data": "cG5n", "mimeType": "image/png" })]
    );

    let params = json!({ "name": "shop_report", "_meta": { "progressToken": "t" } });
    let stream = Reply::to(served.mcp(Revision::Stateless, "tools/call", params).bearer_auth(KEY)).await.text;
    let events = stream.lines().filter_map(|line| line.strip_prefix("data:")?.parse::<Value>().ok());
    assert_eq!(
        events.map(|event| event["params"]["progress"].as_f64()).collect::<Vec<_>>(),
        [Some(1.0), Some(2.0), None]
    );
}

#[test]
fn warnings_bound_what_they_are_given_and_themselves() {
    let mut warnings = Warnings::default();
    assert_eq!(warnings.items("few", [1, 2], 2), [1, 2]);
    assert_eq!(warnings.clamp("limit", 5, 1..=5), 5);
    assert!(warnings.as_slice().is_empty());
    assert_eq!(warnings.items("endless", 0.., 2), [0, 1]);
    assert_eq!(warnings.clamp("share", f64::NAN, 0.0..=1.0), 0.0);
    (0..100).for_each(|_| warnings.push(&"é".repeat(1000)));
    assert_eq!(warnings.as_slice().len(), 20);
    assert!(warnings.as_slice().iter().all(|warning| warning.len() <= 256));
    assert_eq!(warnings.as_slice()[19], "Further warnings were left out.");
}

#[tokio::test(start_paused = true)]
async fn concurrent_work_keeps_its_limit_and_its_order_and_ends_at_an_error() {
    let (running, most) = (&AtomicUsize::new(0), &AtomicUsize::new(0));
    let work = |seconds: u64| async move {
        most.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
        tokio::time::sleep(std::time::Duration::from_secs(seconds)).await;
        running.fetch_sub(1, SeqCst);
        if seconds == 0 { Err(Error::invalid_arguments("Zero.")) } else { Ok(seconds) }
    };
    assert_eq!(try_map([9, 1, 5, 2, 3], 3, work).await.unwrap(), [9, 1, 5, 2, 3]);
    assert_eq!(most.load(SeqCst), 3);
    try_map(0.., 2, work).await.unwrap_err();
}

#[tokio::test]
async fn the_signal_to_stop_knows_the_deadline_and_has_fired_once_the_call_is_over() {
    let (signals, mut kept) = tokio::sync::mpsc::unbounded_channel();
    let timed = Tool::new("shop.timed@1", Risk::R0, "Keeps its signal.", move |(), call: Call| {
        signals.send(call.stop()).unwrap();
        async move { Ok(call.stop().is_fired()) }
    });
    let timed = timed.timeout(Duration::from_secs(600));
    let host = start(in_memory("").capability(only(timed)).rule(Rule::allow())).await;
    assert_eq!(host.call(&someone(), "shop_timed", json!({})).await.unwrap(), json!({ "value": false }));
    let stop = kept.recv().await.unwrap();
    assert!(stop.is_fired() && (500..600).contains(&stop.remaining().as_secs()));
}
