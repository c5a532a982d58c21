use ambit_core::{
    KeyPath, Reason,
    policy::{Decision, Policy, PolicyRequest},
    tool::Risk,
};
use serde_json::json;

use crate::support::{caller, policy, rules, tool};

#[test]
fn a_tool_needs_all_of_its_scopes() {
    let mut tool = tool("mail.send@1", Risk::R1);
    tool.security.required_scopes = ["mail:read", "mail:send"].map(|scope| scope.parse().unwrap()).into();
    let policy = policy(json!([{ "effect": "allow" }]));
    let decide = |scopes: &[&str]| {
        let mut identity = caller(&[]).identity().clone();
        identity.scopes = scopes.iter().map(|scope| scope.parse().unwrap()).collect();
        let caller = ambit_core::Issuer::Local.issue(identity);
        policy.decide(PolicyRequest {
            caller: &caller,
            tool: &tool,
            arguments: &json!({}),
            resources: &[],
            seen: ambit_core::Seen::NOTHING,
        })
    };
    assert!(
        matches!(decide(&["mail:send"]), Decision::Deny(denial) if *denial.to_error().reason() == Reason::SCOPE_MISSING)
    );
    assert!(matches!(decide(&["mail:read", "mail:send"]), Decision::Allow(_)));
}

#[test]
fn an_allow_rule_permits_a_write_only_by_its_name_or_its_risk() {
    let tool = tool("data.update@1", Risk::R3);
    let cases = [
        (json!({ "effect": "allow" }), false),
        (json!({ "effect": "allow", "tools": ["*"] }), false),
        (json!({ "effect": "allow", "tools": ["data_query", "data_upd?te", "data.update@*"] }), false),
        (json!({ "effect": "allow", "when": "true", "resources": ["*"] }), false),
        (json!({ "effect": "allow", "tools": ["data_update"] }), true),
        (json!({ "effect": "allow", "tools": ["data.update@1"] }), true),
        (json!({ "effect": "allow", "tools": ["data_*"], "risk": ["R3"] }), true),
        (json!({ "effect": "approve", "tools": ["data_*"], "approvers": ["admin"] }), true),
    ];
    for (rule, is_offered) in cases {
        assert_eq!(policy(json!([rule])).offers(&caller(&[]), &tool, None).is_ok(), is_offered, "{rule}");
    }
}

#[test]
fn tools_are_selected_by_glob_over_name_or_id() {
    let tool = tool("data.query@1", Risk::R1);
    for (glob, offered) in [("data_*", true), ("data.query@*", true), ("data", false), ("mail_*", false)] {
        let policy = policy(json!([{ "effect": "allow", "tools": [glob] }]));
        assert_eq!(policy.offers(&caller(&[]), &tool, None).is_ok(), offered, "{glob}");
    }
}

#[test]
fn every_mistake_in_the_rules_is_reported() {
    let problems = Policy::compile(&rules(json!([
        { "name": "a", "effect": "allow", "roles": [] },
        { "name": "a", "effect": "approve" },
        { "effect": "deny", "approvers": ["admin"], "when": "1 +" },
    ])))
    .unwrap_err();
    let places: Vec<_> = problems.iter().map(|problem| problem.at.to_string()).collect();
    assert_eq!(
        places,
        ["rules[0].roles", "rules[1].name", "rules[1]", "rules[2].approvers", "rules[2].when"]
    );
}

#[test]
fn a_malformed_condition_is_a_problem_and_never_a_panic() {
    let (deep, long) = ("(".repeat(2000) + &")".repeat(2000), "true && ".repeat(600) + "true");
    for source in ["", " ", "'open", "a..b", "\u{0}", "é ? :", "{1:", "99999999999999999999", &deep, &long] {
        assert!(Policy::compile(&rules(json!([{ "effect": "allow", "when": source }]))).is_err(), "{source}");
    }
}

#[test]
fn a_selector_in_the_wrong_case_is_an_error_because_a_deny_would_miss() {
    let tool = tool("data.query@1", Risk::R1);
    let rule = &rules(json!([{ "effect": "deny", "resources": ["invoice", "Payroll", "Inv*"] }]))[0];
    let problems = rule.check_names(&KeyPath::of("rule"), &[&tool], &["Invoice"]);
    let found: Vec<_> = problems.iter().map(|problem| (problem.at.to_string(), problem.is_error())).collect();
    assert_eq!(found, [("rule.resources[0]".into(), true), ("rule.resources[1]".into(), false)]);
}

#[test]
fn the_deepest_conditions_that_compile_can_be_evaluated() {
    let shapes: [fn(usize) -> String; 4] = [
        |n| format!("{}true{}", "(".repeat(n), ")".repeat(n)),
        |n| format!("{}1 > 0", "1 + ".repeat(n)),
        |n| format!("{}true", "true && ".repeat(n)),
        |n| format!("{}true{}", "[1].all(x, ".repeat(n), ")".repeat(n)),
    ];
    for shape in shapes {
        let compiled = |n| Policy::compile(&rules(json!([{ "effect": "allow", "when": shape(n) }]))).ok();
        let deepest = [1000, 500, 100, 20, 10].into_iter().find_map(compiled).unwrap();
        assert_eq!(deepest.offers(&caller(&[]), &tool("a@1", Risk::R1), None), Ok(()));
    }
}

#[test]
fn a_restriction_that_is_a_slip_from_a_name_is_an_error() {
    for (effect, is_error) in [("deny", true), ("allow", false)] {
        let rule = &rules(json!([{ "effect": effect, "resources": ["Invoices"] }]))[0];
        assert_eq!(rule.check_names(&KeyPath::of("rule"), &[], &["Invoice"])[0].is_error(), is_error);
    }
}

#[test]
fn a_condition_that_cannot_mean_what_it_says_is_doubted() {
    let cases = [
        ("caller.tenant == 1", "in quotes"),
        ("user == 'x'", "no variable or function `user`"),
        ("caller.user.lowerAscii() == 'x'", "function `lowerAscii`"),
        ("caller.role == 'x'", "`caller` has no `role`"),
        ("caller.tenant == '1' && args.entity == 'x'", ""),
    ];
    for (when, doubt) in cases {
        let problems =
            rules(json!([{ "effect": "deny", "when": when }]))[0].check_names(&KeyPath::of("rule"), &[], &[]);
        assert_eq!(
            problems.iter().filter(|problem| problem.message.contains(doubt)).count(),
            usize::from(!doubt.is_empty()),
            "{when}"
        );
    }
}
