//! Finds the rows that the `where` of each change in a set matches.

use ambit_core::{Error, ErrorCode, Reason};
use serde_json::json;

use super::{constraint::UNKNOWN_ROW, database::Reader, deadline::Deadline};
use crate::{
    plan::{Change, Expr, Operand, RowKey, Select},
    value::RawValue,
};

const TOO_MANY_ROWS: Reason = Reason::new(ErrorCode::LimitExceeded, "too_many_rows");

/// For each change, the keys that its `where` matches, if it has one. Past the limit it only counts, for the refusal.
pub(crate) async fn matching_keys(
    changes: &[Change],
    max_rows: usize,
    reader: &dyn Reader,
    deadline: &Deadline,
) -> Result<Vec<Vec<RowKey>>, Error> {
    let mut rows = changes.iter().filter(|change| change.matching.is_none()).count();
    let mut keys = vec![Vec::new(); changes.len()];
    for (change, keys) in changes.iter().zip(&mut keys) {
        let Some(matching) = &change.matching else { continue };
        let fetch = async |columns, limit| {
            let found = reader.fetch(&Select { columns, limit, ..Select::clone(matching) }, deadline).await;
            found.map_err(|error| change.locate(error))
        };
        let key = change.key.iter().map(|column| Expr::Stored(Operand::stored(column)));
        let found = fetch(key.collect(), max_rows.saturating_sub(rows)).await?;
        if !found.more {
            rows += found.rows.len();
            keys.extend(
                found.rows.into_iter().map(|key| Vec::from_iter(key.into_iter().map(RawValue::from))),
            );
            keys.sort();
            continue;
        }
        rows += fetch(vec![Expr::CountRows], 1).await?.count().unwrap_or_default() as usize;
        if rows <= max_rows {
            let message =
                "Its rows have changed while they were read, or have very long keys. Try again with fewer.";
            return Err(change.locate(Error::new(TOO_MANY_ROWS, message)));
        }
    }
    check_row_count(rows, max_rows).map(|()| keys)
}

pub(crate) fn check_row_count(rows: usize, max_rows: usize) -> Result<(), Error> {
    if rows == 0 {
        return Err(Error::new(UNKNOWN_ROW, "No row matches `where`, so there is nothing to change."));
    }
    if rows > max_rows {
        let message = format!(
            "This would change {rows} rows, and one call may change {max_rows}. Change fewer at once."
        );
        return Err(
            Error::new(TOO_MANY_ROWS, message).with_details(json!({ "rows": rows, "limit": max_rows }))
        );
    }
    Ok(())
}
