//! What the names of one `SELECT` can refer to.

use std::{collections::BTreeSet, ops::Range, sync::Arc};

use ambit_core::text::prefix;

use super::{
    refusal::Position,
    tree::{ColumnRef, Name},
};
use crate::{
    catalog::Entity,
    plan::view::CatalogView,
    schema::{Column, NameRules},
    value::Money,
};

/// PostgreSQL cuts a longer name, so two that differ only beyond this would be one.
pub(super) const MAX_NAME_BYTES: usize = 63;

/// A column that a relation or a query offers.
#[derive(Debug, Clone)]
pub(crate) struct Output {
    /// The name that the caller knows it by.
    pub(crate) name: String,
    pub(crate) printed: Name,
    /// The field whose values it holds, if that is known.
    pub(crate) origin: Option<Arc<Column>>,
    pub(crate) money: Option<Arc<Money>>,
    /// The size of its expression, which the database may copy to wherever the column is used.
    pub(super) size: usize,
}

pub(super) struct ScopeRelation<'a> {
    /// The name that the caller knows it by.
    pub(super) name: String,
    pub(super) alias: Name,
    pub(super) columns: Vec<Output>,
    pub(super) entity: Option<&'a Entity>,
    /// Positions in `columns`.
    pub(super) used: BTreeSet<usize>,
    /// Those that are used after grouping, outside any aggregate.
    pub(super) used_after_grouping: BTreeSet<usize>,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Slot {
    pub(super) relation: usize,
    pub(super) column: usize,
}

/// A column that needs no table before its name. `USING` makes one of two, whose value is the first that is not null.
#[derive(Debug, Clone)]
pub(super) struct BareColumn {
    pub(super) name: String,
    pub(super) slots: Vec<Slot>,
}

/// The part of `FROM` that an expression can see.
#[derive(Debug, Clone, Default)]
pub(super) struct Visible {
    pub(super) relations: Range<usize>,
    /// In the order in which `*` lists them.
    pub(super) columns: Vec<BareColumn>,
}

#[derive(Default)]
pub(super) struct Scope<'a> {
    pub(super) relations: Vec<ScopeRelation<'a>>,
    pub(super) visible: Visible,
    /// The columns of the select list, once that has been compiled.
    pub(super) outputs: Vec<Output>,
    /// Whether the expression at hand is evaluated once for each group.
    pub(super) is_after_grouping: bool,
    pub(super) has_aggregate: bool,
    pub(super) clause: Clause,
}

/// The part of a select that is being compiled, as far as that decides what a name refers to.
#[derive(Default, Clone, Copy, PartialEq)]
pub(super) enum Clause {
    Having,
    Where,
    #[default]
    Other,
}

/// How closely a typed name must match.
#[derive(Debug, Clone, Copy)]
pub(super) enum Spelling {
    Exact,
    AnyCase,
}

impl Spelling {
    /// The spellings to try in turn. PostgreSQL itself knows only the first, but models often leave the quotes off a
    /// name such as `"createdAt"`.
    pub(super) fn in_order(rules: NameRules) -> &'static [Self] {
        match rules {
            NameRules::Standard => &[Self::Exact, Self::AnyCase],
            NameRules::Loose | NameRules::MySql => &[Self::AnyCase],
        }
    }

    pub(super) fn matches(self, name: &str, typed: &str) -> bool {
        match self {
            Self::Exact => name == typed,
            Self::AnyCase => name.eq_ignore_ascii_case(typed),
        }
    }
}

impl Output {
    /// Columns of these names, of which nothing else is known.
    pub(super) fn named(names: impl IntoIterator<Item = String>) -> Vec<Self> {
        let mut outputs = Vec::new();
        names.into_iter().for_each(|name| outputs.push(Self::after(&outputs, name)));
        outputs
    }

    /// A column to add to `earlier`.
    pub(super) fn after(earlier: &[Self], name: String) -> Self {
        let printed = unique_name(&name, earlier.iter().map(|output| &output.printed));
        Self { name, printed, origin: None, money: None, size: 0 }
    }
}

/// The caller's own name wherever possible, because the database's errors repeat it.
pub(super) fn unique_name<'n>(wanted: &str, taken: impl Iterator<Item = &'n Name> + Clone) -> Name {
    // MySQL takes no name that ends in a space, or has a character of four bytes.
    let wanted = String::from_iter(prefix(wanted, MAX_NAME_BYTES).chars().filter(|it| it.len_utf8() < 4));
    let wanted = wanted.trim_end();
    let is_free =
        |name: &str| !name.is_empty() && !taken.clone().any(|other| other.eq_ignore_ascii_case(name));
    if is_free(wanted) {
        return wanted.into();
    }
    let stem = prefix(wanted, MAX_NAME_BYTES - 8);
    let mut numbered = (taken.clone().count() + 1..).map(|number| format!("{stem}_{number}"));
    numbered.find(|name| is_free(name)).unwrap_or_default().into()
}

impl<'a> ScopeRelation<'a> {
    pub(super) fn new(name: String, alias: Name, columns: Vec<Output>) -> Self {
        Self {
            name,
            alias,
            columns,
            entity: None,
            used: BTreeSet::new(),
            used_after_grouping: BTreeSet::new(),
        }
    }

    /// Its columns are the fields that this caller may see.
    pub(super) fn of_entity(view: CatalogView<'a>, entity: &'a Entity, name: String, alias: Name) -> Self {
        let mut columns = Vec::new();
        for field in view.fields(entity) {
            let output = Output::after(&columns, field.column.field_name().into());
            columns.push(Output {
                origin: Some(field.column.clone()),
                money: field.column.money.clone(),
                ..output
            });
        }
        Self { entity: Some(entity), ..Self::new(name, alias, columns) }
    }

    pub(super) fn used_fields(&self) -> Vec<(Name, Arc<Column>)> {
        let used = self.used.iter().map(|position| &self.columns[*position]);
        used.filter_map(|output| Some((output.printed.clone(), output.origin.clone()?))).collect()
    }
}

impl<'a> Scope<'a> {
    /// Returns its position.
    pub(super) fn add(&mut self, added: ScopeRelation<'a>) -> usize {
        let relation = self.relations.len();
        let columns = added.columns.iter().enumerate().map(|(column, output)| BareColumn {
            name: output.name.clone(),
            slots: vec![Slot { relation, column }],
        });
        self.visible.columns.extend(columns);
        self.visible.relations.end = relation + 1;
        self.relations.push(added);
        relation
    }

    pub(super) fn visible_relations(&self) -> impl Iterator<Item = (usize, &ScopeRelation<'a>)> {
        self.relations.iter().enumerate().filter(|(position, _)| self.visible.relations.contains(position))
    }

    pub(super) fn output(&self, slot: Slot) -> &Output {
        &self.relations[slot.relation].columns[slot.column]
    }

    /// Records that the column is used.
    pub(super) fn refer_to(&mut self, slot: Slot, at: Position) -> ColumnRef {
        let relation = &mut self.relations[slot.relation];
        relation.used.insert(slot.column);
        relation.used_after_grouping.extend(self.is_after_grouping.then_some(slot.column));
        let Output { printed, origin, .. } = &relation.columns[slot.column];
        let is_stored = relation
            .entity
            .zip(origin.as_ref())
            .is_some_and(|(entity, column)| !entity.table.is_derived(column));
        ColumnRef {
            relation: relation.alias.clone(),
            name: printed.clone(),
            origin: origin.clone(),
            is_stored,
            at,
        }
    }
}
