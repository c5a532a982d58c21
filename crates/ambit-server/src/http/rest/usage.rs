//! `GET /usage`.

use ambit_core::{Error, text::quoted};
use ambit_engine::{Dimension, Engine, UsageReport, UsageRequest};
use axum::{Json, extract::State};

use crate::http::{
    error::{HttpResult, MALFORMED_REQUEST},
    request::{Query, RequestInfo},
};

pub(super) async fn report(
    State(engine): State<Engine>,
    request: RequestInfo,
    query: Query,
) -> HttpResult<Json<UsageReport>> {
    query.allow_only(&["from", "to", "by"])?;
    let dimension = |name: &str| {
        let message =
            || format!("`by` lists tenant, user, agent or day, and {} is none of them.", quoted(name));
        name.trim().parse().map_err(|_| Error::new(MALFORMED_REQUEST, message()))
    };
    let by = match query.get::<String>("by")? {
        Some(names) => names.split(',').map(dimension).collect::<Result<_, _>>()?,
        None => Dimension::ALL.into(),
    };
    let wanted = UsageRequest { from: query.get("from")?, to: query.get("to")?, by, tenant: None };
    Ok(Json(engine.usage(request.usage_viewer()?, wanted).await?))
}
