//! Columns of a row by name, with their values as they are stored.

use crate::value::RawValue;

/// It is a list, because a change set makes thousands of these, and looks up few columns in each.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct StoredRow<'a>(Vec<(&'a String, RawValue)>);

impl<'a> StoredRow<'a> {
    pub(crate) fn get(&self, column: &str) -> Option<&RawValue> {
        self.iter().find(|(name, _)| *name == column).map(|(_, value)| value)
    }

    pub(crate) fn has(&self, column: &str) -> bool {
        self.get(column).is_some()
    }

    pub(crate) fn set(&mut self, column: &'a String, value: impl Into<RawValue>) {
        match self.0.iter_mut().find(|(name, _)| *name == column) {
            Some((_, old)) => *old = value.into(),
            None => self.0.push((column, value.into())),
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&'a String, &RawValue)> {
        self.0.iter().map(|(name, value)| (*name, value))
    }

    pub(crate) fn columns(&self) -> impl Iterator<Item = &'a String> {
        self.iter().map(|(name, _)| name)
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &RawValue> {
        self.iter().map(|(_, value)| value)
    }
}

/// Each column must come once.
impl<'a> FromIterator<(&'a String, RawValue)> for StoredRow<'a> {
    fn from_iter<I: IntoIterator<Item = (&'a String, RawValue)>>(columns: I) -> Self {
        Self(columns.into_iter().collect())
    }
}
