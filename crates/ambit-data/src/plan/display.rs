//! What a preview needs in order to show an entity's rows to people: their titles, and those of the rows that they
//! refer to.

use std::sync::Arc;

use ambit_core::{Audience, Resource};
use ambit_engine::RestrictedField;
use serde_json::Value;

use super::{
    request::{Conditions, QueryRequest},
    select::{Expr, Operand, ResultColumn, Select},
    view::CatalogView,
};
use crate::{
    catalog::{Entity, Relation, Title},
    schema::Column,
    value::Code,
};

pub(crate) struct EntityDisplay {
    pub(crate) title: Option<Arc<Title>>,
    pub(crate) references: Vec<TitledReference>,
    pub(crate) restricted: Vec<RestrictedField>,
}

/// A field that refers to a row which has a title.
pub(crate) struct TitledReference {
    pub(crate) field: Arc<Column>,
    /// See [`Link::only_if`](crate::catalog::Link::only_if).
    pub(crate) only_if: Arc<[(Arc<Column>, Code)]>,
    pub(crate) title: Arc<Title>,
    /// The column that it refers to.
    pub(crate) key: Arc<Column>,
    /// Selects the title's fields, and then `key`.
    pub(crate) select: Select,
    pub(crate) outputs: Vec<ResultColumn>,
    /// Who may read every row that it can refer to.
    pub(crate) audience: Audience,
}

impl<'a> CatalogView<'a> {
    /// `may_read` says whether the rules allow a `data_query` with these arguments.
    pub(crate) fn display(
        self,
        entity: &'a Entity,
        may_read: impl Fn(&Value, &Resource) -> bool,
    ) -> EntityDisplay {
        let references = self.relations(entity).filter_map(|relation| {
            let target = self.catalog.entities.get(&relation.target)?;
            let reference = self.titled_reference(entity, relation, target)?;
            let query =
                QueryRequest::for_rules(&relation.target, reference.title.fields(), &Conditions::default());
            (target.scopes.read.is_subset(self.scopes) && may_read(&query, &target.name)).then_some(reference)
        });
        let references = Vec::from_iter(references);
        let restricted = |column: &Column, roles: &Audience, is_shown_only| RestrictedField {
            name: column.field_name().into(),
            roles: roles.clone(),
            entity: None,
            is_shown_only,
        };
        let values = self.fields(entity).map(|field| restricted(&field.column, &field.audience, false));
        let titles = references.iter().map(|it| restricted(&it.field, &it.audience, true));
        let restricted = values.chain(titles).filter(|field| !field.roles.is_everyone()).collect();
        EntityDisplay { title: entity.title_open_to_all(), references, restricted }
    }

    fn titled_reference(
        self,
        entity: &Entity,
        relation: &Relation,
        target: &'a Entity,
    ) -> Option<TitledReference> {
        let title = target.title_open_to_all()?;
        // The select is confined to the tenant, so a tenant column in the key adds nothing.
        let pairs = relation.link.pairs.iter().filter(|(here, _)| Some(here) != entity.table.tenant_column());
        let [(field, key)] = Vec::from_iter(pairs)[..] else { return None };
        let named =
            self.fields(target).filter(|it| title.fields().any(|name| name == it.column.field_name()));
        let named = Vec::from_iter(named.map(|field| Operand::root(&field.column)));
        let output = |operand: &Operand| ResultColumn {
            name: operand.column.field_name().into(),
            format: self.format(operand),
        };
        Some(TitledReference {
            field: field.clone(),
            only_if: relation.link.only_if.clone(),
            outputs: named.iter().map(output).collect(),
            select: Select {
                columns: named.into_iter().chain([Operand::stored(key)]).map(Expr::Stored).collect(),
                ..Select::first(target.table.clone(), Vec::new())
            },
            key: key.clone(),
            title,
            audience: Audience::of_all([&target.table.row_audience(), &relation.audience]),
        })
    }
}
