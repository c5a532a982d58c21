//! Turns an operation's `UPDATE`, `DELETE` or `INSERT` into a query that counts the rows it would change. Running the
//! statement and rolling it back would fire triggers, use up ids and take locks.

use std::ops::Range;

use regex::regex;

use super::template::{Slot, Template, TemplateBody};
use crate::schema::{Language, OperatorSql, is_among};

/// A parenthesis after one of these calls no function.
const KEYWORDS: &str = "all and any as between by case cast else exists from in join like not on or over row select \
    then using values when where";

#[derive(Clone)]
enum Token {
    Text(OperatorSql),
    Slot(Slot),
}

/// A statement's tokens, with its words in lower case.
struct Statement {
    tokens: Vec<Token>,
    /// Each token that is no space or comment: its position, its text and how deep in parentheses it is.
    words: Vec<(usize, String, i32)>,
}

impl Template {
    /// `None` if only running the statement could tell, or if counting would call a function that may have an effect.
    pub(crate) fn counting_rows(&self, language: &Language) -> Option<Self> {
        let statement = Statement::of(self)?;
        let end = statement.find(0, "returning").unwrap_or(statement.tokens.len());
        let parts = match statement.words.first()?.1.as_str() {
            _ if statement.find(0, "limit conflict ignore replace").is_some() => return None,
            "update" => {
                let set = statement.find(0, "set")?;
                statement.searched(statement.words.first()?.0 + 1..set, statement.find(set, "from"), end)
            }
            "delete" => {
                let from = statement.find(0, "from")?;
                let using = statement.find(from, "using");
                statement.searched(
                    from + 1..using.or(statement.find(from, "where")).unwrap_or(end),
                    using,
                    end,
                )
            }
            "insert" => vec![
                ("SELECT count(*) FROM (", statement.find(0, "select values with")?..end),
                ("\n) AS new_rows", 0..0),
            ],
            _ => return None,
        };
        let calls_only_safe_functions = statement.words.windows(2).all(|pair| {
            let (position, name, _) = &pair[0];
            let is_a_call = pair[1].1 == "("
                && name.ends_with(|last: char| last.is_alphanumeric() || "_\"".contains(last));
            let is_counted = parts.iter().any(|(_, range)| range.contains(position));
            !(is_a_call && is_counted) || is_among(name, KEYWORDS) || language.function(name).is_some()
        });
        let tokens = parts.iter().flat_map(|(text, range)| {
            [Token::Text(OperatorSql::constant(text))]
                .into_iter()
                .chain(statement.tokens[range.clone()].iter().cloned())
        });
        calls_only_safe_functions.then(|| Self::of_tokens(tokens))
    }

    fn of_tokens(tokens: impl Iterator<Item = Token>) -> Self {
        let mut before = Vec::new();
        let mut slots = Vec::new();
        let mut end = OperatorSql::constant("");
        for token in tokens {
            match token {
                Token::Text(text) => end.push(&text),
                Token::Slot(slot) => {
                    before.push(std::mem::replace(&mut end, OperatorSql::constant("")));
                    slots.push(slot);
                }
            }
        }
        Self { body: TemplateBody::Statement { before, end }, slots }
    }
}

impl Statement {
    fn of(template: &Template) -> Option<Self> {
        let TemplateBody::Statement { before, end } = &template.body else { return None };
        let token = regex!(r#"(?s)\s+|--[^\n]*|/\*.*?\*/|'[^']*'|"[^"]*"|\$\$.*?\$\$|\w+|."#);
        let mut statement = Self { tokens: Vec::new(), words: Vec::new() };
        let mut depth = 0;
        let slots = template.slots.iter().map(Some).chain([None]);
        for (text, slot) in before.iter().chain([end]).zip(slots) {
            for found in token.find_iter(text.as_str()) {
                let word = found.as_str();
                depth += i32::from(word == "(") - i32::from(word == ")");
                if !(word.trim().is_empty() || word.starts_with("--") || word.starts_with("/*")) {
                    statement.words.push((statement.tokens.len(), word.to_lowercase(), depth));
                }
                statement.tokens.push(Token::Text(text.slice(found.range())));
            }
            statement.words.extend(slot.map(|_| (statement.tokens.len(), "?".into(), depth)));
            statement.tokens.extend(slot.cloned().map(Token::Slot));
        }
        Some(statement)
    }

    /// The position of the first of these keywords after `start` that is in no parentheses.
    fn find(&self, start: usize, keywords: &str) -> Option<usize> {
        let is_keyword = |pair: &&[(usize, String, i32)]| {
            let ((_, previous, _), (position, word, depth)) = (&pair[0], &pair[1]);
            *position > start
                && *depth == 0
                && is_among(word, keywords)
                && previous != "distinct"
                && previous != "."
        };
        self.words.windows(2).find(is_keyword).map(|pair| pair[1].0)
    }

    /// Pairs of a constant and the tokens that follow it. `joined` is where further tables are named. A row that
    /// matches several of theirs changes once.
    fn searched(
        &self,
        table: Range<usize>,
        joined: Option<usize>,
        end: usize,
    ) -> Vec<(&'static str, Range<usize>)> {
        let condition = self.find(table.start, "where").unwrap_or(end)..end;
        match joined {
            None => vec![("SELECT count(*) FROM ", table), ("\n", condition)],
            Some(joined) => {
                vec![
                    ("SELECT count(*) FROM ", table),
                    ("\nWHERE EXISTS (SELECT 1 FROM ", joined + 1..end),
                    ("\n)", 0..0),
                ]
            }
        }
    }
}
