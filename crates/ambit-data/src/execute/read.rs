//! Runs a planned read, and shapes its rows into the result.

use ambit_core::{Error, Resource, json_size};
use serde_json::{Value, json};

use super::{
    database::Reader,
    deadline::Deadline,
    page::Page,
    rows::{MAX_ROWS_BYTES, Rows},
};
use crate::plan::{AggregatePlan, Limit, QueryPlan, ReadQueries, Select};

impl ReadQueries {
    pub(crate) async fn run(&self, reader: &dyn Reader, deadline: &Deadline) -> Result<Value, Error> {
        match self {
            Self::Page(plan) => read_page(plan, reader, deadline).await,
            Self::Matches(parts) => search_each(parts, reader, deadline).await,
            Self::Totals(plan) => read_totals(plan, reader, deadline).await,
        }
    }
}

/// `truncated` says that Ambit has cut the result. `more` says only that the caller's own limit has left groups out.
async fn read_totals(plan: &AggregatePlan, reader: &dyn Reader, deadline: &Deadline) -> Result<Value, Error> {
    let found = reader.fetch(&plan.select, deadline).await?;
    let mut page =
        Page::fill(&found.rows, &plan.outputs, MAX_ROWS_BYTES.saturating_sub(json_size(&plan.units)));
    let is_as_asked = plan.limit.is_chosen && page.rows.len() == plan.limit.rows;
    page.truncated |= found.more && !is_as_asked;
    let mut result = rows_result(page, plan.limit);
    if found.more && is_as_asked {
        result["more"] = true.into();
    }
    if !plan.units.is_empty() {
        result["units"] = json!(plan.units);
    }
    Ok(result)
}

async fn read_page(plan: &QueryPlan, reader: &dyn Reader, deadline: &Deadline) -> Result<Value, Error> {
    let mut found = Rows::default();
    for range in plan.ranges() {
        let rest = Select { limit: plan.limit.rows - found.rows.len(), ..range };
        let Rows { rows, more, .. } = reader.fetch(&rest, deadline).await?;
        found.rows.extend(rows);
        found.more = more;
        if more {
            break;
        }
    }
    let mut page = Page::fill(&found.rows, &plan.outputs, MAX_ROWS_BYTES);
    let shown = &found.rows[..page.rows.len()];
    let has_next = found.more || shown.len() < found.rows.len();
    page.truncated |= has_next && shown.len() < plan.limit.rows;
    let mut result = rows_result(page, plan.limit);
    result["nextCursor"] = has_next.then(|| plan.cursor_after(shown)).flatten().into();
    Ok(result)
}

async fn search_each(
    parts: &[(Resource, QueryPlan)],
    reader: &dyn Reader,
    deadline: &Deadline,
) -> Result<Value, Error> {
    let mut matches = Vec::new();
    let mut room = MAX_ROWS_BYTES;
    let mut truncated = false;
    for (entity, plan) in parts {
        let found = reader.fetch(&plan.select, deadline).await?;
        if found.rows.is_empty() {
            continue;
        }
        let page = Page::fill(&found.rows, &plan.outputs, room);
        let more = found.more || page.rows.len() < found.rows.len();
        let entry = json!({ "entity": entity, "rows": page.rows, "more": more });
        let left = room.checked_sub(json_size(&entry) + ",".len());
        truncated |= page.truncated || left.is_none();
        if left.is_none() && !matches.is_empty() {
            break;
        }
        room = left.unwrap_or(0);
        matches.push(entry);
    }
    Ok(json!({ "matches": matches, "truncated": truncated }))
}

fn rows_result(page: Page, limit: Limit) -> Value {
    let mut result = json!({ "rows": [], "truncated": page.truncated });
    result["rows"] = Value::Array(page.rows);
    if limit.clamped {
        result["clamped"] = true.into();
    }
    result
}
