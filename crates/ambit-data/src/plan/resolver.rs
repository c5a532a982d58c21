//! Resolves the fields and paths in a request, among those that the caller may see.

use ambit_core::{
    Error, ErrorCode, Reason, Resource,
    policy::Denial,
    spelling::{find, folded},
    text::quoted,
};

use super::{
    limit::at_most,
    select::{Join, Operand, Select},
    view::{CatalogView, unknown},
};
use crate::{
    catalog::{Entity, Relation},
    value::Format,
};

const UNKNOWN_FIELD: Reason = Reason::new(ErrorCode::BadRequest, "unknown_field");
const MAX_PATH_DEPTH: usize = 8;
const MAX_JOINS: usize = 24;
const MAX_NAME_BYTES: usize = 1024;

impl<'a> CatalogView<'a> {
    /// Plans a call that starts from one entity, and also returns every entity that the call touches.
    pub(crate) fn plan_from<T>(
        self,
        root: &'a Entity,
        plan: impl FnOnce(&mut Resolver<'a>) -> Result<T, Error>,
    ) -> Result<(T, Vec<Resource>), Error> {
        let mut resolver = Resolver { view: self, root, joins: Vec::new() };
        let planned = plan(&mut resolver).map_err(|error| resolver.hide_if_denied(error))?;
        Ok((planned, resolver.resources()))
    }

    pub(super) fn format(self, operand: &Operand) -> Format {
        operand.column.format(&self.catalog.time_zone, self.zone)
    }
}

/// Resolves the fields of one request, and collects the joins that they need.
pub(crate) struct Resolver<'a> {
    pub(super) view: CatalogView<'a>,
    pub(crate) root: &'a Entity,
    joins: Vec<(usize, &'a Relation, &'a Entity)>,
}

impl<'a> Resolver<'a> {
    /// Every entity that has been touched, the root first.
    fn resources(&self) -> Vec<Resource> {
        let mut resources = vec![self.root.name.clone()];
        for (_, _, entity) in &self.joins {
            if !resources.contains(&entity.name) {
                resources.push(entity.name.clone());
            }
        }
        resources
    }

    /// An error about an entity that the rules deny would reveal something about it, so the denial replaces it.
    fn hide_if_denied(&self, error: Error) -> Error {
        let withheld = self.resources().into_iter().find(|resource| !(self.view.may_reach)(resource));
        withheld.map_or(error, |resource| Denial::NoRule(Some(resource)).to_error())
    }

    /// Finds a field or a path, and rewrites it to its canonical spelling.
    pub(super) fn field(&mut self, path: &mut String) -> Result<Operand, Error> {
        at_most(MAX_NAME_BYTES, path.len(), "bytes in a field's name")?;
        let mut source = 0;
        let mut entity = self.root;
        let mut rest = path.as_str();
        let mut canonical = String::new();
        for depth in 1.. {
            if let Some(field) = find(rest, self.view.fields(entity), |field| field.column.field_name()) {
                *path = canonical + field.column.field_name();
                return Ok(Operand { source, column: field.column.clone() });
            }
            // Names may contain dots themselves, so each dot is tried as the end of the relation's name.
            let step = rest.match_indices('.').find_map(|(dot, _)| {
                let relation = find(&rest[..dot], self.view.relations(entity), |relation| &relation.name)?;
                Some((relation, self.view.catalog.entities.get(&relation.target)?, &rest[dot + 1..]))
            });
            // As in SQL, a field may start with its own entity's name.
            let unqualified = rest
                .split_once('.')
                .filter(|(name, _)| depth == 1 && folded(name) == folded(entity.name.as_str()));
            let Some((relation, target, remainder)) = step else {
                let Some((_, own)) = unqualified else { break };
                rest = own;
                continue;
            };
            at_most(MAX_PATH_DEPTH, depth, "relations in a path")?;
            (source, entity, rest) = (self.join(source, relation, target)?, target, remainder);
            canonical.extend([&relation.name, "."]);
        }
        Err(self.unknown_field(entity, path, &canonical, rest))
    }

    fn join(&mut self, from: usize, relation: &'a Relation, target: &'a Entity) -> Result<usize, Error> {
        self.view.require(&target.scopes.read, target)?;
        let known = self.joins.iter().position(|join| join.0 == from && std::ptr::eq(join.1, relation));
        let position = known.unwrap_or_else(|| {
            self.joins.push((from, relation, target));
            self.joins.len() - 1
        });
        at_most(MAX_JOINS, self.joins.len(), "different relations")?;
        Ok(position + 1)
    }

    fn unknown_field(&self, entity: &'a Entity, typed: &str, walked: &str, rest: &str) -> Error {
        let view = self.view;
        let own = view.fields(entity).map(|field| field.column.field_name().to_owned());
        let related = view.visible_relations(entity).flat_map(|(relation, target)| {
            view.fields(target).map(move |field| format!("{}.{}", relation.name, field.column.field_name()))
        });
        let names: Vec<_> = own.chain(related).collect();
        let within = if walked.is_empty() { String::new() } else { format!(", in {}", quoted(typed)) };
        let message = format!("{} has no field {}{within}.", quoted(entity.name.as_str()), quoted(rest));
        unknown(UNKNOWN_FIELD, &message, rest, &names.iter().map(String::as_str).collect::<Vec<_>>())
    }

    /// A select over the tables that have been touched, with nothing else filled in.
    pub(super) fn select(&self, limit: usize) -> Select {
        let join = |(from, relation, target): &(usize, &Relation, &Entity)| Join {
            from: *from,
            link: relation.link.clone(),
            table: target.table.clone(),
        };
        Select {
            joins: self.joins.iter().map(join).collect(),
            limit,
            ..Select::first(self.root.table.clone(), Vec::new())
        }
    }
}

/// The error for an `orderBy` that names nothing in an aggregate's rows.
pub(super) fn unknown_output(typed: &str, outputs: &[&str]) -> Error {
    let message =
        format!("An aggregate is ordered by one of its metrics or groups, and {} is none.", quoted(typed));
    unknown(UNKNOWN_FIELD, &message, typed, outputs)
}
