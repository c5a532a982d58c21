//! Why nothing can be proposed.

use crate::error::DatabaseError;

#[derive(Debug, thiserror::Error)]
pub enum InitError {
    #[error(transparent)]
    Database(#[from] DatabaseError),
    /// Every flag that cannot be followed.
    #[error("{}", .0.join("\nerror: "))]
    Choices(Vec<String>),
}

impl InitError {
    pub(super) fn choice(why: String) -> Self {
        Self::Choices(vec![why])
    }

    pub(super) fn if_any(mistakes: impl IntoIterator<Item = String>) -> Result<(), Self> {
        let mistakes = Vec::from_iter(mistakes);
        if mistakes.is_empty() { Ok(()) } else { Err(Self::Choices(mistakes)) }
    }
}
