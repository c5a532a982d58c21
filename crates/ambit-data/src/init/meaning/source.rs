//! What a source of labels yields.

/// Each code as it is stored, with its label.
pub(super) type Pairs = Vec<(String, String)>;

/// An enum that the app's code declares for a column.
pub(super) struct DeclaredEnum {
    /// The names that its table could have, in the singular or the plural. The likeliest is first.
    pub(super) tables: Vec<String>,
    pub(super) column: String,
    pub(super) pairs: Pairs,
}
