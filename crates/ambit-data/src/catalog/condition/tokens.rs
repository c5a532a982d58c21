//! Splits a condition into tokens, and nests them by their parentheses.
//!
//! That also proves that the condition cannot end the parentheses that Ambit puts around it.

use std::{collections::VecDeque, ops::Range};

use ambit_core::{is_attribute_name, text::quoted};
use sqlparser::tokenizer::{Location, Token, Tokenizer, Word};

use super::model::CallerValue;
use crate::schema::{Language, listed};

const MAX_BYTES: usize = 8192;
const MAX_NESTING: usize = 32;

pub(super) struct Node {
    pub(super) kind: NodeKind,
    /// Where it is in the text, with the space and comments before it.
    pub(super) bytes: Range<usize>,
}

pub(super) enum NodeKind {
    /// A keyword, or a name with the names that qualify it.
    Name(Vec<Word>),
    Placeholder(CallerValue),
    Group(Vec<Node>),
    Other(Token),
}

type Tokens = VecDeque<(Token, Range<usize>)>;

impl Node {
    /// Whether it is one of these keywords, which have spaces between them.
    pub(super) fn is(&self, keywords: &'static str) -> bool {
        matches!(self.name(), Some([word]) if word.quote_style.is_none() && listed(keywords, &word.value).is_some())
    }

    pub(super) fn name(&self) -> Option<&[Word]> {
        if let NodeKind::Name(words) = &self.kind { Some(words) } else { None }
    }

    pub(super) fn group(&self) -> Option<&[Self]> {
        if let NodeKind::Group(inner) = &self.kind { Some(inner) } else { None }
    }

    pub(super) fn placeholder(&self) -> Option<&CallerValue> {
        if let NodeKind::Placeholder(value) = &self.kind { Some(value) } else { None }
    }

    pub(super) fn symbol(&self) -> Option<&Token> {
        if let NodeKind::Other(token) = &self.kind { Some(token) } else { None }
    }
}

/// These nodes as a list, and then the contents of each group among them, at any depth.
pub(super) fn levels(nodes: &[Node]) -> Vec<&[Node]> {
    [nodes].into_iter().chain(nodes.iter().filter_map(Node::group).flat_map(levels)).collect()
}

/// The error says what is wrong with the text.
pub(super) fn read(text: &str, language: &Language) -> Result<Vec<Node>, String> {
    if text.len() > MAX_BYTES {
        return Err(format!("a condition has at most {MAX_BYTES} bytes; put a longer one into a view"));
    }
    let found =
        Tokenizer::new(language.grammar, text).tokenize_with_location().map_err(|error| error.to_string())?;
    let mut tokens = Tokens::new();
    let mut start = 0;
    for token in found.into_iter().filter(|token| !matches!(token.token, Token::Whitespace(_))) {
        let end = offset(text, token.span.end);
        tokens.push_back((token.token, start..end));
        start = end;
    }
    match nest(&mut tokens, 0)? {
        _ if !tokens.is_empty() => Err("it has a `)` that closes nothing".into()),
        nodes if nodes.is_empty() => Err("it is empty; leave `where` out for every row".into()),
        nodes => Ok(nodes),
    }
}

fn offset(text: &str, Location { line, column }: Location) -> usize {
    let line_start: usize = text.split_inclusive('\n').take(line as usize - 1).map(str::len).sum();
    line_start + text[line_start..].chars().take(column as usize - 1).map(char::len_utf8).sum::<usize>()
}

/// Reads up to the end, or up to a `)`, which it leaves.
fn nest(tokens: &mut Tokens, depth: usize) -> Result<Vec<Node>, String> {
    let mut nodes = Vec::new();
    while let Some((token, mut bytes)) = tokens.pop_front_if(|(token, _)| *token != Token::RParen) {
        let kind = match token {
            Token::LParen if depth == MAX_NESTING => return Err("it is nested too deeply".into()),
            Token::LParen => {
                let inner = nest(tokens, depth + 1)?;
                bytes.end = tokens.pop_front().ok_or("it has a `(` that is never closed")?.1.end;
                NodeKind::Group(inner)
            }
            Token::Word(first) => NodeKind::Name(dotted(first, tokens, &mut bytes)),
            Token::LBrace => NodeKind::Placeholder(placeholder(tokens, &mut bytes)?),
            Token::SemiColon => return Err("write one condition, with no `;`".into()),
            Token::Placeholder(_) => return Err(format!("it has a parameter; {PLACEHOLDERS}")),
            Token::SingleQuotedString(text) if text.contains("{caller.") => {
                return Err("a placeholder in quotes is only text; take the quotes away".into());
            }
            other => NodeKind::Other(other),
        };
        nodes.push(Node { kind, bytes });
    }
    Ok(nodes)
}

fn dotted(first: Word, tokens: &mut Tokens, bytes: &mut Range<usize>) -> Vec<Word> {
    let mut words = vec![first];
    while let (Some((Token::Period, _)), Some((Token::Word(next), at))) = (tokens.front(), tokens.get(1)) {
        words.push(next.clone());
        bytes.end = at.end;
        tokens.drain(..2);
    }
    words
}

const PLACEHOLDERS: &str = "use `{caller.tenant}`, `{caller.user}` or `{caller.attributes.NAME}`";

fn placeholder(tokens: &mut Tokens, bytes: &mut Range<usize>) -> Result<CallerValue, String> {
    let length = tokens
        .iter()
        .position(|(token, _)| *token == Token::RBrace)
        .ok_or("it has a `{` that is never closed")?;
    bytes.end = tokens[length].1.end;
    let name = String::from_iter(tokens.drain(..=length).take(length).map(|(token, _)| token.to_string()));
    match (name.as_str(), name.strip_prefix("caller.attributes.")) {
        ("caller.tenant", _) => Ok(CallerValue::Tenant),
        ("caller.user", _) => Ok(CallerValue::User),
        (_, Some(attribute)) if is_attribute_name(attribute) => Ok(CallerValue::Attribute(attribute.into())),
        _ => Err(format!("there is no placeholder {}; {PLACEHOLDERS}", quoted(&name))),
    }
}
