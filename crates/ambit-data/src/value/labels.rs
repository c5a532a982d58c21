//! The names that callers use for a column's stored codes.

use ambit_core::{spelling::is_typo, text::quoted_list};

/// A stored value that can have a label.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Code {
    Integer(i64),
    Text(String),
}

pub(crate) const MAX_LABELS: usize = 200;

/// At least one code, all of one variant, each with a label of its own.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Labels(Vec<(Code, String)>);

impl Code {
    fn to_text(&self) -> String {
        match self {
            Self::Integer(integer) => integer.to_string(),
            Self::Text(text) => text.clone(),
        }
    }
}

impl Labels {
    /// The error says which label would not name exactly one code.
    pub(crate) fn new(pairs: Vec<(Code, String)>) -> Result<Self, String> {
        for (code, label) in &pairs {
            let mut others = pairs.iter().filter(|(other, _)| other != code);
            if label.trim().is_empty() || label.contains('\0') {
                return Err(format!("give {} a label that can be read", code.to_text()));
            }
            if others.any(|(other, taken)| taken == label || other.to_text() == *label) {
                return Err(format!("the label {label:?} also stands for another code"));
            }
        }
        if pairs.is_empty() { Err("give at least one code its label".into()) } else { Ok(Self(pairs)) }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Code, &str)> + Clone {
        self.0.iter().map(|(code, label)| (code, label.as_str()))
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.iter().map(|(_, label)| label)
    }

    pub(crate) fn are_for_integers(&self) -> bool {
        matches!(self.0.first(), Some((Code::Integer(_), _)))
    }

    /// The code's label, or the code itself if it has none.
    pub(crate) fn shown(&self, code: &Code) -> String {
        self.iter()
            .find(|(known, _)| *known == code)
            .map_or_else(|| code.to_text(), |(_, label)| label.into())
    }

    /// The code that has this label, in any letter case, or that is spelled like this and has a label.
    pub(crate) fn labelled_code(&self, typed: &str) -> Result<Code, String> {
        let lower = typed.trim().to_lowercase();
        let exact = self.iter().find(|(code, label)| *label == typed || code.to_text() == typed);
        let found = exact.or_else(|| self.iter().find(|(_, label)| label.to_lowercase() == lower));
        found.map(|(code, _)| code.clone()).ok_or_else(|| format!("one of {}", quoted_list(self.names())))
    }

    /// Like [`Self::labelled_code`], and it also accepts what could be a stored code without a label.
    pub(crate) fn code(&self, typed: &str) -> Result<Code, String> {
        self.labelled_code(typed).or_else(|wanted| self.unlabelled_code(typed).ok_or(wanted))
    }

    /// Text counts as a wrong label if it is longer than every known code, or close to a label.
    fn unlabelled_code(&self, typed: &str) -> Option<Code> {
        if self.are_for_integers() {
            return typed.trim().parse().ok().map(Code::Integer);
        }
        let fits = self.iter().any(|(code, _)| code.to_text().len() >= typed.len());
        let is_misspelt = self.names().any(|label| is_typo(typed, label));
        (fits && !is_misspelt && !typed.contains('\0')).then(|| Code::Text(typed.into()))
    }
}
