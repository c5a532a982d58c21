//! The routes that call a tool, or a capability's own handler.

use ambit_core::{Error, ErrorCode, long_numbers};
use ambit_engine::{CallReply, CallRequest, Refusal, RouteInput};
use axum::{
    Extension, Json,
    extract::{Request, State},
    http::{HeaderMap, Method, StatusCode, Uri, header},
    response::IntoResponse,
};
use serde_json::Value;

use super::{
    MALFORMED_REQUEST, Visit,
    front::Payload,
    headers::idempotency_key,
    input::{Query, parameters, segments},
    routes::{At, Reply, unknown_route, wrong_method},
};

impl Visit {
    fn request(&self, tool: &str, arguments: Value) -> Result<CallRequest, Error> {
        Ok(CallRequest {
            request_id: self.request_id.clone(),
            ..CallRequest::new(self.caller()?.clone(), tool, arguments)
        })
    }
}

pub(super) async fn list(State(site): At, Extension(visit): Extension<Visit>) -> Reply {
    Ok(Json(site.service.engine().snapshot().catalog(visit.caller()?)).into_response())
}

pub(super) async fn call(
    State(site): At,
    Extension(visit): Extension<Visit>,
    Extension(body): Extension<Payload>,
    uri: Uri,
    headers: HeaderMap,
) -> Reply {
    let query = Query::of(&uri, &["dryRun"])?;
    let dry_run = query.flag("dryRun")?;
    // Text that is no JSON goes to the gate as it is, to be refused and recorded like any bad argument.
    let arguments = match body.text()? {
        blank if blank.trim().is_empty() => Value::Null,
        text => long_numbers::parse_arguments(text).unwrap_or_else(|_| text.into()),
    };
    let request = visit.request(&segments(&uri).pop().unwrap_or_default(), arguments)?;
    replied(
        site.service
            .engine()
            .calls()
            .call(CallRequest { dry_run, idempotency_key: idempotency_key(&headers)?, ..request })
            .await,
    )
}

pub(super) fn replied(outcome: Result<CallReply, Refusal>) -> Reply {
    let reply = outcome.map_err(|refusal| refusal.error)?;
    Ok((if reply.approval.is_some() { StatusCode::ACCEPTED } else { StatusCode::OK }, Json(reply))
        .into_response())
}

pub(super) async fn mcp(
    State(site): At,
    Extension(visit): Extension<Visit>,
    Extension(body): Extension<Payload>,
    request: Request,
) -> Reply {
    let response = site.mcp.answer(&visit, request.into_parts().0, body.0).await?;
    // A call that was not taken is for the balancer or the client to send again, and not for the model to read.
    let was_not_taken = |refusal: &&Refusal| {
        refusal.run_id.is_none() && matches!(refusal.error.code(), ErrorCode::Busy | ErrorCode::NotReady)
    };
    let caller = visit.caller()?;
    visit
        .refusal
        .get()
        .filter(|refusal| was_not_taken(refusal) || site.can_step_up(caller, &refusal.error))
        .map_or(Ok(response), |refusal| Err(refusal.error.clone().into()))
}

pub(super) async fn capability_route(
    State(site): At,
    Extension(visit): Extension<Visit>,
    Extension(body): Extension<Payload>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
) -> Reply {
    if !method.is_safe() && idempotency_key(&headers)?.is_some() {
        return Err(Error::new(
            MALFORMED_REQUEST,
            "This route leaves no record, so it cannot honour `Idempotency-Key`. Call a tool.",
        )
        .into());
    }
    let segments = segments(&uri);
    let [_, name, path @ ..] = segments.as_slice() else { return Err(unknown_route()) };
    let snapshot = site.service.engine().snapshot();
    let capability = snapshot.capabilities.iter().find(|capability| capability.manifest.name == *name);
    let routes = capability.into_iter().flat_map(|capability| &capability.routes);
    let at_path: Vec<_> = routes.filter_map(|route| Some((route, route.bind(path)?))).collect();
    let Some((route, bound)) = at_path.iter().find(|(route, _)| route.method == method.as_str()) else {
        let allowed = at_path.iter().map(|(route, _)| route.method).collect::<Vec<_>>().join(", ");
        return if at_path.is_empty() {
            Err(unknown_route())
        } else {
            Ok(([(header::ALLOW, allowed)], wrong_method()).into_response())
        };
    };
    let parameters = parameters(&uri).into_iter().chain(bound.clone()).collect();
    let input = RouteInput { parameters, body: body.json()? };
    Ok(Json(site.service.engine().calls().call_route(route, input, visit.request(name, Value::Null)?).await?)
        .into_response())
}
