//! The schema in an agent's prompt, so that most questions need no call of `data_describe`.

use super::{joins::type_value, summary::meaning};
use crate::{catalog::Entity, plan::CatalogView};

/// About a thousand tokens.
const MAX_BYTES: usize = 4096;

/// The fullest form that fits: every field, or only the entities' names, or only their number.
pub(super) fn overview(view: CatalogView<'_>, entities: &[&Entity]) -> Option<String> {
    if entities.is_empty() {
        return None;
    }
    let mut size = 0;
    let lines = entities.iter().map(|entity| {
        let line = line(view, entity);
        size += line.len();
        (size <= MAX_BYTES).then_some(line)
    });
    let names = Vec::from_iter(entities.iter().map(|entity| entity.name.as_str())).join(", ");
    Some(match lines.collect::<Option<String>>() {
        Some(lines) => format!("The entities and their fields. `>` marks a reference.{lines}"),
        None if names.len() <= MAX_BYTES => {
            format!("The entities: {names}. Ask data_describe for their fields.")
        }
        None => format!(
            "There are {} entities. Find those that you need with data_describe's `search`.",
            entities.len()
        ),
    })
}

fn line(view: CatalogView<'_>, entity: &Entity) -> String {
    let fields = view.fields(entity).map(|field| {
        let over_it = view
            .visible_relations(entity)
            .filter(|(relation, _)| matches!(&relation.link.pairs[..], [(here, _)] if *here == field.column));
        let target = String::from_iter(over_it.map(|(relation, target)| {
            let types = relation
                .link
                .only_if
                .iter()
                .map(|(column, code)| format!("[{}={}]", column.field_name(), type_value(column, code)));
            format!(">{}{}", target.name, String::from_iter(types))
        }));
        format!("{}{target}{}", field.column.field_name(), meaning(&field.column))
    });
    let measures = view.measures(entity).map(|(name, spec, _)| format!(" measure {name} = {};", spec.sql));
    let has_notes =
        entity.description.is_some() || view.fields(entity).any(|field| field.description.is_some());
    let notes = if has_notes { " has notes in data_describe" } else { "" };
    format!("\n{}({}){}{notes}", entity.name, Vec::from_iter(fields).join(","), String::from_iter(measures))
}
