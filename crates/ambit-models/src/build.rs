//! Builds the model that a `[models.NAME]` table describes.

use std::sync::Arc;

use ambit_core::{KeyPath, Problem};
use ambit_engine::Model;

use crate::{script::Script, spec::ModelSpec};

impl ModelSpec {
    /// Makes no connection. The model must not be served if this adds an error to `problems`.
    pub fn build(&self, at: &KeyPath, problems: &mut Vec<Problem>) -> Arc<dyn Model> {
        problems.extend(self.problems(at));
        #[cfg(feature = "providers")]
        {
            problems.extend(crate::remote::problems(self, at));
            if let Some(remote) = crate::remote::RemoteModel::new(self.provider, self) {
                return Arc::new(remote);
            }
        }
        Arc::new(Script { turns: self.script.clone().unwrap_or_default(), card: Some(self.card()) })
    }
}
