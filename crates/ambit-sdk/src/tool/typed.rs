//! Typed functions, as the gate sees them.

use std::sync::Arc;

use ambit_core::{Error, ErrorCode, Reason, Resource, refusal, tool::ToolSpec};
use ambit_engine::{
    Access, Action, CallContext, LazyJson, Output, Plan, Preview, PreviewedCall, Proof, ToolFeatures,
};
use async_trait::async_trait;
use futures_util::{FutureExt, future::BoxFuture};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::schema;
use crate::{Call, call::Started};

/// A typed function that takes and gives JSON.
pub(super) type Step<S, In = Value, Out = Value> =
    Box<dyn Fn(In, Call<S>) -> BoxFuture<'static, Result<Out, Error>> + Send + Sync>;

/// What a write has left for its undo. Journals keep these: add optional members only.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Left {
    pub(super) preview: Value,
    pub(super) output: Value,
}

pub(super) struct Functions<S> {
    pub(super) input_schema: Value,
    pub(super) output_schema: Value,
    takes_nothing: bool,
    is_wrapped: bool,
    check: fn(&Value) -> Result<(), Error>,
    run: Step<S>,
    pub(super) preview: Option<Step<S>>,
    pub(super) undo: Option<Step<S, (Value, Left), ()>>,
    pub(super) lookup: Option<Step<S, Value, Option<Value>>>,
    pub(super) is_deduplicated: bool,
}

pub(super) fn read<T: DeserializeOwned>(value: &Value) -> Result<T, Error> {
    T::deserialize(value).map_err(|why| Error::invalid_arguments(format!("In the arguments: {why}.")))
}

pub(super) fn write(value: impl Serialize) -> Result<Value, Error> {
    serde_json::to_value(value).map_err(Error::internal)
}

/// `function`, between a way to read its input and one to write its output.
pub(super) fn step<S: 'static, In: 'static, Out: Send + 'static, I: 'static, O: 'static, F>(
    read: fn(&In) -> Result<I, Error>,
    function: impl Fn(I, Call<S>) -> F + Send + Sync + 'static,
    write: fn(O) -> Result<Out, Error>,
) -> Step<S, In, Out>
where
    F: Future<Output = Result<O, Error>> + Send + 'static,
{
    Box::new(move |input, call| match read(&input) {
        Ok(input) => function(input, call).map(move |output| write(output?)).boxed(),
        Err(error) => std::future::ready(Err(error)).boxed(),
    })
}

impl<S: 'static> Functions<S> {
    pub(super) fn new<I, O, F>(function: impl Fn(I, Call<S>) -> F + Send + Sync + 'static) -> Self
    where
        I: DeserializeOwned + JsonSchema + Send + 'static,
        O: Serialize + JsonSchema + 'static,
        F: Future<Output = Result<O, Error>> + Send + 'static,
    {
        let ((input_schema, takes_nothing), (output_schema, is_wrapped)) =
            (schema::input::<I>(), schema::output::<O>());
        let (check, run) = (|input: &Value| read::<I>(input).map(drop), step(read, function, write));
        Self {
            input_schema,
            output_schema,
            takes_nothing,
            is_wrapped,
            check,
            run,
            preview: None,
            undo: None,
            lookup: None,
            is_deduplicated: false,
        }
    }
}

pub(super) struct Typed<S>(pub(super) Arc<Parts<S>>);

pub(super) struct Parts<S> {
    pub(super) spec: ToolSpec,
    pub(super) resources: Vec<Resource>,
    pub(super) functions: Functions<S>,
    pub(super) services: Started<S>,
}

impl<S: Send + Sync + 'static> Typed<S> {
    fn plan_either(&self, arguments: Value, undoes: Option<Left>) -> Result<Plan, Error> {
        let input = if self.0.functions.takes_nothing { Value::Null } else { arguments.clone() };
        (self.0.functions.check)(&input)?;
        Ok(Plan {
            arguments,
            resources: self.0.resources.clone(),
            action: Arc::new(Pending { tool: self.0.clone(), input, undoes }),
        })
    }
}

impl<S: Send + Sync + 'static> ambit_engine::Tool for Typed<S> {
    fn spec(&self) -> ToolSpec {
        self.0.spec.clone()
    }

    fn features(&self) -> ToolFeatures {
        ToolFeatures {
            previews: self.0.functions.preview.is_some(),
            undoes: self.0.functions.undo.is_some(),
            ..ToolFeatures::default()
        }
    }

    fn plan(&self, arguments: Value, _: Access<'_>) -> Result<Plan, Error> {
        self.plan_either(arguments, None)
    }

    fn plan_undo(&self, arguments: Value, undo: Value, _: Access<'_>) -> Result<Plan, Error> {
        self.plan_either(arguments, Some(Left::deserialize(undo).map_err(Error::internal)?))
    }
}

struct Pending<S> {
    tool: Arc<Parts<S>>,
    input: Value,
    undoes: Option<Left>,
}

impl<S> Pending<S> {
    fn call(&self, context: CallContext) -> Result<Call<S>, Error> {
        Call::new(context, &self.tool.services)
    }

    async fn look(&self, context: CallContext) -> Result<Option<Value>, Error> {
        match (&self.undoes, &self.tool.functions.preview) {
            (Some(left), _) => Ok(Some(reversed(&left.preview))),
            (None, Some(preview)) => preview(self.input.clone(), self.call(context)?).await.map(Some),
            (None, None) => Ok(None),
        }
    }

    fn output(&self, output: Value, preview: Option<Value>) -> Output {
        let Functions { undo, is_wrapped, .. } = &self.tool.functions;
        let undo = preview
            .filter(|_| undo.is_some())
            .map(|preview| LazyJson::of(&Left { preview, output: output.clone() }));
        Output { result: if *is_wrapped { json!({ "value": output }) } else { output }, undo }
    }
}

#[async_trait]
impl<S: Send + Sync + 'static> Action for Pending<S> {
    async fn preview(&self, context: CallContext) -> Result<Option<PreviewedCall>, Error> {
        let shown = |state: Value| PreviewedCall {
            preview: Preview::Custom(state.clone()),
            restricted: Vec::new(),
            state,
        };
        Ok(self.look(context).await?.map(shown))
    }

    async fn run(&self, mut context: CallContext) -> Result<Output, Error> {
        let functions = &self.tool.functions;
        if context.effect.is_none() {
            return Ok(self.output((functions.run)(self.input.clone(), self.call(context)?).await?, None));
        }
        if let Some((left, undo)) = self.undoes.clone().zip(functions.undo.as_ref()) {
            undo((self.input.clone(), left), self.call(context)?).await.map_err(doubted)?;
            return Ok(json!({ "undone": true }).into());
        }
        let preview = self.look(context.clone()).await?;
        if let (Some(effect), Some(now)) = (&mut context.effect, &preview)
            && effect.previewed.replace(now.clone()).is_some_and(|approved| approved != *now)
        {
            return Err(Error::new(
                Reason::STALE_PREVIEW,
                "What this would do has changed since it was approved, so nothing was done. Propose it again.",
            ));
        }
        let output = (functions.run)(self.input.clone(), self.call(context)?).await.map_err(doubted)?;
        Ok(self.output(output, preview))
    }

    async fn prove(&self, context: CallContext) -> Result<Proof, Error> {
        let Some(lookup) = self.tool.functions.lookup.as_ref().filter(|_| self.undoes.is_none()) else {
            return Ok(Proof::None);
        };
        let previewed = context.effect.as_ref().and_then(|effect| effect.previewed.clone());
        let found = lookup(self.input.clone(), self.call(context)?).await?;
        let absent = if self.tool.functions.is_deduplicated { Proof::DidNotHappen } else { Proof::NotFound };
        Ok(found.map_or(absent, |output| Proof::Happened(self.output(output, previewed))))
    }
}

/// These failures can come after the write has taken effect.
fn doubted(error: Error) -> Error {
    if matches!(error.code(), ErrorCode::InternalError | ErrorCode::UpstreamError | ErrorCode::Timeout) {
        return refusal::in_doubt(&error);
    }
    error
}

fn reversed(preview: &Value) -> Value {
    let mut reversed = preview.clone();
    match preview.get("before").zip(preview.get("after")) {
        Some((before, after)) => (reversed["before"], reversed["after"]) = (after.clone(), before.clone()),
        None => reversed = json!({ "undoes": preview }),
    }
    reversed
}
