//! Adjusts tokens before parsing, where the parser's keywords differ from the database's.

use sqlparser::{
    keywords::Keyword,
    tokenizer::{Token, TokenWithSpan},
};

use crate::schema::listed;

/// The parser reserves these for other databases' syntax.
const ONLY_NAMES: &str = "analyze anti cluster connect distribute explain format global minus open pivot sample semi \
    settings sort start unpivot view";

/// Turns a keyword into a name where the database would read it as one, such as a column named `interval`.
pub(super) fn mark_names(tokens: &mut [TokenWithSpan]) {
    for position in 0..tokens.len() {
        let next = tokens.get(position + 1).map(|next| &next.token);
        let opens = matches!(next, Some(Token::LParen));
        let has_value = opens || matches!(next, Some(Token::Number(..) | Token::SingleQuotedString(_)));
        let Token::Word(word) = &mut tokens[position].token else { continue };
        let is_name = match word.keyword {
            Keyword::INTERVAL | Keyword::TOP => !has_value,
            Keyword::TRIM => !opens,
            _ => listed(ONLY_NAMES, &word.value).is_some(),
        };
        if is_name {
            word.keyword = Keyword::NoKeyword;
        }
    }
}

/// Drops `[NOT] MATERIALIZED` from `WITH` queries. It changes no result, and the parser knows it only for PostgreSQL.
pub(super) fn without_hints(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let keyword = |token: &TokenWithSpan| {
        if let Token::Word(word) = &token.token { word.keyword } else { Keyword::NoKeyword }
    };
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
