use std::time::Duration;

use ambit_core::tool::{Risk, Routing, ToolId, ToolSpec};
use serde_json::json;

use crate::support::tool;

#[test]
fn an_id_gives_a_name_that_every_provider_accepts() {
    assert_eq!("catalog.lookup@1".parse::<ToolId>().unwrap().name(), "catalog_lookup");
    for illegal in [
        "lookup",
        "Lookup@1",
        "a b@1",
        "a..b@1",
        "1a@1",
        "a@0",
        "a@+1",
        "é@1",
        &format!("{}@1", "a".repeat(65)),
    ] {
        assert!(illegal.parse::<ToolId>().is_err(), "{illegal}");
    }
}

#[test]
fn the_registration_digest_follows_contract_and_powers_but_not_wording() {
    let changed = |change: fn(&mut ToolSpec)| {
        let mut spec = tool("a@1", Risk::R1);
        change(&mut spec);
        spec.registration_digest() != tool("a@1", Risk::R1).registration_digest()
    };
    assert!(changed(|spec| spec.id = "a@2".parse().unwrap()));
    assert!(changed(|spec| spec.implementation = "2".into()));
    assert!(changed(|spec| spec.input_schema["required"] = json!([])));
    assert!(changed(|spec| spec.output_schema["required"] = json!([])));
    assert!(changed(|spec| spec.security.risk = Risk::R2));
    assert!(changed(|spec| spec.security.timeout = Duration::from_secs(1)));
    assert!(changed(|spec| _ = spec.security.egress.insert("example.com".into())));
    assert!(changed(|spec| spec.input_schema["properties"]["description"] = json!({})));
    assert!(!changed(|spec| spec.input_schema["description"] = json!("Other words.")));
    assert!(!changed(|spec| spec.description = "Other words.".into()));
}

#[test]
fn routing_and_state_change_are_rendered_into_the_description() {
    let routing = Routing {
        use_when: vec!["asked to".into(), "told to.".into()],
        do_not_use_when: vec!["in doubt".into()],
        prerequisites: vec!["a key".into()],
        next_steps: vec!["mail_send".into()],
        scope: Some("drafts".into()),
    };
    assert_eq!(
        ToolSpec { routing, ..tool("a@1", Risk::R2) }.rendered_description(),
        "Does a thing.\nUse when: asked to; told to.\nDo not use when: in doubt.\nPrerequisites: a key.\n\
         Next steps: mail_send.\nScope: drafts.\nChanges state: yes."
    );
}

#[test]
fn annotations_follow_from_the_risk() {
    let hints = [Risk::R1, Risk::R2, Risk::R4].map(|risk| tool("a@1", risk).security.hints());
    assert_eq!(
        hints.map(|hints| (hints.read_only_hint, hints.destructive_hint)),
        [(true, false), (false, false), (false, true)]
    );
}
