//! Checks one entity against its table, before it is linked to the others.
//!
//! Where the two disagree, the entity loses the part that no longer fits. If that part decides which rows a
//! caller may see, the whole entity is withheld.

use std::{fmt::Display, sync::Arc};

use ambit_core::{Audience, KeyPath, Problem, Seen, spelling::hint, text::quoted};
use indexmap::{IndexMap, IndexSet};
use jiff::tz::TimeZone;

use super::{checked_sql::CheckedSql, findings::Findings, marked_columns::MarkedColumns};
use crate::{
    catalog::{
        access::RowAccess,
        condition::Condition,
        declared::DeclaredTable,
        entity::Field,
        table::{RowFilter, Table, Tenancy},
    },
    config::{ComputedSpec, EntitySpec, RelationSpec, TenantSpec},
    error::Rejection,
    schema::{Column, ColumnSource, NativeType, Schema, Storage, TableInfo, mentions, reads_as_text},
    value::Kind,
};

pub(super) const CALLER_PLACEHOLDER: &str = "{caller";
pub(super) const NO_PLACEHOLDERS: &str = "this is the same for every caller, so `{caller.…}` would not be filled in; \
    `tenant` confines rows to a tenant, and `access` can compare with the user";

/// An entity whose own columns are resolved.
pub(super) struct EntityDraft<'a> {
    pub(super) name: &'a str,
    pub(super) at: KeyPath,
    pub(super) spec: &'a EntitySpec,
    pub(super) info: &'a TableInfo,
    /// Every column of the table, with the operator's types and names, or the reason why it cannot be read.
    columns: IndexMap<&'a str, Result<Arc<Column>, String>>,
    /// The audiences of the columns and computed fields that not everyone may see.
    audiences: IndexMap<String, Audience>,
    /// The audiences of columns that are gone. Such a column may still exist under another name.
    lost_audiences: Vec<Audience>,
    pub(super) marks: IndexMap<String, Seen>,
    /// The columns that computed fields read.
    inputs: Vec<String>,
    pub(super) fields: Vec<Field>,
    pub(super) key: Vec<Arc<Column>>,
    pub(super) tenant_column: Option<Arc<Column>>,
    pub(super) tenant_condition: Option<Arc<Condition>>,
    pub(super) access: Option<Arc<RowAccess>>,
    pub(super) filter: Vec<(Arc<Column>, RowFilter)>,
    /// Why it cannot be served.
    pub(super) withheld: Option<String>,
}

impl<'a> EntityDraft<'a> {
    /// `None` if its table is gone.
    pub(super) fn resolve(
        name: &'a str,
        spec: &'a EntitySpec,
        marked: &MarkedColumns<'_>,
        schema: &'a Schema,
        zone: &TimeZone,
        checked: &CheckedSql<'_>,
        findings: &mut Findings,
    ) -> Option<Self> {
        let at = KeyPath::of("entities").join(name);
        let table = spec.table.as_deref().unwrap_or(name);
        findings.problems.extend(check_ownership_is_stated(&at, spec, schema.table(table), schema));
        let Some(info) = schema.table(table) else {
            findings.mismatch(&at.join("table"), schema.why_no_table(table));
            findings.leave_out(name, schema.why_no_table(table));
            return None;
        };
        let columns = info.columns.iter().map(|column| (&*column.name, Ok(Arc::new(column.clone()))));
        let mut draft = Self {
            name,
            at,
            spec,
            info,
            columns: columns.collect(),
            audiences: IndexMap::new(),
            lost_audiences: Vec::new(),
            marks: IndexMap::new(),
            inputs: Vec::new(),
            fields: Vec::new(),
            key: Vec::new(),
            tenant_column: None,
            tenant_condition: None,
            access: None,
            filter: Vec::new(),
            withheld: None,
        };
        draft.apply_types_and_names(findings);
        draft.find_tenant_column(findings);
        draft.read_tenant_condition(checked, findings);
        draft.read_access(checked, findings);
        draft.find_key(findings);
        draft.read_filter(zone, findings);
        draft.read_roles(findings);
        draft.read_marks(marked, findings);
        draft.add_stored_fields(findings);
        for (field, computed) in &spec.computed {
            draft.add_computed_field(
                field,
                computed,
                checked.computed.get(&(name, field.as_str())),
                findings,
            );
        }
        if draft.fields.is_empty() && !spec.fields.is_empty() {
            draft.withheld.get_or_insert("its table has none of its fields".into());
        }
        draft.check_meaning(findings);
        draft.describe_fields(findings);
        draft.mark_searched(findings);
        Some(draft)
    }

    /// The error says why the table has no such column that can be read.
    pub(super) fn column(&self, name: &str) -> Result<Arc<Column>, String> {
        let found = self.info.column(name).and_then(|column| self.columns.get(column.name.as_str()));
        found.cloned().unwrap_or_else(|| Err(self.info.why_no_column(name)))
    }

    /// The name as the database spells it, which may differ from the file's in case.
    pub(super) fn spelling_of<'n>(&self, name: &'n str) -> &'n str
    where
        'a: 'n,
    {
        self.info.column(name).map_or(name, |column| &column.name)
    }

    pub(super) fn field_named(&mut self, name: &str) -> Option<&mut Field> {
        let name = self.spelling_of(name);
        self.fields.iter_mut().find(|field| field.column.name == name)
    }

    /// Reports a key that names no field. That is no mistake if the file lists the field and the database lacks it.
    pub(super) fn report_missing_field(
        &self,
        name: &str,
        at: &KeyPath,
        message: &str,
        findings: &mut Findings,
    ) {
        if self.lists_field(name) { findings.mismatch(at, message) } else { findings.mistake(at, message) }
    }

    pub(super) fn not_among_fields(&self, name: &str) -> String {
        let hint = hint(name, self.fields.iter().map(|field| field.column.name.as_str()));
        format!("{} is not among the fields.{hint}", quoted(name))
    }

    pub(super) fn lists_field(&self, name: &str) -> bool {
        self.spec.computed.contains_key(name)
            || self.spec.fields.iter().any(|listed| listed.eq_ignore_ascii_case(name))
    }

    /// Records a mismatch that costs the whole entity.
    pub(super) fn withhold(&mut self, at: &KeyPath, why: String, findings: &mut Findings) {
        findings.mismatch(at, &why);
        self.withheld.get_or_insert(why);
    }

    /// Records why a field or relation, or one use of a field, is left out.
    pub(super) fn leave_out(&self, part: &str, reason: impl Display, findings: &mut Findings) {
        findings.leave_out(format_args!("{}.{part}", self.name), reason);
    }

    /// Who may see all of these columns.
    pub(super) fn audience<'n>(&self, columns: impl IntoIterator<Item = &'n String>) -> Audience {
        Audience::of_all(columns.into_iter().filter_map(|name| self.audiences.get(name)))
    }

    /// Who may see every column of the table, including any that has been renamed.
    fn audience_of_whole_row(&self) -> Audience {
        let known = self.info.columns.iter().filter_map(|column| self.audiences.get(&column.name));
        Audience::of_all(known.chain(&self.lost_audiences))
    }

    pub(super) fn table(&self, tenancy: Tenancy) -> Table {
        let columns =
            self.fields.iter().map(|field| &field.column).chain(&self.key).chain(&self.tenant_column);
        let named = columns.chain(self.filter.iter().map(|(column, _)| column)).map(|column| &column.name);
        let join_columns = self.spec.relations.values().flat_map(RelationSpec::own_columns);
        let used = Vec::from_iter(
            named
                .chain(join_columns)
                .chain(self.spec.fill.keys())
                .chain(&self.spec.soft_delete)
                .chain(&self.inputs)
                .chain(&self.spec.hidden_search_columns),
        );
        let is_used = |column: &str| used.iter().any(|name| name.eq_ignore_ascii_case(column));
        Table {
            key: self.key.iter().map(|column| column.name.clone()).collect(),
            restricted: self.audiences.clone().into_iter().collect(),
            marked: self.marks.clone().into_iter().collect(),
            declared: DeclaredTable::of(self.info, is_used),
            access: self.access.clone(),
            ..Table::new(self.info, tenancy, self.filter.clone())
        }
    }

    /// Whether these columns find at most one row of the table. A view's key is taken on trust.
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

    fn apply_types_and_names(&mut self, findings: &mut Findings) {
        for (name, kind) in &self.spec.types {
            self.change_column("types", name, findings, |column| {
                if column.native.is_some() && column.kind != *kind {
                    column.native = Some(NativeType::Cast);
                }
                column.kind = *kind;
                Ok(())
            });
        }
        for (name, unit) in &self.spec.unix_time {
            self.change_column("unix_time", name, findings, |column| {
                if column.native.is_some() && column.storage != Storage::Number {
                    return Err(format!("{} holds no numbers, so it is no count since 1970", quoted(name)));
                }
                column.kind = Kind::Timestamp;
                column.storage = Storage::Unchanged;
                column.source = ColumnSource::UnixTime(*unit);
                column.nullable = true;
                column.native = column.native.take().and(Some(NativeType::Cast));
                Ok(())
            });
        }
        for (name, alias) in &self.spec.rename {
            self.change_column("rename", name, findings, |column| {
                column.alias = Some(alias.clone());
                Ok(())
            });
        }
        for name in self
            .spec
            .labels
            .keys()
            .chain(self.spec.money.keys())
            .map(|name| self.spelling_of(name))
            .collect::<IndexSet<_>>()
        {
            if let Some(Ok(mut column)) = self.columns.get(name).cloned() {
                self.add_meaning(Arc::make_mut(&mut column), findings);
                self.columns[name] = Ok(column);
            }
        }
    }

    /// If the change fails, the column can no longer be read.
    fn change_column(
        &mut self,
        key: &str,
        name: &str,
        findings: &mut Findings,
        change: impl FnOnce(&mut Column) -> Result<(), String>,
    ) {
        let changed =
            self.column(name).and_then(|mut column| change(Arc::make_mut(&mut column)).map(|()| column));
        if let Err(why) = &changed {
            findings.mismatch(&self.at.join(key).join(name), why);
        }
        if let Some(column) = self.info.column(name) {
            self.columns.insert(&column.name, changed);
        }
    }

    fn find_tenant_column(&mut self, findings: &mut Findings) {
        let Some(TenantSpec::Column(name)) = &self.spec.tenant else { return };
        let at = self.at.join("tenant");
        match self.column(name) {
            Ok(column) => {
                findings.problems.extend(self.check_index(&[&column.name], &at));
                self.tenant_column = Some(column);
            }
            Err(why) => self.withhold(&at, why, findings),
        }
    }

    /// Without an index, every read of one tenant's rows scans all tenants' rows.
    pub(super) fn check_index(&self, columns: &[&String], at: &KeyPath) -> Option<Problem> {
        let table = quoted(&self.info.name);
        let first = quoted(columns.first()?);
        let is_indexed = self.info.is_view || columns.iter().any(|name| self.info.indexed.contains(name));
        let message = format!("no index of {table} starts with {first}, so each read scans the whole table");
        (!is_indexed).then(|| at.warning(message))
    }

    fn find_key(&mut self, findings: &mut Findings) {
        let at = self.at.join("key");
        for name in self.spec.key.as_ref().or(self.info.unique_keys.first()).into_iter().flatten() {
            match self.column(name) {
                Ok(column) => self.key.push(column),
                Err(why) => self.withhold(&at, why, findings),
            }
        }
        let is_declared = self.spec.key.as_ref().is_some_and(|names| names.len() == self.key.len());
        if is_declared && !self.is_unique_for_a_tenant(self.key.iter()) {
            self.withhold(&at, "no primary key or unique index makes these columns unique".into(), findings);
        }
    }

    fn read_roles(&mut self, findings: &mut Findings) {
        for (name, roles) in &self.spec.roles {
            let at = self.at.join("roles").join(name.as_str());
            let audience = Audience::any_of(roles);
            let field = match self.info.column(name) {
                _ if self.spec.computed.contains_key(name) => name,
                Some(column) => &column.name,
                None if self.uses_column(name) => {
                    findings.mismatch(&at, self.info.why_no_column(name));
                    self.lost_audiences.push(audience);
                    continue;
                }
                // The name may be a misspelling of a field, which would then be open to everyone.
                None => {
                    self.withhold(&at, self.info.why_no_column(name), findings);
                    continue;
                }
            };
            if self.audiences.insert(field.clone(), audience).is_some() {
                findings.mistake(&at, "this field has roles already, under another spelling");
            }
        }
        // The database does not say what a generated column is made from, so it could reveal any other.
        let audience = self.audience_of_whole_row();
        let generated = self.info.generated.iter().filter(|name| !self.info.primary_key.contains(name));
        for name in generated.filter(|_| !audience.is_everyone()) {
            self.audiences.entry(name.clone()).or_insert_with(|| audience.clone());
        }
    }

    /// Whether a field, relation or computed field of the file names this column.
    fn uses_column(&self, name: &str) -> bool {
        let mut join_columns = self.spec.relations.values().flat_map(RelationSpec::own_columns);
        let mut expressions =
            self.spec.computed.values().map(|computed| computed.sql.as_str().to_lowercase());
        self.lists_field(name)
            || join_columns.any(|column| column.eq_ignore_ascii_case(name))
            || expressions.any(|sql| mentions(&sql, &name.to_lowercase()))
    }

    fn add_stored_fields(&mut self, findings: &mut Findings) {
        if self.spec.fields.is_empty() {
            findings.mistake(&self.at.join("fields"), "list at least one column");
        }
        for (index, name) in self.spec.fields.iter().enumerate() {
            let at = self.at.join("fields").join(index);
            let column = match self.column(name) {
                _ if self.spec.computed.contains_key(name) => continue,
                Ok(column) => column,
                Err(why) => {
                    findings.mismatch(&at, &why);
                    self.leave_out(name, why, findings);
                    continue;
                }
            };
            if self.fields.iter().any(|field| Arc::ptr_eq(&field.column, &column)) {
                findings.mistake(&at, format!("{} is listed twice", quoted(name)));
            } else if self.fields.iter().any(|field| field.column.field_name() == column.field_name()) {
                findings.mistake(&at, format!("another field is named {}", quoted(column.field_name())));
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

    fn add_computed_field(
        &mut self,
        name: &String,
        spec: &ComputedSpec,
        inputs: Option<&Result<Vec<String>, Rejection>>,
        findings: &mut Findings,
    ) {
        let at = self.at.join("computed").join(name.as_str());
        let taken = format!("a column or field is named {} already", quoted(name));
        let mut columns = self.info.columns.iter().chain(&self.info.row_id);
        if columns.any(|column| column.name.eq_ignore_ascii_case(name)) {
            findings.mismatch(&at, &taken);
            return self.leave_out(name, taken, findings);
        }
        if self.fields.iter().any(|field| field.column.field_name().eq_ignore_ascii_case(name)) {
            return findings.mistake(&at, taken);
        }
        if spec.sql.as_str().contains(CALLER_PLACEHOLDER) {
            return findings.mistake(&at.join("sql"), NO_PLACEHOLDERS);
        }
        if spec.scale.is_some() && spec.kind != Kind::Decimal {
            return findings.mistake(&at.join("scale"), "only a decimal has a scale");
        }
        match inputs {
            Some(Ok(inputs)) => self.push_computed_field(name, spec, inputs, findings),
            Some(Err(Rejection::Mismatch(why))) => {
                findings.mismatch(&at.join("sql"), why);
                self.leave_out(name, why, findings);
            }
            Some(Err(Rejection::Mistake(why))) => findings.mistake(&at.join("sql"), why),
            None => findings.mistake(&at.join("sql"), "only a database can check it"),
        }
    }

    /// A computed field is as restricted as the columns that it reads, or it would reveal them.
    fn push_computed_field(
        &mut self,
        name: &String,
        spec: &ComputedSpec,
        inputs: &[String],
        findings: &mut Findings,
    ) {
        let kinds = inputs.iter().filter_map(|name| Some((name.clone(), self.column(name).ok()?.kind)));
        let typed_inputs = kinds.filter(|(name, kind)| {
            (kind.is_number() || *kind == Kind::Boolean) && !reads_as_text(spec.sql.as_str(), name)
        });
        let enforces_types = self.info.columns.iter().any(|column| column.native.is_some());
        let mut column = Column {
            scale: spec.scale,
            source: ColumnSource::Computed { sql: spec.sql.clone(), typed_inputs: typed_inputs.collect() },
            native: enforces_types.then_some(NativeType::Cast),
            ..Column::untyped(name, spec.kind)
        };
        self.add_meaning(&mut column, findings);
        let mut audience = self.audience(inputs.iter().chain([name]));
        if self.info.columns.iter().all(|column| inputs.contains(&column.name)) {
            audience = Audience::of_all([&audience, &self.audience_of_whole_row()]);
        }
        self.audiences.extend((!audience.is_everyone()).then(|| (name.clone(), audience.clone())));
        self.mark_computed_field(name, inputs);
        self.inputs.extend_from_slice(inputs);
        let column = column.into();
        self.fields.push(Field { audience, column, description: None, searched: false, writable: false });
    }

    fn describe_fields(&mut self, findings: &mut Findings) {
        for (name, text) in &self.spec.descriptions {
            let at = self.at.join("descriptions").join(name.as_str());
            match self.field_named(name) {
                Some(field) => field.description = Some(text.clone()),
                None => self.report_missing_field(name, &at, "this is not among the fields", findings),
            }
        }
    }

    fn mark_searched(&mut self, findings: &mut Findings) {
        for (index, name) in self.spec.search.iter().enumerate() {
            let at = self.at.join("search").join(index);
            match self.field_named(name) {
                Some(field) if field.column.kind.may_hold_text() => field.searched = true,
                Some(field) => {
                    let why = format!("only text is searched, and {} is {}", quoted(name), field.column.kind);
                    findings.mismatch(&at, &why);
                    self.leave_out(name, format!("it is not searched: {why}"), findings);
                }
                None => self.report_missing_field(name, &at, &self.not_among_fields(name), findings),
            }
        }
    }
}

fn check_ownership_is_stated(
    at: &KeyPath,
    spec: &EntitySpec,
    table: Option<&TableInfo>,
    schema: &Schema,
) -> Option<Problem> {
    match (&spec.tenant, spec.shared) {
        (None, false) if table.map_or(schema.has_tables_per_tenant(), |table| table.is_per_tenant) => None,
        (None, true) if table.is_some_and(|table| table.is_per_tenant) => Some(
            at.join("shared")
                .error("each tenant has this table of its own; a shared one has its schema in its name"),
        ),
        (None, false) => Some(at.error("say who owns the rows: `tenant = \"COLUMN\"`, or `shared = true`")),
        (Some(_), true) => {
            Some(at.join("shared").error("an entity has `tenant` or `shared = true`, not both"))
        }
        _ => None,
    }
}
