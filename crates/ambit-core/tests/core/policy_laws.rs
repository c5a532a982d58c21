//! Random rules and calls, held against a model that is small enough to read at a glance.

use ambit_core::{
    Resource,
    policy::{Decision, Denial, PolicyRequest},
    tool::Risk,
};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{caller, policy, tool};

const ROLES: &[&str] = &["reader", "writer", "admin"];
const TOOLS: &[&str] = &["data_query", "data_update", "mail_send"];
const RESOURCES: &[&str] = &["Invoice", "Customer", "Track"];
const CLASSES: &[&str] = &["pii", "money"];
const RISKS: &[&str] = &["R1", "R3", "R4"];
/// Each with its value, or `None` if it cannot be evaluated.
const CONDITIONS: &[(&str, Option<bool>)] = &[
    ("args.n + 1 == 6", Some(true)),
    ("caller.tenant == 'acme'", Some(true)),
    ("args.n > 5", Some(false)),
    ("caller.user == 'intern'", Some(false)),
    ("args.missing == 1", None),
    ("caller.user", None),
];

#[derive(Debug, Clone)]
struct Case {
    rules: Vec<Value>,
    roles: Vec<&'static str>,
    tool: &'static str,
    risk: &'static str,
    resources: Vec<&'static str>,
    classes: Vec<&'static str>,
}

fn some(random: &mut Rng, of: &[&'static str]) -> Vec<&'static str> {
    of.iter().copied().filter(|_| random.bool()).collect()
}

fn cases() -> impl Iterator<Item = (Case, Rng)> {
    (0..600).map(|seed| {
        let mut random = Rng::with_seed(seed);
        let case = Case {
            rules: (0..random.usize(0..6)).map(|n| rule(&mut random, n)).collect(),
            roles: some(&mut random, ROLES),
            tool: random.choice(TOOLS).unwrap(),
            risk: random.choice(RISKS).unwrap(),
            resources: some(&mut random, RESOURCES),
            classes: some(&mut random, CLASSES),
        };
        (case, random)
    })
}

fn rule(random: &mut Rng, number: usize) -> Value {
    let effect = random.choice(["allow", "allow", "allow", "approve", "deny"]).unwrap();
    let mut rule = json!({ "name": format!("r{number}"), "effect": effect });
    let selectors = [
        ("roles", ROLES),
        ("tools", TOOLS),
        ("risk", RISKS),
        ("resources", RESOURCES),
        ("data_classes", CLASSES),
    ];
    for (key, names) in selectors {
        let chosen = some(random, names);
        if !chosen.is_empty() && random.u8(..3) == 0 {
            rule[key] = json!(chosen);
        }
    }
    if random.u8(..3) == 0 {
        rule["when"] = json!(random.choice(CONDITIONS).unwrap().0);
    }
    if effect == "approve" {
        rule["approvers"] = json!(["admin"]);
    }
    rule
}

impl Case {
    fn judged(&self) -> (Decision, Result<(), Denial>) {
        let mut tool =
            tool(&format!("{}@1", self.tool), serde_json::from_value::<Risk>(json!(self.risk)).unwrap());
        tool.security.data_classes = self.classes.iter().map(|class| class.parse().unwrap()).collect();
        let resources: Vec<_> = self.resources.iter().map(|name| Resource::new(name)).collect();
        let (policy, caller) = (policy(json!(self.rules)), caller(&self.roles));
        let call = PolicyRequest {
            caller: &caller,
            tool: &tool,
            arguments: &json!({ "n": 5 }),
            seen: ambit_core::Seen::NOTHING,
            resources: &resources,
        };
        (policy.decide(call), policy.offers(&caller, &tool, None))
    }

    fn effect(&self) -> &'static str {
        match self.judged().0 {
            Decision::Allow(_) => "allow",
            Decision::Approve(_) => "approve",
            Decision::Deny(_) => "deny",
        }
    }

    fn with(&self, rule: Value) -> Self {
        Self { rules: self.rules.iter().cloned().chain([rule]).collect(), ..self.clone() }
    }

    /// Judges each resource and class apart, and takes the strictest answer.
    fn modelled(&self) -> &'static str {
        let or_none = |names: &[&'static str]| if names.is_empty() { vec![""] } else { names.to_vec() };
        let mut effects = Vec::new();
        for resource in or_none(&self.resources) {
            for class in or_none(&self.classes) {
                let matching: Vec<_> =
                    self.rules.iter().filter_map(|rule| self.says(rule, resource, class)).collect();
                effects.extend(if matching.is_empty() { vec!["deny"] } else { matching });
            }
        }
        let strictest =
            ["deny", "approve", "allow"].into_iter().find(|effect| effects.contains(effect)).unwrap();
        if (strictest, self.risk) == ("allow", "R4") { "deny" } else { strictest }
    }

    fn says<'a>(&self, rule: &'a Value, resource: &str, class: &str) -> Option<&'a str> {
        let selects = |key: &str, held: &[&str]| {
            rule[key]
                .as_array()
                .is_none_or(|names| names.iter().any(|name| held.contains(&name.as_str().unwrap())))
        };
        let only_reads = rule["effect"] == "allow" && rule["tools"].is_null() && rule["risk"].is_null();
        let selected = (self.risk == "R1" || !only_reads)
            && selects("roles", &self.roles)
            && selects("tools", &[self.tool])
            && selects("risk", &[self.risk])
            && selects("resources", &[resource])
            && selects("data_classes", &[class]);
        match CONDITIONS
            .iter()
            .find(|(source, _)| rule["when"] == *source)
            .map_or(Some(true), |(_, value)| *value)
        {
            _ if !selected => None,
            None => Some("deny"),
            Some(holds) => rule["effect"].as_str().filter(|_| holds),
        }
    }
}

#[test]
fn decisions_agree_with_the_model() {
    let mut seen = std::collections::BTreeMap::new();
    for (case, _) in cases() {
        assert_eq!(case.effect(), case.modelled(), "{case:#?}");
        *seen.entry(case.effect()).or_insert(0) += 1;
    }
    assert!(seen.len() == 3 && seen.values().all(|count| *count >= 30), "too few of some effect: {seen:?}");
}

#[test]
fn no_match_denies() {
    for (mut case, _) in cases() {
        case.rules.iter_mut().for_each(|rule| rule["roles"] = json!(["nobody"]));
        assert!(matches!(case.judged(), (Decision::Deny(Denial::NoRule(_)), Err(_))), "{case:#?}");
    }
}

#[test]
fn deny_wins() {
    for (case, _) in cases() {
        assert_eq!(
            case.with(json!({ "effect": "deny", "tools": [case.tool] })).effect(),
            "deny",
            "{case:#?}"
        );
    }
}

#[test]
fn a_rule_that_cannot_be_evaluated_denies_whatever_its_effect() {
    for (case, mut random) in cases() {
        let broken =
            json!({ "effect": random.choice(["allow", "deny"]), "risk": RISKS, "when": "args.missing == 1" });
        assert_eq!(
            case.with(json!({ "effect": "allow", "risk": RISKS })).with(broken).effect(),
            "deny",
            "{case:#?}"
        );
    }
}

#[test]
fn the_order_of_rules_is_irrelevant() {
    for (case, mut random) in cases() {
        let mut shuffled = case.clone();
        random.shuffle(&mut shuffled.rules);
        assert_eq!(shuffled.judged(), case.judged(), "{case:#?}");
    }
}

#[test]
fn a_tool_that_is_not_offered_is_never_permitted() {
    for (case, _) in cases().filter(|(case, _)| case.judged().1.is_err()) {
        assert_eq!(case.effect(), "deny", "{case:#?}");
    }
}
