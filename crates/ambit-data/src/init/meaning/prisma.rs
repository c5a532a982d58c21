//! Reads the enums of a Prisma schema, and the comments on its fields.

use std::collections::HashMap;

use regex::regex;

use super::{
    comments,
    source::{DeclaredEnum, Pairs},
};

/// `source` is all of the project's `.prisma` files, since a model may use an enum of another file.
pub(super) fn enums(source: &str) -> Vec<DeclaredEnum> {
    let blocks = regex!(r"(?ms)^\s*(enum|model)\s+(\w+)\s*\{(.*?)^\s*\}").captures_iter(source);
    let (enums, models): (Vec<_>, Vec<_>) =
        blocks.map(|block| block.extract::<3>().1).partition(|[kind, ..]| *kind == "enum");
    let enums = HashMap::<_, Pairs>::from_iter(enums.into_iter().map(|[_, name, body]| {
        (name, members(body).map(|member| (member.stored.into(), member.name.into())).collect())
    }));
    let of_model = |[_, name, body]: [&str; 3]| {
        let table = regex!(r#"@@map\((?:name:\s*)?"([^"]+)""#)
            .captures(body)
            .map_or(name.into(), |it| it[1].to_owned());
        Vec::from_iter(members(body).map(|field| DeclaredEnum {
            tables: vec![table.clone()],
            column: field.stored.into(),
            pairs: enums.get(field.kind).cloned().unwrap_or_else(|| comments::labels(&field.comment)),
        }))
    };
    models.into_iter().flat_map(of_model).filter(|declared| !declared.pairs.is_empty()).collect()
}

/// A field of a model, or a value of an enum.
struct Member<'s> {
    name: &'s str,
    /// Its name in the database.
    stored: &'s str,
    kind: &'s str,
    comment: String,
}

fn members(body: &str) -> impl Iterator<Item = Member<'_>> {
    let line = regex!(r"(?m)^((?:[ \t]*//.*\n)*)[ \t]*(\w+)[ \t]*([\w\[]*)(.*?)(//.*)?$");
    line.captures_iter(body).filter_map(|member| {
        let part = |number| member.get(number).map_or("", |part| part.as_str());
        let mapped = regex!(r#"@map\((?:name:\s*)?"([^"]+)""#).captures(part(4));
        let stored = mapped.map_or(member.get(2), |it| it.get(1))?.as_str();
        Some(Member { name: part(2), stored, kind: part(3), comment: [part(1), part(5)].concat() })
    })
}
