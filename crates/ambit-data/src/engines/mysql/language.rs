//! The SQL that callers may write for MySQL and MariaDB. No function here reads anything but its arguments and the clock.
//!
//! Each server has its own list of functions, because it takes a name that it lacks for that of a stored function.

use sqlparser::dialect::MySqlDialect;

use super::flavor::Flavor;
use crate::schema::{CopiedCorrelation, FunctionKind, Language, NameRules, listed};

pub(super) fn of(flavor: Flavor) -> &'static Language {
    match flavor {
        Flavor::MySql => &MYSQL,
        Flavor::MariaDb => &MARIADB,
    }
}

static MYSQL: Language = Language {
    name: "MySQL",
    functions: &[
        (FunctionKind::Scalar, SCALAR_FUNCTIONS),
        (FunctionKind::Scalar, "any_value grouping regexp_like"),
        (FunctionKind::Volatile, "rand"),
        (FunctionKind::Aggregate, AGGREGATES),
        (FunctionKind::Collecting, COLLECTING),
        (FunctionKind::Window, WINDOW_FUNCTIONS),
    ],
    ..COMMON
};

static MARIADB: Language = Language {
    name: "MariaDB",
    functions: &[
        (FunctionKind::Scalar, SCALAR_FUNCTIONS),
        (FunctionKind::Scalar, "json_exists json_query json_value nvl"),
        (FunctionKind::Volatile, "rand"),
        (FunctionKind::Aggregate, AGGREGATES),
        (FunctionKind::Collecting, COLLECTING),
        (FunctionKind::Window, WINDOW_FUNCTIONS),
        (FunctionKind::Window, "median percentile_cont percentile_disc"),
    ],
    ..COMMON
};

const COMMON: Language = Language {
    name: "",
    grammar: &MySqlDialect {},
    names: NameRules::MySql,
    operators: "+, -, *, /, %, DIV, MOD, &, |, ^, ~, <<, >>, =, <=>, <>, <, <=, >, >=, AND, OR, NOT, X'', \
        IS NULL, IS NOT NULL, IS TRUE, IS NOT TRUE, IS FALSE, IS NOT FALSE, IS UNKNOWN, IS NOT UNKNOWN, \
        LIKE, NOT LIKE, REGEXP, NOT REGEXP, ANY, ALL, EXTRACT, INTERVAL n DAY, DATE '…', \
        SEPARATOR, WITH ROLLUP, WITHIN GROUP, LATERAL, UNION, UNION ALL, INTERSECT, INTERSECT ALL, EXCEPT, EXCEPT ALL",
    functions: &[],
    table_functions: &[],
    keywords: "current_date current_time current_timestamp localtime localtimestamp",
    collations: "utf8mb4_bin utf8mb4_general_ci utf8mb4_unicode_ci utf8mb4_unicode_520_ci utf8mb4_0900_ai_ci utf8mb4_0900_as_cs",
    cast_type,
    is_costly,
    correlation: CopiedCorrelation::None,
    date_parts: "microsecond second minute hour day week month quarter year",
    advice: &[
        ("||", "Use concat(), or OR."),
        ("::", "Use CAST(… AS …)."),
        ("ILIKE", "Use LIKE."),
        ("FILTER", "Use CASE inside the aggregate."),
        ("VALUES", "Use SELECT … UNION ALL SELECT …."),
        ("date_trunc to_char strftime YEAR_MONTH", "Use date_format(), as in date_format(x, '%Y-%m')."),
        ("date_part", "Use EXTRACT(year FROM …)."),
        ("dateadd", "Use date_add(x, INTERVAL 3 DAY)."),
        ("age julianday", "Use datediff() or timestampdiff()."),
        ("string_agg listagg", "Use group_concat()."),
        ("iif", "Use if()."),
        ("strpos", "Use instr()."),
        ("random", "Use rand()."),
        ("generate_series", "Use WITH RECURSIVE."),
        ("median percentile_cont", "Use data_aggregate, which has both."),
        ("convert_tz", "Times are already in the caller's zone."),
        ("uuid_to_bin bin_to_uuid", "A UUID column is already text, so compare it with the UUID itself."),
        ("json_value", "Use column->>'$.path'."),
        ("TOP FETCH", "Use LIMIT."),
        ("QUALIFY", "Put the window function in a subquery, and test it with WHERE."),
    ],
    instructions: "Times are in the caller's zone.",
};

const SCALAR_FUNCTIONS: &str = "coalesce greatest if ifnull isnull least nullif \
    abs acos asin atan atan2 bit_count ceil ceiling conv cos cot crc32 degrees exp floor ln log log10 log2 mod pi pow power \
    radians round sign sin sqrt tan truncate \
    ascii bin bit_length char_length character_length concat concat_ws elt field find_in_set format from_base64 hex insert \
    instr lcase left length locate lower lpad ltrim md5 mid oct octet_length ord quote regexp_instr regexp_replace \
    regexp_substr repeat replace reverse right rpad rtrim sha1 sha2 soundex space strcmp substr substring substring_index \
    to_base64 trim ucase unhex upper \
    adddate addtime curdate current_date current_time current_timestamp curtime date date_add date_format date_sub datediff \
    day dayname dayofmonth dayofweek dayofyear from_days from_unixtime hour last_day localtime localtimestamp makedate \
    maketime microsecond minute month monthname now period_add period_diff quarter sec_to_time second str_to_date subdate \
    subtime time time_format time_to_sec timediff timestamp timestampadd timestampdiff to_days to_seconds unix_timestamp \
    utc_date utc_time utc_timestamp week weekday weekofyear year yearweek \
    json_array json_contains json_contains_path json_depth json_extract json_keys json_length json_object json_overlaps \
    json_quote json_search json_type json_unquote json_valid";
const AGGREGATES: &str = "count sum avg min max bit_and bit_or bit_xor std stddev stddev_pop stddev_samp variance var_pop var_samp";
const COLLECTING: &str = "group_concat json_arrayagg json_objectagg";
const WINDOW_FUNCTIONS: &str =
    "row_number rank dense_rank percent_rank cume_dist ntile lag lead first_value last_value nth_value";
/// Nested calls of these would multiply a text's length.
const GROWING: &str =
    "hex json_array json_object json_quote lpad quote regexp_replace repeat replace rpad space to_base64";

/// Models often write other databases' names, which mean the same.
fn cast_type(words: &str) -> Option<&'static str> {
    Some(match words {
        "signed" | "signed integer" | "signed int" | "int" | "integer" | "bigint" => "SIGNED",
        "unsigned" | "unsigned integer" | "unsigned int" => "UNSIGNED",
        "char" | "character" | "nchar" | "varchar" | "text" => "CHAR",
        "decimal" | "dec" | "numeric" => "DECIMAL",
        "double" | "double precision" | "real" => "DOUBLE",
        "float" => "FLOAT",
        "date" => "DATE",
        "datetime" | "timestamp" => "DATETIME",
        "time" => "TIME",
        "year" => "YEAR",
        "binary" => "BINARY",
        "json" => "JSON",
        _ => return None,
    })
}

fn is_costly(operation: &str, literals: &[Option<&str>]) -> bool {
    match (operation, literals) {
        ("lpad" | "rpad", [_, Some(length), ..]) => length.parse::<u8>().is_err(),
        ("replace", [_, Some(old), Some(new)]) => new.len() > old.len(),
        _ => listed(GROWING, operation).is_some(),
    }
}
