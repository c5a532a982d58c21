//! Parses SQL text, under limits on its length and depth.

use ambit_core::{Error, text::abridged};
use sqlparser::{
    ast,
    keywords::Keyword,
    parser::{Parser, ParserError},
    tokenizer::{Token, TokenWithSpan, Tokenizer},
};

use super::{keywords, refusal::Position};
use crate::schema::{Language, NameRules};

const MAX_BYTES: usize = 64 * 1024;
/// A chain of operators makes a tree as deep as it is long, and dropping that tree is recursive.
const MAX_TOKENS: usize = 8000;
const MAX_NESTING: usize = 100;
const SHOWN_BYTES: usize = 300;
const ONLY_QUERIES: &str = "SELECT, because only a query can be run";

pub(super) fn query(text: &str, language: &Language) -> Result<Box<ast::Query>, Error> {
    whole(text, language, |parser| {
        let first = parser.peek_token_ref();
        match &first.token {
            Token::Word(word)
                if matches!(word.keyword, Keyword::SELECT | Keyword::WITH | Keyword::VALUES) => {}
            Token::LParen => {}
            Token::Word(word) if word.keyword == Keyword::NoKeyword => {
                return parser.expected_ref("SELECT", first);
            }
            _ => return parser.expected_ref(ONLY_QUERIES, first),
        }
        parser.parse_query()
    })
}

pub(super) fn expression(text: &str, language: &Language) -> Result<ast::Expr, Error> {
    whole(text, language, |parser| parser.parse_expr())
}

pub(super) fn whole<T>(
    text: &str,
    language: &Language,
    parse: impl FnOnce(&mut Parser<'_>) -> Result<T, ParserError>,
) -> Result<T, Error> {
    let too_long =
        |limit| Position::START.refuse(format_args!("a query may have at most {limit}. Shorten it."));
    if text.len() > MAX_BYTES {
        return Err(too_long(format!("{MAX_BYTES} bytes")));
    }
    if text.contains('\0') {
        return Err(Position::START.refuse("a query cannot hold a NUL character."));
    }
    let tokens =
        Tokenizer::new(language.grammar, text.trim_start_matches('\u{feff}')).tokenize_with_location();
    let mut tokens = tokens.map_err(|error| {
        let at = Position { line: error.location.line, column: error.location.column };
        at.misspelt(format_args!("{}.", abridged(&error.message, SHOWN_BYTES)))
    })?;
    let end = tokens
        .last()
        .map_or(Position::START, |last| Position { line: last.span.end.line, column: last.span.end.column });
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    if tokens.len() > MAX_TOKENS {
        return Err(too_long(format!("{MAX_TOKENS} words and symbols")));
    }
    keywords::mark_names(&mut tokens, language);
    if language.names == NameRules::MySql {
        tokens = keywords::without_dual(keywords::with_binary_casts(keywords::with_json_calls(tokens)));
    }
    if language.operator("MATERIALIZED").is_none() {
        tokens = keywords::without_hints(tokens);
    }
    let mut parser =
        Parser::new(language.grammar).with_recursion_limit(MAX_NESTING).with_tokens_with_locations(tokens);
    let parsed = match parse(&mut parser) {
        Ok(parsed) => parsed,
        Err(error) => return Err(syntax_error(error, &parser.into_tokens(), language, end)),
    };
    let mut has_ended = false;
    while parser.consume_token(&Token::SemiColon) {
        has_ended = true;
    }
    let quotes =
        if language.grammar.is_delimited_identifier_start('"') { "double quotes" } else { "backticks" };
    let next = parser.peek_token();
    match Position::of(next.span).filter(|_| next.token != Token::EOF) {
        None => Ok(parsed),
        Some(at) if has_ended => {
            Err(at.refuse("a call runs one statement. Send the next in a call of its own."))
        }
        Some(at) => Err(at.misspelt(format_args!(
            "{} was not expected here. The SQL is {}'s; put a name in {quotes} if it is a keyword.{}",
            abridged(&next.token.to_string(), SHOWN_BYTES),
            language.name,
            advice_near(at, &parser.into_tokens(), language),
        ))),
    }
}

/// What to write instead, if the token at this position, or the one before it, belongs to another database's SQL.
fn advice_near(at: Position, tokens: &[TokenWithSpan], language: &Language) -> String {
    let near = tokens.windows(2).find(|pair| Position::of(pair[1].span) == Some(at)).unwrap_or_default();
    let advice = near.iter().find_map(|token| language.advice_for(&token.to_string()));
    advice.map(|advice| format!(" {advice}")).unwrap_or_default()
}

/// The parser gives a position only as the end of its message, and none at the end of the text.
fn syntax_error(error: ParserError, tokens: &[TokenWithSpan], language: &Language, end: Position) -> Error {
    let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) = error else {
        return Position::START.refuse("the query is nested too deeply. Use WITH instead.");
    };
    let located = message.rsplit_once(" at Line: ").and_then(|(reason, place)| {
        let (line, column) = place.split_once(", Column: ")?;
        Some((reason, Position { line: line.parse().ok()?, column: column.parse().ok()? }))
    });
    let (reason, at) = located.unwrap_or((&message, end));
    let advice = advice_near(at, tokens, language);
    let message = format!("{}. The SQL is {}'s.{advice}", abridged(reason, SHOWN_BYTES), language.name);
    if reason.contains(ONLY_QUERIES) { at.refuse(message) } else { at.misspelt(message) }
}
