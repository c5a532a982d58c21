//! Checking one entity against its table, before it is linked to the others.

use std::{collections::HashMap, sync::Arc};

use ambit_core::{Audience, KeyPath, Problem, spelling::hint, text::quoted};
use indexmap::IndexMap;
use jiff::tz::TimeZone;
use serde_json::Value;

use super::{Field, Fixed, Table, Tenancy};
use crate::{
    EntitySpec, Schema,
    schema::{Column, Native, Source, Storage, TableInfo},
    spec::{ComputedSpec, TenantSpec},
    sql::mentions::reads_as_text,
    value::{Kind, Literal},
};

const CALLER_PLACEHOLDER: &str = "{caller";
const NO_PLACEHOLDERS: &str = "this is the same for every caller, so `{caller.…}` would not be filled in; \
    `tenant` confines rows to a tenant, and a named operation can compare with the user";

/// What the database says that each expression reads, by its table and its text.
pub(super) type ColumnsRead = HashMap<(String, String), Result<Vec<String>, String>>;

/// An entity whose own columns are resolved.
pub(super) struct Draft<'a> {
    pub(super) at: KeyPath,
    pub(super) spec: &'a EntitySpec,
    pub(super) info: &'a TableInfo,
    /// Every column of the table, with the operator's types.
    columns: IndexMap<&'a str, Arc<Column>>,
    /// Of the columns and computed fields that not everyone may see.
    audiences: IndexMap<String, Audience>,
    /// The columns that computed fields read.
    inputs: Vec<String>,
    pub(super) fields: Vec<Field>,
    pub(super) key: Vec<Arc<Column>>,
    pub(super) tenant_column: Option<Arc<Column>>,
}

impl<'a> Draft<'a> {
    pub(super) fn resolve(
        name: &str,
        spec: &'a EntitySpec,
        schema: &'a Schema,
        reads: &ColumnsRead,
        problems: &mut Vec<Problem>,
    ) -> Option<Self> {
        let at = KeyPath::of("entities").join(name);
        problems.extend(check_ownership_is_stated(&at, spec));
        let table = spec.table.as_deref().unwrap_or(name);
        let Some(info) = schema.table(table) else {
            problems.push(at.join("table").error(schema.why_no_table(table)));
            return None;
        };
        let mut draft = Self {
            at,
            spec,
            info,
            columns: info.columns.iter().map(|column| (&*column.name, Arc::new(column.clone()))).collect(),
            audiences: IndexMap::new(),
            inputs: Vec::new(),
            fields: Vec::new(),
            key: Vec::new(),
            tenant_column: None,
        };
        draft.apply_types(problems);
        draft.apply_names(problems);
        draft.read_roles(problems);
        draft.add_stored_fields(problems);
        for (name, computed) in &spec.computed {
            let field = draft.computed_field(name, computed, reads);
            draft.fields.extend(field.map_err(|problem| problems.push(problem)));
        }
        draft.describe_fields(problems);
        draft.mark_searched(problems);
        draft.find_tenant_column(problems);
        draft.find_key(problems);
        draft.mark_writable(schema, problems);
        Some(draft)
    }

    pub(super) fn column(
        &self,
        name: &str,
        at: &KeyPath,
        problems: &mut Vec<Problem>,
    ) -> Option<Arc<Column>> {
        let column = self.info.column(name).and_then(|column| self.columns.get(column.name.as_str()));
        if column.is_none() {
            problems.push(at.error(self.info.why_no_column(name)));
        }
        column.cloned()
    }

    /// Who may see all of these columns.
    pub(super) fn audience<'n>(&self, columns: impl IntoIterator<Item = &'n String>) -> Audience {
        Audience::of_all(columns.into_iter().filter_map(|name| self.audiences.get(name)))
    }

    pub(super) fn table(&self, tenancy: Tenancy, filter: Vec<(Arc<Column>, Fixed)>) -> Table {
        let columns =
            self.fields.iter().map(|field| &field.column).chain(&self.key).chain(&self.tenant_column);
        let named = columns.chain(filter.iter().map(|(column, _)| column)).map(|column| &column.name);
        let linking = self.spec.relations.values().flat_map(|relation| relation.on.keys());
        let used = Vec::from_iter(named.chain(linking).chain(&self.inputs).chain(&self.spec.search_unseen));
        let is_used = |column: &&Column| used.iter().any(|name| name.eq_ignore_ascii_case(&column.name));
        Table {
            key: self.key.iter().map(|column| column.name.clone()).collect(),
            restricted: self.audiences.clone().into_iter().collect(),
            declared: self.info.columns.iter().filter(is_used).cloned().collect(),
            ..Table::new(self.info, tenancy, filter.clone())
        }
    }

    /// Whether these columns find at most one row of the table.
    pub(super) fn is_unique(&self, columns: &[&str]) -> bool {
        let is_declared_key = self.info.is_view
            && !self.key.is_empty()
            && self.key.iter().all(|column| columns.contains(&column.name.as_str()));
        is_declared_key || self.info.is_unique(columns)
    }

    /// Whether these columns find at most one row of any one tenant.
    pub(super) fn is_unique_for_a_tenant<'n>(
        &'n self,
        columns: impl Iterator<Item = &'n Arc<Column>>,
    ) -> bool {
        self.is_unique(&columns.chain(&self.tenant_column).map(|column| &*column.name).collect::<Vec<_>>())
    }

    fn apply_types(&mut self, problems: &mut Vec<Problem>) {
        for (name, kind) in &self.spec.types {
            self.change_column("types", name, problems, |column| {
                column.native = column
                    .native
                    .take()
                    .map(|native| if column.kind == *kind { native } else { Native::Cast });
                column.kind = *kind;
            });
        }
        for (name, unit) in &self.spec.unix_time {
            self.change_column("unix_time", name, problems, |column| {
                (column.kind, column.storage) = (Kind::Timestamp, Storage::Unchanged);
                (column.source, column.nullable) = (Source::UnixTime(*unit), true);
                column.native = column.native.take().and(Some(Native::Cast));
            });
        }
    }

    fn apply_names(&mut self, problems: &mut Vec<Problem>) {
        for (name, alias) in &self.spec.rename {
            self.change_column("rename", name, problems, |column| column.alias = Some(alias.clone()));
        }
    }

    fn describe_fields(&mut self, problems: &mut Vec<Problem>) {
        for (name, text) in &self.spec.descriptions {
            let spelt = self.info.column(name).map_or(name, |column| &column.name);
            match self.fields.iter_mut().find(|field| field.column.name == *spelt) {
                Some(field) => field.description = Some(text.clone()),
                None => problems.push(
                    self.at.join("descriptions").join(name.as_str()).error("this is not among the fields"),
                ),
            }
        }
    }

    fn change_column(
        &mut self,
        key: &str,
        name: &str,
        problems: &mut Vec<Problem>,
        change: impl FnOnce(&mut Column),
    ) {
        let found = self.column(name, &self.at.join(key).join(name), problems);
        if let Some(column) = found.and_then(|found| self.columns.get_mut(found.name.as_str())) {
            change(Arc::make_mut(column));
        }
    }

    fn read_roles(&mut self, problems: &mut Vec<Problem>) {
        for (name, roles) in &self.spec.roles {
            let at = self.at.join("roles").join(name.as_str());
            let field = match self.spec.computed.contains_key(name) {
                true => Some(name.clone()),
                false => self.column(name, &at, problems).map(|column| column.name.clone()),
            };
            if field.is_some_and(|field| self.audiences.insert(field, Audience::any_of(roles)).is_some()) {
                problems.push(at.error("this field has roles already, under another spelling"));
            }
        }
        // The database does not say what a generated column is made from, so it could give away any other.
        let of_all = self.audience(self.info.columns.iter().map(|column| &column.name));
        let generated = self.info.generated.iter().filter(|name| !self.info.primary_key.contains(name));
        for name in generated.filter(|_| !of_all.is_everyone()) {
            self.audiences.entry(name.clone()).or_insert_with(|| of_all.clone());
        }
    }

    fn add_stored_fields(&mut self, problems: &mut Vec<Problem>) {
        if self.spec.fields.is_empty() {
            problems.push(self.at.join("fields").error("list at least one column"));
        }
        for (index, name) in self.spec.fields.iter().enumerate() {
            let at = self.at.join("fields").join(index);
            if self.spec.computed.contains_key(name) {
                continue;
            }
            let Some(column) = self.column(name, &at, problems) else { continue };
            if self.fields.iter().any(|field| Arc::ptr_eq(&field.column, &column)) {
                problems.push(at.error(format!("{} is listed twice", quoted(name))));
            } else if self.fields.iter().any(|field| field.column.label() == column.label()) {
                problems.push(at.error(format!("another field is named {}", quoted(column.label()))));
            }
            self.fields.push(Field {
                audience: self.audience([&column.name]),
                description: self.info.column_descriptions.get(&column.name).cloned(),
                column,
                searched: false,
                writable: false,
            });
        }
    }

    /// It is as private as the columns that it reads, or it would give them away.
    fn computed_field(
        &mut self,
        name: &String,
        spec: &ComputedSpec,
        reads: &ColumnsRead,
    ) -> Result<Field, Problem> {
        let at = self.at.join("computed").join(name.as_str());
        let mut taken =
            self.fields.iter().map(|field| &*field.column).chain(&self.info.columns).chain(&self.info.row_id);
        if taken
            .any(|column| [&column.name, column.label()].iter().any(|taken| taken.eq_ignore_ascii_case(name)))
        {
            return Err(at.error(format!("a column or field is named {} already", quoted(name))));
        }
        if spec.sql.contains(CALLER_PLACEHOLDER) {
            return Err(at.join("sql").error(NO_PLACEHOLDERS));
        }
        if spec.scale.is_some() && spec.kind != Kind::Decimal {
            return Err(at.join("scale").error("only a decimal has a scale"));
        }
        let read = reads.get(&(self.info.name.clone(), spec.sql.clone())).cloned();
        let read = read
            .unwrap_or(Err("only a database can check it".into()))
            .map_err(|why| at.join("sql").error(why))?;
        let inputs =
            read.iter().filter_map(|name| Some((name.clone(), self.columns.get(name.as_str())?.kind)));
        let typed_inputs = inputs.filter(|(name, kind)| {
            (kind.is_number() || *kind == Kind::Boolean) && !reads_as_text(&spec.sql, name)
        });
        let column = Column {
            scale: spec.scale,
            source: Source::Computed { sql: spec.sql.clone(), typed_inputs: typed_inputs.collect() },
            native: self
                .info
                .columns
                .iter()
                .find_map(|column| column.native.as_ref().and(Some(Native::Cast))),
            ..Column::loose(name, spec.kind)
        };
        let audience = self.audience(read.iter().chain([name]));
        self.audiences.extend((!audience.is_everyone()).then(|| (name.clone(), audience.clone())));
        self.inputs.extend(read);
        Ok(Field { audience, column: column.into(), description: None, searched: false, writable: false })
    }

    fn mark_searched(&mut self, problems: &mut Vec<Problem>) {
        for (index, name) in self.spec.search.iter().enumerate() {
            let at = self.at.join("search").join(index);
            let spelt = self.info.column(name).map_or(name, |column| &column.name);
            match self.fields.iter_mut().find(|field| field.column.name == *spelt) {
                Some(field) if field.column.kind.may_hold_text() => field.searched = true,
                Some(field) => problems.push(at.error(format!(
                    "only text is searched, and {} is {}",
                    quoted(name),
                    field.column.kind
                ))),
                None => {
                    let hint = hint(name, self.fields.iter().map(|field| field.column.name.as_str()));
                    problems.push(at.error(format!("{} is not among the fields.{hint}", quoted(name))));
                }
            }
        }
    }

    fn find_tenant_column(&mut self, problems: &mut Vec<Problem>) {
        let Some(TenantSpec::Column(name)) = &self.spec.tenant else { return };
        let at = self.at.join("tenant");
        self.tenant_column = self.column(name, &at, problems);
        let columns: Vec<_> = self.tenant_column.iter().map(|column| &column.name).collect();
        problems.extend(self.check_index(&columns, &at));
    }

    /// Without an index, every read of one tenant's rows walks through everyone's.
    pub(super) fn check_index(&self, columns: &[&String], at: &KeyPath) -> Option<Problem> {
        let first = columns.first()?;
        let is_indexed = self.info.is_view || columns.iter().any(|name| self.info.indexed.contains(name));
        (!is_indexed).then(|| {
            let (table, column) = (quoted(&self.info.name), quoted(first));
            at.warning(format!(
                "no index of {table} starts with {column}, so each read scans the whole table"
            ))
        })
    }

    fn find_key(&mut self, problems: &mut Vec<Problem>) {
        let at = self.at.join("key");
        let names = self.spec.key.as_ref().or(self.info.unique_keys.first());
        self.key = names.into_iter().flatten().filter_map(|name| self.column(name, &at, problems)).collect();
        let is_resolved = self.spec.key.as_ref().is_some_and(|names| names.len() == self.key.len());
        if is_resolved && !self.is_unique_for_a_tenant(self.key.iter()) {
            problems.push(at.error("no primary key or unique index makes these columns unique"));
        }
    }

    pub(super) fn filter(&self, zone: &TimeZone, problems: &mut Vec<Problem>) -> Vec<(Arc<Column>, Fixed)> {
        let mut filter = Vec::new();
        for (name, value) in &self.spec.filter {
            let at = self.at.join("filter").join(name.as_str());
            let Some(column) = self.column(name, &at, problems) else { continue };
            match fixed(value, &column, zone) {
                _ if value.as_str().is_some_and(|text| text.contains(CALLER_PLACEHOLDER)) => {
                    problems.push(at.error(NO_PLACEHOLDERS))
                }
                Ok(test) => filter.push((column, test)),
                Err(wanted) => problems.push(at.error(format!("write {wanted}, or `{{ is_null = true }}`"))),
            }
        }
        filter
    }
}

fn fixed(value: &Value, column: &Column, zone: &TimeZone) -> Result<Fixed, String> {
    let flag = |name| value.as_object().filter(|test| test.len() == 1)?.get(name)?.as_bool();
    match flag("is_null").or(flag("not_null").map(|not_null| !not_null)) {
        Some(true) => Ok(Fixed::IsNull),
        Some(false) => Ok(Fixed::NotNull),
        None => match Literal::for_column(value, column, zone)? {
            Literal::Date(_) if column.kind == Kind::Timestamp => Err("a date with a time".into()),
            literal => Ok(Fixed::Equals(literal)),
        },
    }
}

fn check_ownership_is_stated(at: &KeyPath, spec: &EntitySpec) -> Option<Problem> {
    match (&spec.tenant, spec.shared) {
        (None, false) => Some(at.error("say who owns the rows: `tenant = \"COLUMN\"`, or `shared = true`")),
        (Some(_), true) => {
            Some(at.join("shared").error("an entity has `tenant` or `shared = true`, not both"))
        }
        _ => None,
    }
}
