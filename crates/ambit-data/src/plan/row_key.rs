//! The key with which a caller names the row of an update or a delete.

use std::{slice, sync::Arc};

use ambit_core::{
    Error, ErrorCode, Reason,
    text::{quoted, quoted_list},
};
use ambit_engine::RowOperation;
use serde_json::{Map, Value};

use super::{
    change::{Change, WriteRequest, about, must_be},
    resolver::Resolver,
    select::{Comparison, Operand, Predicate},
};
use crate::{
    schema::Column,
    value::{Format, Kind, Literal, RawValue, json_text},
};

const INVALID_KEY: Reason = Reason::new(ErrorCode::BadRequest, "invalid_key");

impl<'a> Resolver<'a> {
    /// A create has no key.
    pub(super) fn with_key(
        &mut self,
        mut change: Change,
        request: &mut WriteRequest,
    ) -> Result<Change, Error> {
        if change.operation != RowOperation::Create {
            change.by_key = self.key(&mut request.key)?;
        }
        Ok(change)
    }

    /// The fields with which a caller names a row. The tenant column may be left out of a longer key, because every
    /// select is confined to the tenant anyway.
    pub(super) fn key_fields(&self) -> Result<Vec<&'a Arc<Column>>, Error> {
        let root = self.root;
        let is_visible =
            |column: &&Arc<Column>| self.view.fields(self.root).any(|field| field.column == **column);
        let needed: Vec<_> = root
            .key
            .iter()
            .filter(|column| {
                Some(*column) != root.table.tenant_column() || (root.key.len() == 1 && is_visible(column))
            })
            .collect();
        if !needed.iter().all(is_visible) {
            return Err(Error::new(
                INVALID_KEY,
                "This caller may not see this entity's key, so it cannot name a row.",
            ));
        }
        Ok(needed)
    }

    /// The conditions that find a row by its key.
    fn key(&mut self, key: &mut Map<String, Value>) -> Result<Vec<Predicate>, Error> {
        let root = self.root;
        let needed = self.key_fields()?;
        let whole = || format!("The key is {}", quoted_list(needed.iter().map(|column| column.field_name())));
        let filter = self.each_field(key, |resolver, operand, name, value| {
            if operand.source != 0 || !root.key.contains(&operand.column) {
                return Err(about(name, INVALID_KEY, &format!("is no part of the key. {}", whole())));
            }
            let literal = match Literal::for_column(value, &operand.column, resolver.view.zone)
                .map_err(|wanted| must_be(name, &wanted))?
            {
                Literal::Date(_) if operand.column.kind == Kind::Timestamp => {
                    return Err(must_be(name, "a date with its time"));
                }
                literal => literal,
            };
            *value = operand.column.canonical_key(&literal);
            Ok(match literal.other_spelling(&operand.column) {
                Some(other) => Predicate::OneOf(operand, vec![other, literal]),
                None => Predicate::Compare(operand, Comparison::Equal, literal),
            })
        })?;
        match needed.iter().find(|column| !key.contains_key(column.field_name())) {
            Some(missing) => {
                Err(about(missing.field_name(), INVALID_KEY, &format!("is missing from `key`. {}", whole())))
            }
            None => Ok(filter),
        }
    }
}

impl Change {
    /// The column and value that name its row, if that takes only one.
    pub(crate) fn single_key(&self) -> Option<(&Operand, &Literal)> {
        let [Predicate::Compare(operand, Comparison::Equal, key)] = &self.by_key[..] else { return None };
        Some((operand, key))
    }

    /// A collation lets `BILLING` find the row `billing`, but the rules have judged the key as it was given. So a text
    /// names only a row that has it exactly. `stored` gives the columns of the row that was found.
    pub(crate) fn check_key_spelling<'v>(
        &self,
        stored: impl Fn(&str) -> Option<&'v RawValue>,
    ) -> Result<(), Error> {
        for predicate in self.by_key.iter().filter(|_| self.expected.is_none()) {
            let (Operand { column, .. }, spellings) = match predicate {
                Predicate::Compare(operand, _, given) => (operand, slice::from_ref(given)),
                Predicate::OneOf(operand, spellings) => (operand, &spellings[..]),
                _ => continue,
            };
            if let (Kind::Text | Kind::Any, Some(Literal::Text(_)), Some(stored)) =
                (column.kind, spellings.last(), stored(&column.name))
                && let Some(exact) = json_text(&stored.to_cell().to_json(&Format::AsStored, usize::MAX))
                && !spellings.iter().any(|given| matches!(given, Literal::Text(given) if *given == exact))
            {
                let what = format!("must be spelled as its row has it, which is {}", quoted(&exact));
                return Err(about(column.field_name(), INVALID_KEY, &what));
            }
        }
        Ok(())
    }
}
