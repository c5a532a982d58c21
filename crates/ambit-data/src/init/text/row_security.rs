//! Tells of the database's own row-level security, and proposes the setting that would apply it.

use std::collections::BTreeSet;

use regex::regex;

use super::{
    decisions::Decisions,
    syntax::{comment, inline_table, string},
};
use crate::{
    init::survey::{SurveyedTable, most_common},
    schema::{is_among, words},
};

impl Decisions<'_> {
    pub(super) fn row_security_note(&self, tables: &[&SurveyedTable<'_>]) -> Option<String> {
        let secured = Vec::from_iter(tables.iter().filter(|table| table.definitions.policies.is_some()));
        let names = Vec::from_iter(secured.iter().map(|table| table.name())).join(", ");
        let effect = match secured.iter().any(|table| table.info.has_hidden_rows) {
            true => {
                "The policies apply to Ambit's role, so reads may fail or find nothing until you set `row_security`"
            }
            false => {
                "Ambit's role bypasses the policies, so what they hide inside a tenant is not hidden. \
                 Set `row_security`, or write `access`"
            }
        };
        (!secured.is_empty())
            .then(|| format!("The database has row-level security. {effect}. It is on for: {names}."))
    }

    /// With the settings that the policies read. It is a comment, because what they should hold is a guess.
    pub(super) fn row_security_line(&self) -> Option<String> {
        let secured =
            Vec::from_iter(self.offered().map(|table| &table.definitions).filter(|it| it.policies.is_some()));
        let policies = secured.iter().flat_map(|it| &it.policies).flatten();
        let read = policies.flat_map(|sql| regex!(r"(?i)current_setting\(\s*'([\w.]+)'").captures_iter(sql));
        let names = BTreeSet::from_iter(read.map(|found| found[1].to_owned()));
        let settings = names.iter().filter_map(|name| {
            let words = words(name);
            let has = |list: &str| words.iter().any(|word| is_among(word, list));
            let is_the_tenant =
                self.survey.tenant.as_ref().is_some_and(|tenant| has(&(tenant.nouns() + " tenant")));
            let value = if has("user sub uid") {
                "{caller.user}"
            } else {
                is_the_tenant.then_some("{caller.tenant}")?
            };
            Some((name, string(value)))
        });
        let role = most_common(secured.iter().flat_map(|it| &it.policy_roles))
            .map(|(role, _)| ("role", string(role)));
        let line = format!(
            "row_security = {}",
            inline_table(role.into_iter().chain([("settings", inline_table(settings))]))
        );
        (!secured.is_empty()).then(|| comment(&line))
    }
}
