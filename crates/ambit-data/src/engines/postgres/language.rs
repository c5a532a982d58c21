//! The SQL that callers may write for PostgreSQL. No function here reads anything but its arguments and the clock.

use sqlparser::dialect::PostgreSqlDialect;

use super::size_checks;
use crate::schema::{CopiedCorrelation, FunctionKind, Language, NameRules, TableFunction};

pub(super) static LANGUAGE: Language = Language {
    name: "PostgreSQL",
    grammar: &PostgreSqlDialect {},
    names: NameRules::Standard,
    operators: "+, -, *, /, %, ^, |/, ||/, @, &, |, #, ~, <<, >>, =, <>, <, <=, >, >=, AND, OR, NOT, ::, [], =>, \
        IS NULL, IS NOT NULL, IS TRUE, IS NOT TRUE, IS FALSE, IS NOT FALSE, IS UNKNOWN, IS NOT UNKNOWN, \
        IS DISTINCT FROM, IS NOT DISTINCT FROM, LIKE, NOT LIKE, ILIKE, NOT ILIKE, SIMILAR TO, NOT SIMILAR TO, \
        ~~, ~~*, !~~, !~~*, ~*, !~, !~*, ^@, ->, ->>, #>, #>>, #-, @>, <@, &&, ?, ?|, ?&, @?, @@, OVERLAPS, \
        ANY, ALL, ARRAY, AT TIME ZONE, EXTRACT, INTERVAL, DATE '…', WITHIN GROUP, DISTINCT ON, LATERAL, \
        WITH ORDINALITY, ROLLUP, CUBE, GROUPING SETS, FETCH, MATERIALIZED, ||, FILTER, NULLS FIRST, FULL JOIN, \
        UNION, UNION ALL, INTERSECT, INTERSECT ALL, EXCEPT, EXCEPT ALL",
    functions: &[
        (FunctionKind::Scalar, SYNTAX_FUNCTIONS),
        (FunctionKind::Scalar, NUMBER_FUNCTIONS),
        (FunctionKind::Scalar, TEXT_FUNCTIONS),
        (FunctionKind::Scalar, TIME_FUNCTIONS),
        (FunctionKind::Scalar, ARRAY_FUNCTIONS),
        (FunctionKind::Scalar, JSON_FUNCTIONS),
        (FunctionKind::Volatile, "random clock_timestamp"),
        (
            FunctionKind::Aggregate,
            "count sum avg min max any_value every bool_and bool_or bit_and bit_or bit_xor mode percentile_cont \
             percentile_disc stddev stddev_pop stddev_samp variance var_pop var_samp corr covar_pop covar_samp \
             regr_avgx regr_avgy regr_count regr_intercept regr_r2 regr_slope regr_sxx regr_sxy regr_syy",
        ),
        (
            FunctionKind::Collecting,
            "string_agg array_agg json_agg jsonb_agg json_object_agg jsonb_object_agg",
        ),
        (
            FunctionKind::Window,
            "row_number rank dense_rank percent_rank cume_dist ntile lag lead first_value last_value nth_value",
        ),
        (FunctionKind::SetReturning, ONE_COLUMN),
        (FunctionKind::SetReturning, JSON_ELEMENTS),
    ],
    table_functions: &[
        TableFunction { names: ONE_COLUMN, columns: "" },
        TableFunction { names: JSON_ELEMENTS, columns: "value" },
        TableFunction { names: "json_each jsonb_each json_each_text jsonb_each_text", columns: "key value" },
        TableFunction {
            names: "json_to_record jsonb_to_record json_to_recordset jsonb_to_recordset",
            columns: "",
        },
    ],
    keywords: "current_date current_time current_timestamp localtime localtimestamp",
    collations: "C POSIX default ucs_basic unicode und-x-icu",
    cast_type,
    is_costly: size_checks::is_needed,
    correlation: CopiedCorrelation::OutsideExists,
    date_parts: "century day decade dow doy epoch hour isodow isoyear julian microseconds millennium milliseconds \
        minute month quarter second timezone timezone_hour timezone_minute week year \
        years months weeks days hours minutes seconds microsecond millisecond",
    advice: &[
        ("ifnull isnull nvl", "Use coalesce()."),
        ("iif if", "Use CASE."),
        ("strftime date_format", "Use to_char() or date_trunc()."),
        ("datediff timestampdiff julianday", "Subtract one date or timestamp from the other."),
        ("dateadd date_sub", "Add or subtract an INTERVAL."),
        ("year month day hour", "Use EXTRACT(year FROM …)."),
        ("group_concat listagg", "Use string_agg()."),
        ("median", "Use percentile_cont(0.5) WITHIN GROUP (ORDER BY …)."),
        ("instr locate", "Use strpos()."),
        ("TOP", "Use LIMIT."),
        ("QUALIFY", "Put the window function in a subquery, and test it with WHERE."),
    ],
    instructions: "Times are in the caller's zone.",
};

/// These are syntax, which no function of the app's can take over.
pub(super) const SYNTAX_FUNCTIONS: &str = "coalesce nullif greatest least grouping row";

/// The extension `citext` has versions of these that ignore case, in a schema of its own.
pub(super) const CITEXT_FUNCTIONS: &str = "min max regexp_match regexp_matches regexp_replace regexp_split_to_array \
    regexp_split_to_table replace split_part strpos translate";

const NUMBER_FUNCTIONS: &str = "abs cbrt ceil ceiling degrees div exp factorial floor gcd lcm ln log log10 min_scale \
    mod pi pow power radians round scale sign sqrt trim_scale trunc width_bucket acos acosd asin asind atan atand atan2 \
    atan2d cos cosd cot cotd sin sind tan tand sinh cosh tanh num_nonnulls num_nulls to_number to_hex";

const TEXT_FUNCTIONS: &str = "ascii bit_length btrim char_length character_length chr concat concat_ws decode encode \
    format initcap left length lower lpad ltrim md5 octet_length overlay position quote_literal regexp_count \
    regexp_instr regexp_like regexp_match regexp_replace regexp_split_to_array regexp_substr repeat replace reverse \
    right rpad rtrim sha256 split_part starts_with string_to_array strpos substr substring translate upper \
    host family masklen to_tsvector to_tsquery plainto_tsquery phraseto_tsquery websearch_to_tsquery ts_rank";

const TIME_FUNCTIONS: &str = "age date date_bin date_part date_trunc isfinite justify_days justify_hours \
    justify_interval make_date make_interval make_time make_timestamp make_timestamptz now statement_timestamp \
    timezone to_char to_date to_timestamp transaction_timestamp \
    daterange int4range int8range numrange tsrange tstzrange isempty";

const ARRAY_FUNCTIONS: &str = "array_append array_cat array_dims array_length array_lower array_ndims array_position \
    array_positions array_prepend array_remove array_to_json array_to_string array_upper cardinality trim_array";

const JSON_FUNCTIONS: &str = "json_array_length json_build_array json_build_object json_extract_path \
    json_extract_path_text json_strip_nulls json_typeof jsonb_array_length jsonb_build_array jsonb_build_object \
    jsonb_exists jsonb_extract_path jsonb_extract_path_text jsonb_insert jsonb_path_exists jsonb_path_match \
    jsonb_path_query_array jsonb_path_query_first jsonb_pretty jsonb_set jsonb_strip_nulls jsonb_typeof row_to_json \
    to_json to_jsonb";

const ONE_COLUMN: &str = "generate_series generate_subscripts unnest regexp_matches regexp_split_to_table \
    string_to_table json_object_keys jsonb_object_keys jsonb_path_query";
const JSON_ELEMENTS: &str =
    "json_array_elements json_array_elements_text jsonb_array_elements jsonb_array_elements_text";

/// Functions that take arguments of any type, from which the server cannot infer a parameter's.
pub(super) const TAKES_ANY_TYPE: &str = "concat concat_ws format count row num_nonnulls num_nulls json_build_array \
    json_build_object jsonb_build_array jsonb_build_object json_object_agg jsonb_object_agg";

/// Types such as `regclass` are left out, because a cast to one reads the catalog.
fn cast_type(words: &str) -> Option<&'static str> {
    Some(match words {
        "smallint" | "int2" => "pg_catalog.int2",
        "integer" | "int" | "int4" => "pg_catalog.int4",
        "bigint" | "int8" => "pg_catalog.int8",
        "numeric" | "decimal" | "dec" => "numeric",
        "real" | "float4" => "pg_catalog.float4",
        "double precision" | "float8" => "pg_catalog.float8",
        "float" => "float",
        "boolean" | "bool" => "pg_catalog.bool",
        "text" => "pg_catalog.text",
        "varchar" | "character varying" | "char varying" => "varchar",
        "char" | "character" => "char",
        "date" => "pg_catalog.date",
        "time" | "time without time zone" => "time",
        "timetz" | "time with time zone" => "pg_catalog.timetz",
        "timestamp" | "timestamp without time zone" => "timestamp",
        "timestamptz" | "timestamp with time zone" => "pg_catalog.timestamptz",
        "interval" => "interval",
        "json" => "pg_catalog.json",
        "jsonb" => "pg_catalog.jsonb",
        "jsonpath" => "pg_catalog.jsonpath",
        "uuid" => "pg_catalog.uuid",
        "bytea" => "pg_catalog.bytea",
        "money" => "pg_catalog.money",
        "inet" => "pg_catalog.inet",
        "cidr" => "pg_catalog.cidr",
        _ => return None,
    })
}
