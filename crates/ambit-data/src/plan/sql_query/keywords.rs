//! Adjusts tokens before parsing, where the parser's keywords differ from the database's.

use sqlparser::{
    keywords::Keyword,
    tokenizer::{Token, TokenWithSpan},
};

use crate::schema::{Language, listed};

/// The parser reserves these for other databases' syntax.
const ONLY_NAMES: &str = "analyze anti cluster connect distribute explain format global minus open pivot sample semi \
    settings sort start unpivot view";

/// Turns a keyword into a name where the database would read it as one, such as a column named `interval`.
pub(super) fn mark_names(tokens: &mut [TokenWithSpan], language: &Language) {
    for position in 0..tokens.len() {
        let next = tokens.get(position + 1).map(|next| &next.token);
        let opens = matches!(next, Some(Token::LParen));
        let has_value = opens || matches!(next, Some(Token::Number(..) | Token::SingleQuotedString(_)));
        let Token::Word(word) = &mut tokens[position].token else { continue };
        if word.keyword == Keyword::MOD && !opens && language.operator("MOD").is_some() {
            tokens[position].token = Token::Mod;
            continue;
        }
        let is_name = match word.keyword {
            Keyword::INTERVAL if language.grammar.require_interval_qualifier() => false,
            Keyword::INTERVAL | Keyword::TOP => !has_value,
            Keyword::TRIM => !opens,
            _ => listed(ONLY_NAMES, &word.value).is_some(),
        };
        if is_name {
            word.keyword = Keyword::NoKeyword;
        }
    }
}

/// Turns MySQL's `column->'path'` and `column->>'path'` into the calls that they stand for. MariaDB has only those, and
/// the parser gives these operators another precedence.
pub(super) fn with_json_calls(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut kept = Vec::<TokenWithSpan>::new();
    let mut tokens = tokens.into_iter().peekable();
    while let Some(arrow) = tokens.next() {
        let is_path = |next: &TokenWithSpan| {
            matches!(next.token, Token::SingleQuotedString(_) | Token::DoubleQuotedString(_))
        };
        let is_arrow = matches!(arrow.token, Token::Arrow | Token::LongArrow);
        let Some(path) = tokens.next_if(|next| is_arrow && is_path(next)) else {
            kept.push(arrow);
            continue;
        };
        let qualifiers = kept.rchunks_exact(2).take_while(|pair| pair[0].token == Token::Period).count();
        let column = kept.split_off(kept.len().saturating_sub(2 * qualifiers + 1));
        let functions = &["json_unquote", "json_extract"][usize::from(arrow.token == Token::Arrow)..];
        let at_arrow = |token| TokenWithSpan::new(token, arrow.span);
        kept.extend(
            functions.iter().flat_map(|name| [Token::make_word(name, None), Token::LParen]).map(at_arrow),
        );
        kept.extend(column.into_iter().chain([at_arrow(Token::Comma), path]));
        kept.extend(functions.iter().map(|_| at_arrow(Token::RParen)));
    }
    kept
}

/// Turns MySQL's `BINARY value` into a cast. The parser would take all of `BINARY name = 'x'` for the value.
pub(super) fn with_binary_casts(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut kept = Vec::<TokenWithSpan>::new();
    // For each cast that is open, the position of its value's last token, and its own `BINARY`.
    let mut open = Vec::new();
    for (position, token) in tokens.iter().enumerate() {
        let after = &tokens[position + 1..];
        if keyword(token) == Keyword::BINARY && is_operator(kept.last(), after) {
            open.push((position + length_of_value(after), token));
            kept.extend(
                [Token::make_keyword("CAST"), Token::LParen].map(|new| TokenWithSpan::new(new, token.span)),
            );
            continue;
        }
        kept.push(token.clone());
        while let Some((_, binary)) = open.pop_if(|(last, _)| *last <= position) {
            let end = [Token::make_keyword("AS"), binary.token.clone(), Token::RParen];
            kept.extend(end.map(|new| TokenWithSpan::new(new, binary.span)));
        }
    }
    kept
}

/// `BINARY` can also be a column's name, or the type in `CAST` or `CONVERT`.
fn is_operator(before: Option<&TokenWithSpan>, after: &[TokenWithSpan]) -> bool {
    let after = [0, 1, 2, 3].map(|position| after.get(position).map(|next| &next.token));
    match (before.map(|before| &before.token), after) {
        (Some(Token::Period), _) | (_, [Some(Token::RParen) | None, ..]) => false,
        (
            Some(Token::Comma),
            [Some(Token::LParen), Some(Token::Number(..)), Some(Token::RParen), Some(Token::RParen)],
        ) => false,
        _ => before.is_none_or(|before| keyword(before) != Keyword::AS),
    }
}

/// How many of the first tokens make up a literal, a name, a call, a `CASE` or something in parentheses, with its signs.
fn length_of_value(tokens: &[TokenWithSpan]) -> usize {
    let (mut parentheses, mut cases) = (0, 0);
    for (position, [token, next]) in tokens.array_windows().enumerate() {
        let goes_on = matches!(
            (&token.token, keyword(token), &next.token),
            (Token::Minus | Token::Plus | Token::Tilde | Token::Period, ..)
                | (_, Keyword::BINARY, _)
                | (_, Keyword::DATE | Keyword::TIME | Keyword::TIMESTAMP, Token::SingleQuotedString(_))
                | (Token::Word(_), _, Token::LParen | Token::Period)
        );
        parentheses += i32::from(token.token == Token::LParen) - i32::from(token.token == Token::RParen);
        if parentheses == 0 {
            cases += i32::from(keyword(token) == Keyword::CASE) - i32::from(keyword(token) == Keyword::END);
        }
        if parentheses <= 0 && cases <= 0 && !goes_on {
            return position + 1;
        }
    }
    tokens.len()
}

/// Drops MySQL's `FROM DUAL`, which stands for no table.
pub(super) fn without_dual(mut tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let is_from_dual = |pair: &[TokenWithSpan]| {
        keyword(&pair[0]) == Keyword::FROM && pair[1].to_string().eq_ignore_ascii_case("dual")
    };
    while let Some(position) = tokens.windows(2).position(is_from_dual) {
        tokens.drain(position..position + 2);
    }
    tokens
}

fn keyword(token: &TokenWithSpan) -> Keyword {
    if let Token::Word(word) = &token.token { word.keyword } else { Keyword::NoKeyword }
}

/// Drops `[NOT] MATERIALIZED` from `WITH` queries. It changes no result, and the parser knows it only for PostgreSQL.
pub(super) fn without_hints(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut kept = Vec::<TokenWithSpan>::new();
    for token in tokens {
        let before =
            [1, 2, 3].map(|back| kept.len().checked_sub(back).map(|position| keyword(&kept[position])));
        match (&token.token, before) {
            (Token::LParen, [Some(Keyword::MATERIALIZED), Some(Keyword::AS), _]) => {
                kept.truncate(kept.len() - 1)
            }
            (Token::LParen, [Some(Keyword::MATERIALIZED), Some(Keyword::NOT), Some(Keyword::AS)]) => {
                kept.truncate(kept.len() - 2)
            }
            _ => {}
        }
        kept.push(token);
    }
    kept
}
