//! The parts of SQL that differ between engines.

use jiff::tz::TimeZone;

use super::fragment::{CastType, Fragment, SqlPart, parameter, sql};
use crate::{
    plan::{Comparison, Expr, Function, Select, TextMatch},
    schema::{Column, TableInfo},
    value::{Bucket, Literal, RawValue},
};

/// An expression that reads a column, and the column, whose type decides how it is compared.
pub(crate) struct ColumnSql<'a> {
    pub(crate) sql: Fragment,
    pub(crate) column: &'a Column,
}

impl SqlPart for ColumnSql<'_> {
    fn to_fragment(&self) -> Fragment {
        self.sql.clone()
    }
}

impl SqlPart for Comparison {
    fn to_fragment(&self) -> Fragment {
        let operator = match self {
            Self::Equal => "=",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
        };
        operator.to_fragment()
    }
}

/// What printing a caller's SQL needs from an engine.
pub(crate) trait QueryDialect {
    /// Like [`Dialect::read`], but JSON and arrays keep their own types.
    fn read_natively(&self, stored: &ColumnSql<'_>) -> Fragment;

    /// The value as a caller in this zone sees it in SQL. `None` if that is how it is stored.
    fn shown(&self, value: &ColumnSql<'_>, zone: &TimeZone) -> Option<Fragment>;

    /// The inverse of [`Self::shown`], for a column that it converts. `None` if no inverse is exact.
    fn as_stored(&self, shown: &Fragment, column: &Column) -> Option<Fragment>;

    /// The operand of `AT TIME ZONE` with the type that it is stored as, on which that operator's meaning depends.
    fn before_time_zone(&self, shown: &ColumnSql<'_>, zone: &TimeZone) -> Fragment;

    /// The name of a built-in function, in a form that no function of the app's can take over. `first` is the field
    /// that its first argument holds.
    fn function(&self, name: &'static str, first: Option<&Column>) -> Fragment;

    /// The whole call, if the engine writes this function with keywords between its arguments.
    fn call_with_keywords(&self, _name: &str, _arguments: &[Fragment]) -> Option<Fragment> {
        None
    }

    fn extract(&self, part: &'static str, value: Fragment) -> Fragment {
        sql!("EXTRACT('{part}' FROM {value})", part, value)
    }

    /// A string literal that is an argument of this function.
    fn string_argument(&self, function: &str, parameter: Fragment) -> Fragment;

    /// Evaluates `operation` only if its operands are small enough, and fails otherwise.
    fn checked(&self, name: &str, operands: &[Fragment], operation: Fragment) -> Fragment;

    /// The pattern of a `LIKE` that could fail or take long.
    fn checked_pattern(&self, value: &Fragment, pattern: Fragment) -> Fragment;

    /// A test that holds while the statement's aggregates may still collect these values, and then fails. `None` if the
    /// engine has a limit on memory of its own.
    fn may_collect(&self, values: &[Fragment]) -> Option<Fragment>;

    /// The rows that a recursive query's next step reads. It fails on a row that has grown too large.
    fn previous_step(&self, name: Fragment) -> Fragment;
}

pub(crate) trait Dialect: QueryDialect + Send + Sync {
    /// Reads a stored column, or the operator's expression, as the field's type.
    fn read(&self, stored: &ColumnSql<'_>) -> Fragment;

    /// The value in a form that sorts as its type does. See [`Column::needs_conversion`].
    fn converted(&self, value: &ColumnSql<'_>) -> Fragment;

    /// The start of the period in which the value falls in `zone`, or the number of its hour or weekday.
    fn bucket(&self, value: &ColumnSql<'_>, bucket: Bucket, zone: &TimeZone) -> Fragment;

    fn metric(&self, function: Function, value: &ColumnSql<'_>) -> Fragment;

    /// Interpolates between the two nearest values.
    fn percentile(&self, value: &ColumnSql<'_>, fraction: f64) -> Fragment;

    fn compare(&self, value: &ColumnSql<'_>, comparison: Comparison, to: &Literal) -> Fragment;

    fn one_of(&self, value: &ColumnSql<'_>, literals: &[Literal]) -> Fragment;

    /// Searches the value without regard to case. `folded` is already case-folded.
    fn matches(&self, value: &ColumnSql<'_>, how: TextMatch, folded: &str) -> Fragment;

    /// Tests that the column holds exactly this tenant or user, whatever its type or collation would treat as equal.
    fn holds_id(&self, value: &ColumnSql<'_>, id: &str) -> Fragment;

    /// Compares a reference with a key, as the database does when it checks a foreign key.
    fn refers_to(&self, reference: &ColumnSql<'_>, key: &ColumnSql<'_>) -> Fragment;

    /// Tests that a subquery of the form `SELECT 1 FROM …` finds a row.
    fn exists(&self, subquery: Fragment) -> Fragment;

    /// Tests that the stored value is not of its column's type.
    fn is_unreadable(&self, value: &ColumnSql<'_>) -> Fragment;

    /// A clause that ends a subquery, and keeps the database from moving outer conditions into it.
    fn optimization_barrier(&self) -> &'static str;

    /// Whether the database may compute a value to sort, group or join by before it has joined a row to its owner.
    fn evaluates_before_joins(&self) -> bool;

    fn has_lateral_joins(&self) -> bool;

    /// The select list of an outer query that casts the result's columns, which are named `o1`, `o2` and so on.
    /// `None` if the driver can fetch them as they are.
    fn outer_columns(&self, select: &Select) -> Option<Fragment>;

    /// A column of a select's result, which may be cut to the length that a result needs.
    fn result_column(&self, _select: &Select, _expr: &Expr, value: Fragment) -> Fragment {
        value
    }

    /// Whether `ORDER BY` takes `NULLS LAST`. If not, null is the smallest value.
    fn has_nulls_last(&self) -> bool {
        true
    }

    /// A value that was read from the column, to be compared with it.
    fn stored_value(&self, _column: &Column, value: RawValue) -> Fragment {
        parameter(value)
    }

    /// A text parameter, in a place where nothing else says what its type is.
    fn text_parameter(&self, value: Fragment) -> Fragment {
        sql!("CAST({value} AS {text})", value, text = CastType::Text)
    }

    /// Reads a whole stored value, in a form that [`Self::assigned_value`] can write back.
    fn read_exactly(&self, stored: &ColumnSql<'_>) -> Fragment;

    /// The expression that stores a value in a column.
    fn assigned_value(&self, column: &Column, value: &RawValue) -> Fragment;

    /// Like [`Self::refers_to`], but true for at least every row that the foreign key's action would reach.
    fn may_refer_to(&self, reference: &ColumnSql<'_>, key: &ColumnSql<'_>) -> Fragment;

    /// The words after `INSERT` or `UPDATE` that make a conflict fail the statement, with a space before them.
    fn fail_on_conflict(&self) -> &'static str;

    /// Without `RETURNING`, written rows are found again by their keys.
    fn has_returning(&self) -> bool {
        true
    }

    /// Whether every update gives its row another [`TableInfo::row_id`].
    fn changes_row_id_on_update(&self) -> bool {
        false
    }

    /// Whether an update of the table can leave out one of its rows, and still succeed.
    fn may_skip_rows(&self, _table: &TableInfo) -> bool {
        true
    }

    /// The words after `INSERT INTO table` that give each column its default.
    fn default_values(&self) -> &'static str {
        "DEFAULT VALUES"
    }
}

/// The id as an integer, if it is spelled exactly as that integer is. So `01` is not tenant `1`.
pub(crate) fn id_as_integer(id: &str) -> Option<i64> {
    id.parse::<i64>().ok().filter(|integer| integer.to_string() == id)
}
