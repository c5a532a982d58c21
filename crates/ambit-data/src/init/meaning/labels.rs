//! Chooses a column's labels from the sources that have some.

use std::collections::HashSet;

use super::{checks, comments, project::Project, source::Pairs};
use crate::{
    init::survey::SurveyedTable,
    schema::{Column, NativeType},
    value::{Code, Kind, Labels, MAX_LABELS},
};

/// From the first source that has labels which fit the column: the app's code, a comment or a check constraint.
pub(in crate::init) fn labels(
    table: &SurveyedTable<'_>,
    column: &Column,
    project: &Project,
) -> Option<Pairs> {
    let checks = &table.definitions.checks;
    let comment = table.info.column_descriptions.get(&column.name).map(String::as_str);
    let comment = comment.or_else(|| comments::in_create_table(checks.first()?, &column.name));
    let fits = |pairs: &Pairs| fit(pairs, column).is_some();
    (project.labels(table.info, column).filter(fits))
        .or_else(|| comment.map(comments::labels).filter(fits))
        .or_else(|| checks::allowed_values(checks, &column.name).filter(fits))
}

fn fit(pairs: &Pairs, column: &Column) -> Option<Labels> {
    let are_numbers = pairs.iter().all(|(code, _)| code.parse::<i64>().is_ok());
    let code = |text: &String| match (column.kind, &column.native) {
        (Kind::Integer, _) => text.parse().ok().map(Code::Integer),
        // Positions in a list are not what a text column stores.
        (Kind::Text, None | Some(NativeType::Text { .. })) => {
            (!are_numbers).then(|| Code::Text(text.clone()))
        }
        // Tools already tell an enum's values, so only other names for them are worth having.
        (_, Some(NativeType::Enum { labels, .. })) if pairs.iter().any(|(code, label)| code != label) => {
            labels.contains(text).then(|| Code::Text(text.clone()))
        }
        _ => None,
    };
    let are_distinct = HashSet::<_>::from_iter(pairs.iter().map(|(code, _)| code)).len() == pairs.len();
    let coded: Option<_> = pairs.iter().map(|(text, label)| Some((code(text)?, label.clone()))).collect();
    Labels::new(coded.filter(|_| are_distinct && (2..=MAX_LABELS).contains(&pairs.len()))?).ok()
}
