//! Turns a change's values into those that one row's statement sets.

use std::rc::Rc;

use ambit_core::{long_numbers, refusal::tenant_required};
use ambit_engine::RowOperation;

use super::{
    batch::BatchWriter,
    row::{CreatedRows, Row},
    transaction::WrittenColumn,
};
use crate::{
    execute::failure::Result,
    plan::{AssignedValue, Change, FilledColumn, FilledValue},
    schema::ColumnSource,
    sql::{RowId, StoredRow},
    value::{Cell, Kind, Literal, RawValue},
};

impl<'a> BatchWriter<'a> {
    /// This is where a new row gets its tenant.
    pub(super) fn encode(
        &self,
        change: &'a Change,
        id: RowId,
        old: Option<Rc<StoredRow<'a>>>,
        created: &CreatedRows<'_>,
    ) -> Result<Row<'a>> {
        let written = |column| {
            let mut written = WrittenColumn { table: self.table, column, old: None };
            written.old = old.as_ref().and_then(|old| old.get(&written.column.name));
            written
        };
        let mut values = StoredRow::default();
        let mut awaited = Vec::new();
        for (column, value) in &change.values {
            match self.encode_given(value, written(column), created)? {
                Some(raw) => values.set(&column.name, raw),
                None => awaited.push(&column.name),
            }
        }
        for FilledColumn { column, value, .. } in change.filled.iter() {
            let is_needless = matches!(value, FilledValue::IfMissing(_))
                && (values.has(&column.name) || self.table.defaulted.contains(&column.name));
            if !is_needless && let Some(cell) = self.encode_filled(value, written(column))? {
                values.set(&column.name, cell);
            }
        }
        if let (RowOperation::Create, Some(column)) = (change.operation, change.row.root.tenant_column()) {
            let tenant = self.caller.tenant().ok_or_else(tenant_required)?;
            values.set(&column.name, self.transaction.encode_id(tenant.as_str(), written(column))?);
        }
        Ok(Row { change, id, old, values, awaited, new: None, repeats: None })
    }

    /// `None` if it comes from a row that is not inserted yet.
    fn encode_given(
        &self,
        value: &AssignedValue,
        written: WrittenColumn<'_>,
        created: &CreatedRows<'_>,
    ) -> Result<Option<RawValue>> {
        let cell = match (value, written.old) {
            (AssignedValue::Exact(raw), _) => return Ok(Some(raw.clone())),
            (AssignedValue::OfNewRow(source), _) => {
                return Ok(created.get(&source.position).and_then(|row| row.get(&source.column)).cloned());
            }
            // A read shows a document's long numbers as strings. Those that come back so become numbers again.
            (AssignedValue::Typed(Literal::Text(json)), Some(RawValue::Text(read)))
                if written.column.kind == Kind::Json =>
            {
                let json =
                    String::from_utf8_lossy(&long_numbers::unquote_as_in(json.as_bytes(), read)).into();
                self.transaction.encode(&Literal::Text(json), written)?
            }
            (AssignedValue::Typed(literal), _) => self.transaction.encode(literal, written)?,
        };
        Ok(Some(cell.into()))
    }

    /// `None` leaves a new row's version to the column's default.
    fn encode_filled(&self, value: &FilledValue, written: WrittenColumn<'_>) -> Result<Option<Cell>> {
        let column = written.column;
        let literal = match (value, written.old.map(|old| old.read_as(column))) {
            (FilledValue::User(user), _) => {
                return self.transaction.encode_id(user.as_str(), written).map(Some);
            }
            (FilledValue::Constant(literal) | FilledValue::IfMissing(literal), _) => literal.clone(),
            (FilledValue::Time(now), _) => Literal::Instant(now.cut_to(match column.source {
                ColumnSource::UnixTime(unit) => 3 - unit.milliseconds().ilog10() as u8,
                _ => self.transaction.time_places(written)?,
            })),
            (FilledValue::NextVersion, None) if self.table.defaulted.contains(&column.name) => {
                return Ok(None);
            }
            (FilledValue::NextVersion, None) => Literal::Integer(0),
            (FilledValue::NextVersion, Some(Cell::Integer(version))) => {
                Literal::Integer(version.saturating_add(1))
            }
            (FilledValue::NextVersion, Some(_)) => Literal::Integer(1),
        };
        self.transaction.encode(&literal, written).map(Some)
    }
}
