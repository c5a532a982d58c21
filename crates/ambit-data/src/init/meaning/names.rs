//! Guesses a title and amounts of money from the names of columns.

use ambit_core::spelling::folded;
use heck::ToTitleCase;

use crate::{
    config::Fill,
    init::survey::SurveyedTable,
    schema::{Column, is_among, singulars, words},
    value::Kind,
};

const NAME_COLUMNS: [&str; 6] = ["name", "title", "subject", "displayname", "fullname", "label"];
const OTHER_TITLE_COLUMNS: [&str; 4] = ["username", "email", "slug", "code"];
const MONEY_WORDS: &str = "amount balance cost fee price revenue salary subtotal total";
const CODE_WORDS: &str = "kind priority role state status type";

pub(in crate::init) fn title(table: &SurveyedTable<'_>) -> Option<String> {
    let nouns = table.info.words().last().map(|last| singulars(last)).unwrap_or_default();
    // `invoices` may call its number `number` or `invoice_number`.
    let field = |name: &str| {
        let is_it = |column: &&&Column| {
            let own = folded(&column.name);
            own.strip_suffix(name)
                .is_some_and(|prefix| prefix.is_empty() || nouns.iter().any(|noun| noun == prefix))
        };
        table.fields.iter().find(is_it).map(|column| format!("{{{}}}", column.name))
    };
    let numbered = || {
        let name = table.info.words().concat();
        let is_plain_plural = name.ends_with('s') && !regex::regex!("(?:ie|[sxh]e|s|u)s$").is_match(&name);
        let noun = table.info.sql_name.table.to_title_case();
        Some(format!(
            "{} {}",
            &noun[..noun.len() - usize::from(is_plain_plural && noun.ends_with('s'))],
            field("number")?
        ))
    };
    (NAME_COLUMNS.into_iter().find_map(field))
        .or_else(|| Some(format!("{} {}", field("firstname")?, field("lastname")?)))
        .or_else(numbered)
        .or_else(|| OTHER_TITLE_COLUMNS.into_iter().find_map(field))
}

pub(in crate::init) struct Money<'a> {
    pub(in crate::init) scale: u8,
    pub(in crate::init) currency: Option<&'a Column>,
}

pub(in crate::init) fn money<'a>(table: &SurveyedTable<'a>, column: &Column) -> Option<Money<'a>> {
    let mut name = words(&column.name);
    let is_in_cents = column.kind.is_number() && name.pop_if(|last| last == "cents").is_some();
    name.pop_if(|last| last == "in");
    let is_currency = |other: &&Column, prefix: &str| {
        other.kind == Kind::Text
            && matches!(folded(&other.name).strip_prefix(prefix), Some("currency" | "currencycode"))
    };
    let with_prefix = |prefix: &str| table.fields.iter().copied().find(|other| is_currency(other, prefix));
    let currency = with_prefix(&name.concat()).or_else(|| with_prefix("")).or_else(|| with_prefix("amount"));
    // An integer `amount` may be in cents or in whole units, and a decimal `total` may be of anything.
    let is_an_amount = matches!(column.kind, Kind::Decimal | Kind::Float)
        && name.last().is_some_and(|last| is_among(last, MONEY_WORDS))
        && (currency.is_some() || name.iter().any(|word| is_among(word, "price salary")));
    (is_in_cents || is_an_amount).then_some(Money { scale: if is_in_cents { 2 } else { 0 }, currency })
}

/// What the app probably writes into this column by itself.
pub(in crate::init) fn fill(column: &Column) -> Option<Fill> {
    let mut name = words(&column.name);
    name.retain(|word| !is_among(word, "at date id last on time timestamp user utc"));
    let holds_an_id = matches!(column.kind, Kind::Integer | Kind::Text);
    match (name.concat().as_str(), column.kind) {
        ("created" | "create" | "creation" | "inserted", Kind::Timestamp) => Some(Fill::CreateTime),
        ("updated" | "update" | "modified" | "changed", Kind::Timestamp) => Some(Fill::UpdateTime),
        ("createdby" | "creator", _) if holds_an_id => Some(Fill::Creator),
        ("updatedby" | "modifiedby" | "updater", _) if holds_an_id => Some(Fill::Updater),
        ("deletedby" | "deleter", _) if holds_an_id => Some(Fill::Deleter),
        ("lockversion" | "rowversion", Kind::Integer) => Some(Fill::Version),
        _ => None,
    }
}

/// Whether it seems to hold numbers that stand for words.
pub(in crate::init) fn looks_like_a_code(column: &Column) -> bool {
    column.kind == Kind::Integer && words(&column.name).last().is_some_and(|last| is_among(last, CODE_WORDS))
}
