//! Keeps a caller's SQL from building huge values. The server has no limit on a query's memory, so the statement itself
//! checks each operation that can make a value grow, and counts what its aggregates collect.

use crate::{
    schema::{MEMBER, listed},
    sql::{Fragment, join, sql},
};

/// A check fails by casting this text to a boolean, so the server's error repeats it.
pub(super) const TOO_LARGE: &str = "ambit_value_too_large";
/// The setting in which a statement counts the bytes that its aggregates may still collect.
pub(super) const ROOM_SETTING: &str = "ambit.room";
pub(super) const MAX_VALUE_BYTES: usize = 8 << 20;

const CAN_GROW: &str = "|| concat concat_ws format repeat lpad rpad replace regexp_replace overlay encode \
    quote_literal array_append array_cat array_prepend array_to_json array_to_string json_build_array \
    json_build_object jsonb_build_array jsonb_build_object jsonb_insert jsonb_path_query_array jsonb_pretty jsonb_set \
    row_to_json to_json to_jsonb";

/// These compare each byte of their second argument with each of their first, and the server cannot cancel them.
const SEARCHES: &str =
    "like strpos position translate btrim ltrim rtrim replace split_part string_to_array string_to_table";
/// A search may make this many comparisons for each byte that a value may have.
const COMPARISONS_PER_BYTE: usize = 64;

/// Needless checks are avoided, because each one doubles the size of the expression inside it.
pub(super) fn is_needed(operation: &str, literals: &[Option<&str>]) -> bool {
    let is_short = |literal: &str| literal.len() <= COMPARISONS_PER_BYTE;
    match (operation, literals) {
        (MEMBER, _) => true,
        (_, [_, sought, ..]) if listed(SEARCHES, operation).is_some() && !sought.is_some_and(is_short) => {
            true
        }
        ("replace", [_, Some(from), Some(to)]) => to.len() > from.len(),
        ("regexp_replace", [_, _, Some(""), ..]) => false,
        ("lpad" | "rpad", [_, Some(length), ..]) => !length.parse().is_ok_and(|length: u16| length <= 1000),
        ("||" | "concat", _) => literals.iter().filter(|literal| !literal.is_some_and(is_short)).count() > 1,
        _ => listed(CAN_GROW, operation).is_some(),
    }
}

pub(super) fn checked(operation: &str, operands: &[Fragment], evaluation: Fragment) -> Fragment {
    let bytes = match (operation, operands) {
        ("repeat" | MEMBER, [text, count]) => {
            sql!("{text} * CAST({count} AS pg_catalog.int8)", text = length(text), count)
        }
        ("lpad" | "rpad", [_, count, ..]) => sql!("CAST({count} AS pg_catalog.int8)", count),
        ("replace", [text, from, to]) => sql!(
            "greatest({text} / greatest({from}, 1) * {to}, {search})",
            search = search_cost(text, from),
            text = length(text),
            from = length(from),
            to = length(to)
        ),
        (_, [text, sought, ..]) if listed(SEARCHES, operation).is_some() => search_cost(text, sought),
        ("regexp_replace", [text, _, to, ..]) => {
            sql!("({text} + 1) * {to}", text = length(text), to = length(to))
        }
        ("array_to_string", [array, rest @ ..]) => {
            sql!(
                "{text} + pg_catalog.cardinality({array}) * ({rest})",
                text = length(array),
                array,
                rest = total_length(rest)
            )
        }
        ("concat_ws", [separator, rest @ ..]) => {
            sql!(
                "{separator} * {count} + {rest}",
                separator = length(separator),
                count = rest.len(),
                rest = total_length(rest)
            )
        }
        // Each placeholder can repeat any argument, or pad it to a width.
        ("format", [template, rest @ ..]) => sql!(
            "CASE WHEN CAST({template} AS pg_catalog.text) ~ '%[^%sIL]*([0-9][0-9][0-9][0-9]|[*])' THEN {MAX_VALUE_BYTES} + 1 \
             ELSE pg_catalog.cardinality(pg_catalog.string_to_array(CAST({template} AS pg_catalog.text), '%')) * (999 + {rest}) END",
            template,
            MAX_VALUE_BYTES,
            rest = total_length(rest),
        ),
        _ => total_length(operands),
    };
    sql!(
        "CASE WHEN {fits} THEN {evaluation} END",
        fits = or_fail(&sql!("{bytes} > {MAX_VALUE_BYTES}", bytes, MAX_VALUE_BYTES)),
        evaluation
    )
}

pub(super) fn may_collect(values: &[Fragment]) -> Fragment {
    or_fail(&sql!(
        "pg_catalog.set_config('{ROOM_SETTING}', (pg_catalog.current_setting('{ROOM_SETTING}')::int8 - 16 - ({bytes}))::text, true)::int8 < 0",
        ROOM_SETTING,
        bytes = total_length(values),
    ))
}

pub(super) fn previous_step(name: Fragment) -> Fragment {
    let is_too_large = sql!("pg_catalog.pg_column_size({name}.*) > {MAX_VALUE_BYTES}", name, MAX_VALUE_BYTES);
    sql!("(SELECT * FROM {name} WHERE {fits})", name, fits = or_fail(&is_too_large))
}

/// True, unless it fails.
fn or_fail(is_too_large: &Fragment) -> Fragment {
    sql!(
        "CAST(CASE WHEN {is_too_large} THEN '{TOO_LARGE}' ELSE 'true' END AS boolean)",
        is_too_large,
        TOO_LARGE
    )
}

fn search_cost(text: &Fragment, sought: &Fragment) -> Fragment {
    sql!(
        "{text} * {sought} / {COMPARISONS_PER_BYTE}",
        text = length(text),
        sought = length(sought),
        COMPARISONS_PER_BYTE
    )
}

fn length(value: &Fragment) -> Fragment {
    sql!("coalesce(pg_catalog.octet_length(CAST({value} AS pg_catalog.text))::int8, 0)", value)
}

fn total_length(values: &[Fragment]) -> Fragment {
    join(values.iter().map(length), " + ").non_empty().unwrap_or_else(|| sql!("0"))
}
