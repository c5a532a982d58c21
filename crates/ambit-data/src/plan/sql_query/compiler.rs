//! The state of compiling one query, and the limits on its size.

use std::{fmt::Display, sync::Arc};

use ambit_core::{Error, text::prefix};
use sqlparser::{ast::Ident, tokenizer::Span};

use super::{
    refusal::Position,
    scope::{MAX_NAME_BYTES, Output, Scope, Spelling},
};
use crate::{
    catalog::Entity,
    plan::view::CatalogView,
    schema::{Column, Language, NameRules, Operator},
};

/// A database writes out each alias and `WITH` query wherever it is used, so a short query can take gigabytes to
/// prepare. This bounds the number of expressions after that.
const MAX_SIZE: usize = 50_000;
const MAX_DEPTH: usize = 400;
pub(super) const MAX_COLUMNS: usize = 500;

pub(super) type Result<T> = std::result::Result<T, Error>;

pub(super) struct Compiler<'a> {
    pub(super) view: CatalogView<'a>,
    pub(super) language: &'static Language,
    /// The innermost select's scope, which is empty outside any select.
    pub(super) scope: Scope<'a>,
    /// The scopes around it, from the outermost.
    pub(super) outer_scopes: Vec<Scope<'a>>,
    /// The `WITH` queries that can be seen, from the outermost.
    pub(super) ctes: Vec<KnownCte>,
    pub(super) cte_count: usize,
    /// Each use of an entity so far, with the fields that it reads.
    pub(super) reads: Vec<(&'a Entity, Vec<Arc<Column>>)>,
    /// The position of the latest name or literal, for errors about constructs that have none of their own.
    pub(super) at: Position,
    /// See [`MAX_SIZE`].
    pub(super) size: usize,
    pub(super) volatile_calls: usize,
    /// A measure has no relation of its own in the printed statement, so it can have no subquery or whole row.
    pub(super) is_in_measure: bool,
    /// Whether the next select is the operand of `EXISTS`.
    pub(super) is_under_exists: bool,
    depth: usize,
}

pub(super) struct KnownCte {
    pub(super) name: String,
    pub(super) number: usize,
    /// `None` until its first `SELECT` has been compiled.
    pub(super) columns: Option<Vec<Output>>,
    /// `None` until all of it has been compiled.
    pub(super) size: Option<usize>,
}

impl<'a> Compiler<'a> {
    pub(super) fn new(view: CatalogView<'a>) -> Result<Self> {
        Ok(Self {
            view,
            language: view
                .catalog
                .language
                .ok_or_else(|| Error::internal("SQL was compiled without a database"))?,
            scope: Scope::default(),
            outer_scopes: Vec::new(),
            ctes: Vec::new(),
            cte_count: 0,
            reads: Vec::new(),
            at: Position::START,
            size: 0,
            volatile_calls: 0,
            is_in_measure: false,
            is_under_exists: false,
            depth: 0,
        })
    }

    pub(super) fn has_loose_names(&self) -> bool {
        self.language.names == NameRules::Loose
    }

    pub(super) fn has_standard_names(&self) -> bool {
        self.language.names == NameRules::Standard
    }

    pub(super) fn has_mysql_names(&self) -> bool {
        self.language.names == NameRules::MySql
    }

    pub(super) fn spellings(&self) -> impl Iterator<Item = Spelling> + use<> {
        Spelling::in_order(self.language.names).iter().copied()
    }

    pub(super) fn move_to(&mut self, span: Span) {
        self.at = Position::of(span).unwrap_or(self.at);
    }

    /// The name as the database would read it.
    pub(super) fn name(&mut self, Ident { value, quote_style, span }: &Ident) -> String {
        self.move_to(*span);
        match (self.language.names, quote_style) {
            (NameRules::Standard, None) => value.to_ascii_lowercase(),
            _ => value.clone(),
        }
    }

    /// Like [`Self::name`], for a name that the query makes up.
    pub(super) fn new_name(&mut self, name: &Ident) -> Result<String> {
        let name = self.name(name);
        match self.language.names {
            NameRules::Standard if prefix(&name, MAX_NAME_BYTES) != name => {
                Err(self.at.refuse(format_args!("a name has at most {MAX_NAME_BYTES} bytes.")))
            }
            _ => Ok(name),
        }
    }

    pub(super) fn not_allowed(&self, construct: impl Display) -> Error {
        let construct = construct.to_string();
        let advice = self.language.advice_for(&construct).unwrap_or("Write the query without it.");
        self.at.refuse(format_args!(
            "{construct} is not available in this {} database. {advice}",
            self.language.name
        ))
    }

    /// Fails for the first of these constructs that is present.
    pub(super) fn refuse_any(&self, constructs: &[(bool, &str)]) -> Result<()> {
        constructs
            .iter()
            .find(|(is_present, _)| *is_present)
            .map_or(Ok(()), |(_, name)| Err(self.not_allowed(name)))
    }

    pub(super) fn operator(&self, spelling: impl Display) -> Result<Operator> {
        let spelling = spelling.to_string();
        self.language.operator(&spelling).ok_or_else(|| self.not_allowed(prefix(&spelling, MAX_NAME_BYTES)))
    }

    pub(super) fn grow(&mut self, size: usize) -> Result<()> {
        self.size += size;
        if self.size <= MAX_SIZE {
            return Ok(());
        }
        Err(self
            .at
            .refuse("the query is too large once its aliases and WITH queries are written out. Simplify it."))
    }

    /// Compiles a part of a construct. The stack grows as needed.
    #[recursive::recursive]
    pub(super) fn nested<T>(&mut self, compile: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_DEPTH {
            return Err(self.at.refuse("too many operators are chained. For a list of values, use IN."));
        }
        self.grow(1)?;
        self.depth += 1;
        let compiled = compile(self);
        self.depth -= 1;
        compiled
    }

    /// Compiles something in a scope of its own.
    pub(super) fn in_new_scope<T>(&mut self, compile: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.outer_scopes.push(std::mem::take(&mut self.scope));
        let compiled = compile(self);
        self.scope = self.outer_scopes.pop().unwrap_or_default();
        compiled
    }

    /// From the innermost, which has depth 0.
    pub(super) fn scopes(&self) -> impl Iterator<Item = &Scope<'a>> + Clone {
        [&self.scope].into_iter().chain(self.outer_scopes.iter().rev())
    }

    pub(super) fn scope_at(&mut self, depth: usize) -> &mut Scope<'a> {
        match self.outer_scopes.len().checked_sub(depth).and_then(|index| self.outer_scopes.get_mut(index)) {
            Some(outer) => outer,
            None => &mut self.scope,
        }
    }
}
