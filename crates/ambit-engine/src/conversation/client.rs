//! Tools that a person's own client runs. Nothing is executed here, and their results are only information for the model.

use std::collections::HashSet;

use ambit_core::{
    Caller, Digest, Error, ErrorCode, Reason, RunId, check_argument_size, json_size,
    run::{CallId, CallKind, EventKind},
    text::quoted,
    tool::ToolId,
};
use ambit_store::StoreError;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Surface;
use crate::{
    Engine, Gate, Offer, Viewer,
    history::{Right, retrying},
};

const SURFACE_TOO_LARGE: Reason = Reason::new(ErrorCode::LimitExceeded, "surface_too_large");
const MAX_TOOLS: usize = 64;
const MAX_SURFACE_BYTES: usize = 128 * 1024;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ClientTool {
    pub name: String,
    #[serde(default)]
    pub description: String,
    /// A JSON Schema. The client checks its own arguments.
    #[serde(default)]
    pub parameters: Value,
}

impl ClientTool {
    pub(crate) fn offer(&self) -> Offer {
        let mut schema = self.parameters.as_object().cloned().unwrap_or_default();
        schema.insert("type".into(), "object".into());
        let (name, description) = (self.name.clone(), self.description.clone());
        Offer {
            name,
            description,
            digest: Digest::of_json(json!(self)).to_string(),
            input_schema: schema.into(),
        }
    }
}

impl Surface {
    /// A client cannot stand in for one of the server's tools: that name stays the server's.
    pub(super) fn admitted(mut self, gate: &Gate) -> Result<Self, Error> {
        if self.tools.len() > MAX_TOOLS || json_size(&self) > MAX_SURFACE_BYTES {
            return Err(Error::new(
                SURFACE_TOO_LARGE,
                format!("A client offers at most {MAX_TOOLS} tools, and 128 KiB with its context."),
            ));
        }
        let mut names = HashSet::new();
        for ClientTool { name, parameters, .. } in &self.tools {
            check_argument_size(parameters)?;
            if ToolId::external(name).is_none_or(|id| id.name() != name) || !names.insert(name) {
                let message = format!(
                    "A client's tool cannot be named {}. Give each its own name of letters, digits, `_` and `-`.",
                    quoted(name)
                );
                return Err(Error::invalid_arguments(message));
            }
        }
        self.tools.retain(|tool| gate.registry().get(&tool.name).is_none());
        self.demanded_tool.take_if(|name| self.tools.iter().all(|tool| tool.name != *name));
        Ok(self)
    }
}

impl Engine {
    /// Gives a client's call its result, and carries the run on. For any call that does not await one, it does nothing.
    pub async fn supply(
        &self,
        caller: &Caller,
        id: &RunId,
        call: CallId,
        result: &Value,
    ) -> Result<(), Error> {
        check_argument_size(result)?;
        let viewer = Viewer::Caller(caller);
        retrying(|| async {
            let run = self.history().open(viewer, id, Right::Answer).await?;
            if !run
                .state
                .calls()
                .get(call.0)
                .is_some_and(|call| call.kind == CallKind::Client && call.outcome().is_none())
            {
                return Ok(Ok(()));
            }
            // The calls before it are still being made, or its time is up.
            if run.state.due_at().is_some_and(|due| due <= run.now()) {
                return self.wait(Viewer::Host, id).await.map(|_| Err(StoreError::Conflict));
            }
            if run.state.due_at().is_none() {
                return Ok(Ok(()));
            }
            let mut run = self.ledger().edit(run);
            let (result, by) = (run.keep(result)?, run.keep(&viewer)?);
            run.record(EventKind::InputProvided { call, result, by })?;
            Ok(self.carry_on(run).await?.map(drop))
        })
        .await
    }
}
