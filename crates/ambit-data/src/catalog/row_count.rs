//! Turns an operation's `UPDATE`, `DELETE` or `INSERT` into a query that counts the rows it would change. Running the
//! statement and rolling it back would fire triggers, use up ids and take locks.

use std::ops::Range;

use regex::regex;

use super::template::{Slot, Template, TemplateBody};
use crate::schema::{Language, NameRules, OperatorSql, Schema, is_among};

/// A parenthesis after one of these calls no function.
const KEYWORDS: &str = "all and any as between by case cast else exists from in join like not on or over row select \
    then using values when where";

#[derive(Clone)]
enum Token {
    Text(OperatorSql),
    Slot(Slot),
}

struct Statement {
    tokens: Vec<Token>,
    words: Vec<Word>,
}

/// A token that is no space or comment.
struct Word {
    position: usize,
    /// In lower case.
    text: String,
    /// How deep in parentheses and brackets it is.
    depth: i32,
}

/// Pairs of a constant and the tokens that follow it.
type Parts = Vec<(&'static str, Range<usize>)>;

impl Template {
    /// `None` if only running the statement could tell, or if counting could have an effect.
    pub(crate) fn counting_rows(&self, language: &Language, schema: &Schema) -> Option<Self> {
        let statement = Statement::of(self)?;
        if language.names == NameRules::MySql && statement.has_mysqls_own_form() {
            return None;
        }
        let parts = statement.counting_parts()?;
        let is_counted = |word: &Word| parts.iter().any(|(_, range)| range.contains(&word.position));
        let words = &statement.words;
        // A view can call any function.
        let views =
            schema.tables.iter().filter(|table| table.is_view).map(|view| view.sql_name.table.to_lowercase());
        let views = Vec::from_iter(views);
        let has_a_view =
            words.iter().any(|word| views.iter().any(|view| word.text.trim_matches(['"', '`']) == view));
        let has_an_unknown_call = words.windows(3).any(|three| {
            let [before, name, after] = three else { return false };
            let is_a_call = after.text == "("
                && name.text.ends_with(|last: char| last.is_alphanumeric() || "_\"`".contains(last));
            let is_known = is_among(&name.text, KEYWORDS)
                || before.text == ":"
                || language.function(&name.text).is_some();
            is_a_call && is_counted(name) && (!is_known || before.text == ".")
        });
        let mut tokens = Vec::new();
        for (text, range) in &parts {
            tokens.push(Token::Text(OperatorSql::constant(text)));
            tokens.extend_from_slice(statement.tokens.get(range.clone())?);
        }
        (!has_a_view && !has_an_unknown_call).then(|| Self::of_tokens(tokens.into_iter()))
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
        Self { body: TemplateBody::Statement { before, end }, slots, compared_columns: Default::default() }
    }
}

impl Statement {
    /// `None` if it has quoting that differs between databases.
    fn of(template: &Template) -> Option<Self> {
        let TemplateBody::Statement { before, end } = &template.body else { return None };
        let token = regex!(r#"(?s)\s+|--[^\n]*|/\*.*?\*/|'[^']*'|"[^"]*"|`[^`]*`|\$\$.*?\$\$|\w+|."#);
        let mut statement = Self { tokens: Vec::new(), words: Vec::new() };
        let mut depth = 0;
        let slots = template.slots.iter().map(Some).chain([None]);
        for (sql, slot) in before.iter().chain([end]).zip(slots) {
            for found in token.find_iter(sql.as_str()) {
                let text = found.as_str();
                let is_nested_comment = text.strip_prefix("/*").is_some_and(|inside| inside.contains("/*"));
                (text != "$" && !text.ends_with("\\'") && !is_nested_comment).then_some(())?;
                depth += i32::from(text == "(" || text == "[") - i32::from(text == ")" || text == "]");
                if !(text.trim().is_empty() || text.starts_with("--") || text.starts_with("/*")) {
                    statement.words.push(Word {
                        position: statement.tokens.len(),
                        text: text.to_lowercase(),
                        depth,
                    });
                }
                statement.tokens.push(Token::Text(sql.slice(found.range())));
            }
            statement.words.extend(slot.map(|_| Word {
                position: statement.tokens.len(),
                text: "?".into(),
                depth,
            }));
            statement.tokens.extend(slot.cloned().map(Token::Slot));
        }
        Some(statement)
    }

    /// Whether it writes to a join, skips rows, or has comments that are read otherwise here.
    fn has_mysqls_own_form(&self) -> bool {
        let is_insert = self.words.first().is_some_and(|verb| verb.text == "insert");
        let after_tables = if is_insert { 0 } else { self.find(0, "set where").unwrap_or(self.tokens.len()) };
        let is_a_comment = |text: &OperatorSql| regex!(r"^(#|--\S|/\*M?!)").is_match(text.as_str());
        self.find(0, "ignore duplicate").is_some()
            || self.find(0, ", join straight_join using").is_some_and(|at| at < after_tables)
            || self.tokens.iter().any(|token| matches!(token, Token::Text(text) if is_a_comment(text)))
    }

    fn counting_parts(&self) -> Option<Parts> {
        let [verb, second, ..] = &self.words[..] else { return None };
        let skips_rows = second.text == "or" || self.find(0, "limit do").is_some();
        let end = self.find(0, "returning").unwrap_or(self.tokens.len());
        Some(match verb.text.as_str() {
            _ if skips_rows => return None,
            "update" => {
                let set = self.find(0, "set")?;
                self.searched(verb.position + 1..set, self.find(set, "from"), end)
            }
            "delete" => {
                let from = self.find(0, "from")?;
                let using = self.find(from, "using");
                self.searched(from + 1..using.or(self.find(from, "where")).unwrap_or(end), using, end)
            }
            "insert" => {
                // An earlier part of a `UNION` is in parentheses, like the list of columns.
                let rows = self.find(0, "select values with")?;
                self.find(0, "union intersect except").is_none_or(|at| at > rows).then_some(())?;
                vec![("SELECT count(*) FROM (", rows..end), ("\n) AS new_rows", 0..0)]
            }
            _ => return None,
        })
    }

    /// The position of the first of these keywords after `start` that is in no parentheses.
    fn find(&self, start: usize, keywords: &str) -> Option<usize> {
        let is_keyword = |pair: &&[Word]| {
            let (previous, word) = (&pair[0], &pair[1]);
            word.position > start
                && word.depth == 0
                && is_among(&word.text, keywords)
                && !is_among(&previous.text, "distinct .")
        };
        self.words.windows(2).find(is_keyword).map(|pair| pair[1].position)
    }

    /// `joined` is where further tables are named. A row that matches several of theirs changes once.
    fn searched(&self, table: Range<usize>, joined: Option<usize>, end: usize) -> Parts {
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
