//! Checks that every row which a written row comes to refer to belongs to the same tenant, or is shared.

use std::sync::Arc;

use ambit_core::{Error, Reason};
use ambit_engine::RowOperation;
use indexmap::IndexMap;

use super::{
    batch::BatchWriter,
    row::{Row, Unwritten},
};
use crate::{
    catalog::{Table, Tenancy},
    execute::{constraint, constraint::UNKNOWN_ROW, failure::Result},
    plan::{AssignedValue, Predicate},
    schema::ForeignKey,
    value::RawValue,
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ParentCheck {
    /// For a value that the caller chooses: the parent must be a row that the caller can read.
    Visible,
    /// For a value that an undo restores or the database fills in: a filter or row access may hide the parent, but it must not be
    /// another tenant's.
    NotAnotherTenants,
}

/// A foreign key or a relation, with the entities that its target's rows can belong to.
type Reference<'a> = (&'a ForeignKey, Vec<&'a Arc<Table>>);

/// The keys of parents, each with the indices of the rows that refer to it.
type Parents = IndexMap<Vec<RawValue>, Vec<usize>>;

impl<'a> BatchWriter<'a> {
    /// Only references that are new or changed are checked. Those to an unwritten row become [`Row::awaited`].
    pub(super) fn check_parents(
        &self,
        rows: &mut [Row<'a>],
        check: ParentCheck,
        unwritten: &Unwritten<'_>,
    ) -> Result<()> {
        let references = self.references();
        for row in &*rows {
            let checked =
                self.check_has_owner(row).and_then(|()| self.check_refs_are_references(row, &references));
            checked.map_err(|error| row.change.locate(error))?;
        }
        for (key, entities) in references {
            // The caller has not chosen their own id, and need not be able to read the table of users.
            let is_filled =
                |name: &String| self.change.filled.iter().any(|filled| filled.column.name == *name);
            let check =
                if key.columns.iter().all(is_filled) { ParentCheck::NotAnotherTenants } else { check };
            let mut parents = self.new_parents(rows, key, check)?;
            // Nothing says who owns the rows of a table without an entity, so a caller may refer to them only if there
            // are no tenants.
            let owners = &self.change.owners;
            let has_no_owners = !owners.has_tenants && !owners.may_be_withheld(&key.target);
            if parents.is_empty()
                || (entities.is_empty() && (has_no_owners || check == ParentCheck::NotAnotherTenants))
            {
                continue;
            }
            let created = unwritten.created_keys(&key.target, &key.target_columns);
            for index in
                parents.extract_if(.., |parent, _| created.contains(parent)).flat_map(|(_, rows)| rows)
            {
                let Row { values, awaited, .. } = &mut rows[index];
                awaited.extend(key.columns.iter().filter(|name| values.has(name)));
            }
            if let Some(index) = self.first_without_parent(key, parents, &entities, check)? {
                let fields = self.change.visible(&key.columns);
                let why = "must refer to a row that this caller can read, and there is none";
                return Err(rows[index]
                    .change
                    .locate(constraint::field_error(UNKNOWN_ROW, &fields, why))
                    .into());
            }
        }
        Ok(())
    }

    fn references(&self) -> Vec<Reference<'a>> {
        let owners = &self.change.owners;
        let enforced =
            self.table.foreign_keys.iter().map(|key| {
                (key, Vec::from_iter(owners.of_table(&key.target).iter().map(|entity| &entity.rows)))
            });
        let declared =
            owners.relations_from(&self.table.name).map(|relation| (&relation.key, vec![&relation.target]));
        let unseen = self.schema.unfollowable_keys.iter().filter(|(from, _)| *from == self.table.name);
        enforced.chain(declared).chain(unseen.map(|(_, key)| (key, Vec::new()))).collect()
    }

    fn check_has_owner(&self, row: &Row<'_>) -> Result<(), Error> {
        let Tenancy::Via { link, .. } = &self.change.row.root.tenancy else { return Ok(()) };
        let is_lacking = |name: &&String| {
            !row.awaits(name) && row.value(name).is_none_or(|value| *value == RawValue::Null)
        };
        let lacking = Vec::from_iter(link.own_columns().map(|column| &column.name).filter(is_lacking));
        if lacking.is_empty() { Ok(()) } else { Err(constraint::required(self.change, lacking)) }
    }

    /// Rules cannot see a value that the database has yet to choose, so `refs` may only point a row at a new one.
    fn check_refs_are_references(&self, row: &Row<'_>, references: &[Reference<'_>]) -> Result<(), Error> {
        for (column, value) in &row.change.values {
            let AssignedValue::OfNewRow(source) = value else { continue };
            let leads_there = |(key, _): &Reference<'_>| {
                key.target == source.table
                    && key.pairs().any(|pair| pair == (&column.name, &source.column))
                    && self.has_type_of(key, row)
            };
            if !references.iter().any(leads_there) {
                let why = format!("is no reference to `{}`, so `refs` cannot set it", source.text);
                return Err(constraint::field_error(Reason::INVALID_ARGUMENTS, &[column.field_name()], &why));
            }
        }
        Ok(())
    }

    fn new_parents(&self, rows: &[Row<'_>], key: &ForeignKey, check: ParentCheck) -> Result<Parents, Error> {
        let mut parents = Parents::new();
        let is_gone = |row: &Row<'_>| row.change.operation == RowOperation::Delete && row.new.is_none();
        for (index, row) in rows.iter().enumerate().filter(|(_, row)| !is_gone(row)) {
            let mut columns = key.columns.iter().chain(key.only_if.iter().map(|(name, _)| name));
            if row.old.is_some() && columns.all(|name| row.old_value(name) == row.value(name)) {
                continue;
            }
            let values =
                key.columns.iter().map(|name| row.value(name).filter(|it| **it != RawValue::Null).cloned());
            let Some(values) = values.collect::<Option<Vec<_>>>() else { continue };
            if self.has_type_of(key, row) {
                parents.entry(values).or_default().push(index);
                continue;
            }
            let relations = self.change.owners.relations_from(&self.table.name);
            let mut siblings = relations.filter(|other| other.key.columns == key.columns);
            if check == ParentCheck::Visible && !siblings.any(|other| self.has_type_of(&other.key, row)) {
                let fields = self.change.visible(key.only_if.iter().map(|(name, _)| name));
                let why = "must name a kind of row that one of the entity's relations leads to";
                return Err(row.change.locate(constraint::field_error(UNKNOWN_ROW, &fields, why)));
            }
        }
        Ok(parents)
    }

    /// Whether the row's type columns say that it refers to this key's target.
    fn has_type_of(&self, key: &ForeignKey, row: &Row<'_>) -> bool {
        key.only_if.iter().all(|(name, code)| {
            let stored =
                self.table.column(name).zip(row.value(name)).map(|(column, raw)| raw.read_as(column));
            stored == Some(code.to_literal().to_cell())
        })
    }

    fn first_without_parent(
        &self,
        key: &ForeignKey,
        mut parents: Parents,
        entities: &[&Arc<Table>],
        check: ParentCheck,
    ) -> Result<Option<usize>> {
        let columns = key.target_columns.iter().map(|name| self.schema.table(&key.target)?.column(name));
        let Some(columns) = columns.collect::<Option<Vec<_>>>() else {
            return Ok(parents.into_values().flatten().next());
        };
        let entities = entities.iter().map(|rows| match check {
            ParentCheck::Visible => Arc::clone(rows),
            ParentCheck::NotAnotherTenants => rows.of_whole_tenant(),
        });
        let entities = Vec::from_iter(entities);
        for rows in &entities {
            let found = self.visible_keys(rows, &columns, &Vec::from_iter(parents.keys().cloned()))?;
            parents.retain(|parent, _| !found.contains(parent));
        }
        // A collation or a conversion can make a key equal to one that is stored in another form.
        'parents: for (parent, referring) in parents {
            for rows in &entities {
                if self.sees(
                    rows.clone(),
                    vec![Predicate::stored_among(&columns, std::slice::from_ref(&parent))],
                )? {
                    continue 'parents;
                }
            }
            return Ok(referring.first().copied());
        }
        Ok(None)
    }
}
