//! Writes a first `ambit.tests.toml`. Its cases pass whatever rows the database has.

use super::{
    decisions::Decisions,
    syntax::{inline_table, string},
};
use crate::{
    init::{
        ownership::Ownership,
        survey::{SoftDelete, SurveyedTable},
    },
    schema::{Column, NativeType},
    value::Kind,
};

const HEADER: &str = "\
# `ambit test` runs these cases, and changes nothing. Add your own, with the tenants, users and rows of your test data.
";

impl<'a> Decisions<'a> {
    /// `None` if nothing is offered.
    pub(in crate::init) fn tests_text(&self) -> Option<String> {
        let table = self.offered().min_by_key(|table| !self.ownership(table).is_scoped())?;
        let name = table.name();
        let query = format!("tool = \"data_query\"\narguments = {{ entity = {} }}", string(name));
        let mut cases = vec![
            self.case(
                &format!("a reader may read {name}"),
                "1",
                "\"reader\"",
                &query,
                "decision = \"allow\"",
            ),
            self.case("a caller without a role may not", "1", "", &query, "decision = \"deny\""),
        ];
        if self.ownership(table).is_scoped() && self.per_tenant.is_none() {
            let expect = "decision = \"allow\", rows = []";
            cases.push(self.case(
                &format!("a new tenant sees no {name}"),
                "no-such-tenant",
                "\"reader\"",
                &query,
                expect,
            ));
        }
        cases.extend(self.offered().find_map(|table| self.withheld_column_case(table)));
        cases.extend(self.writable.iter().find_map(|name| self.write_cases(&self.survey.tables[name])));
        Some([HEADER.into()].into_iter().chain(cases).collect::<Vec<_>>().join("\n"))
    }

    fn withheld_column_case(&self, table: &SurveyedTable<'_>) -> Option<String> {
        let (column, _) = table.withheld.first()?;
        let arguments = inline_table([
            ("entity", string(table.name())),
            ("fields", format!("[{}]", string(&column.name))),
        ]);
        Some(self.case(
            &format!("nobody reads {}.{}", table.name(), column.name),
            "1",
            "\"reader\"",
            &format!("tool = \"data_query\"\narguments = {arguments}"),
            "decision = \"deny\", reason = \"unknown_field\"",
        ))
    }

    fn write_cases(&self, table: &'a SurveyedTable<'a>) -> Option<String> {
        table.soft_delete.is_none_or(SoftDelete::can_be_set).then_some(())?;
        let name = table.name();
        let key = table
            .info
            .unique_keys
            .first()?
            .iter()
            .filter(|it| *self.ownership(table) != Ownership::Column(it));
        let key: Option<Vec<_>> =
            key.map(|it| Some((it, any_value(table.info.column(it)?)?.to_owned()))).collect();
        let arguments =
            inline_table([("entity", string(name)), ("key", inline_table(key.filter(|it| !it.is_empty())?))]);
        let delete = format!("tool = \"data_delete\"\narguments = {arguments}\nrules_only = true");
        let read = format!("tool = \"data_query\"\narguments = {{ entity = {} }}", string(name));
        let cases = [
            self.case(
                &format!("a reader may not delete {name}"),
                "1",
                "\"reader\"",
                &delete,
                "decision = \"deny\"",
            ),
            self.case(
                "a writer's delete waits for approval",
                "1",
                "\"writer\"",
                &delete,
                "decision = \"approve\"",
            ),
            self.case("a writer may read too", "1", "\"writer\"", &read, "decision = \"allow\""),
        ];
        Some(cases.join("\n"))
    }

    fn case(&self, name: &str, tenant: &str, role: &str, call: &str, expect: &str) -> String {
        let sample = self.per_tenant.map(|spec| spec.sample_tenant.as_str());
        let tenant =
            sample.or(self.survey.tenant.as_ref().map(|_| tenant)).map(|tenant| ("tenant", string(tenant)));
        // A write may record its author, so the user must be one that such a column can hold.
        let written = self.writable.iter().map(|name| &self.survey.tables[name]);
        let filled =
            written.flat_map(|table| table.info.columns.iter().filter(|it| self.fill(table, it).is_some()));
        let user = filled
            .filter_map(any_value)
            .max_by_key(|value| value.len())
            .filter(|_| call.contains("data_delete"));
        let user = user.map(|value| ("user", string(value.trim_matches('"'))));
        let caller = inline_table(tenant.into_iter().chain(user).chain([("roles", format!("[{role}]"))]));
        format!("[[tests]]\nname = {}\ncaller = {caller}\n{call}\nexpect = {{ {expect} }}\n", string(name))
    }
}

fn any_value(column: &Column) -> Option<&'static str> {
    match (column.kind, &column.native) {
        (_, Some(NativeType::Uuid)) => Some("\"00000000-0000-0000-0000-000000000001\""),
        (Kind::Text, None | Some(NativeType::Text { .. })) => Some("\"1\""),
        (Kind::Integer | Kind::Decimal | Kind::Any, _) => Some("1"),
        _ => None,
    }
}
