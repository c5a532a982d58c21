//! Limit declarations say what is counted. The caps come from `[contract]`, or from the manifest's plans.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use ambit_core::{
    KeyPath, Problem,
    spelling::{find, hint},
    text::{quoted, quoted_list},
};

use super::{
    Contract,
    columns::{CREATED, KIND, TENANT},
    entities::meant_kind,
    manifest::{LimitDeclaration, Manifest, Period},
};
use crate::{
    Database, OperationSpec, Schema,
    catalog::{Fixed, Table, Tenancy, misfit},
    operation::Routine,
    quota::{Cap, Plans, Quota, Quotas},
    schema::{Column, TableInfo},
    value::{Kind, Literal},
};

impl Contract<'_> {
    /// A limit that has a cap and cannot be counted is an error, because creates would pass it unnoticed.
    pub(super) async fn quotas(
        &self,
        schema: &Schema,
        database: &dyn Database,
        problems: &mut Vec<Problem>,
    ) -> Quotas {
        let (at, declarations) = (KeyPath::of("contract"), &self.manifest.limit_declarations);
        let keys = || declarations.iter().map(|limit| limit.key.as_str());
        for key in self.spec.limits.keys().filter(|key| keys().all(|declared| declared != *key)) {
            let message = format!("the manifest declares no limit {}.{}", quoted(key), hint(key, keys()));
            problems.push(at.join("limits").join(key.as_str()).error(message));
        }
        let plans = self.plans(database).await.map_err(|found| problems.extend(found)).ok().flatten();
        let (mut all, agent) = (Vec::new(), &self.manifest.agent);
        let used = agent
            .entities
            .iter()
            .map(|entity| &entity.limit_key)
            .chain(agent.tools.iter().map(|tool| &tool.limit_key));
        for key in BTreeSet::from_iter(used.flatten())
            .into_iter()
            .filter(|key| keys().all(|declared| declared != *key))
        {
            let message = format!(
                "the manifest declares no limit {}, so that `limitKey` caps nothing.{}",
                quoted(key),
                hint(key, keys())
            );
            problems.extend(self.spec.allow_server_writes.then(|| at.warning(message)));
        }
        for limit in declarations {
            let of_plans =
                plans.iter().flat_map(|plans| plans.caps.values()).filter_map(|caps| caps.get(&limit.key));
            let (caps, key) =
                (Vec::from_iter(of_plans.chain(self.spec.limits.get(&limit.key))), quoted(&limit.key));
            if caps.is_empty() && plans.is_none() && self.spec.allow_server_writes {
                problems.push(
                    at.warning(format!("the limit {key} has no cap; give it one in `limits`, or set `plan`")),
                );
            }
            let lacking =
                plans.iter().flat_map(|plans| &plans.caps).filter(|(_, caps)| !caps.contains_key(&limit.key));
            let lacking = BTreeSet::from_iter(lacking.map(|(plan, _)| plan));
            if !lacking.is_empty() && !self.spec.limits.contains_key(&limit.key) {
                problems.push(
                    at.warning(format!("the limit {key} has no cap under the plan {}", quoted_list(lacking))),
                );
            }
            if caps.iter().any(|cap| matches!(cap, Cap::AtMost(_))) {
                let quota = self
                    .quota(limit, schema, database)
                    .await
                    .map_err(|why| format!("the limit {key} cannot be counted: {why}"));
                all.extend(quota.map(Arc::new).map_err(|why| problems.push(at.error(why))));
            }
        }
        Quotas { all, plans: plans.map(Arc::new) }
    }

    async fn plans(&self, database: &dyn Database) -> Result<Option<Plans>, Vec<Problem>> {
        let (Some(sql), at) = (&self.spec.plan, KeyPath::of("contract").join("plan")) else {
            return Ok(None);
        };
        let lookup = Routine::check(&OperationSpec::lookup(sql), database, &at).await?;
        if lookup.columns.len() != 1 {
            return Err(vec![at.error("select one column, which holds the id of the tenant's plan")]);
        }
        Ok(Some(Plans {
            lookup: lookup.into(),
            caps: self.manifest.caps().map_err(|why| vec![at.error(why)])?,
        }))
    }

    async fn quota(
        &self,
        limit: &LimitDeclaration,
        schema: &Schema,
        database: &dyn Database,
    ) -> Result<Quota, String> {
        let (table, tenant) = self.manifest.counted_by(limit, schema)?;
        let column = |name: &str| meant(table, name).ok_or_else(|| table.why_no_column(name));
        let month = match limit.period {
            Period::Total => None,
            Period::Month => {
                let created = column(CREATED)?;
                let is_untyped = created.native.is_none();
                if created.kind != Kind::Timestamp
                    || (is_untyped && misfit(database, &table.name, &created).await.is_some())
                {
                    return Err(format!("{} does not hold timestamps", quoted(&created.name)));
                }
                Some(created)
            }
            Period::Unknown => return Err("its `period` is neither `month` nor `total`".into()),
        };
        let of_kind =
            |kind: &String| Ok::<_, String>((column(KIND)?, Fixed::Equals(Literal::Text(kind.clone()))));
        let tenancy = Tenancy::Column(column(tenant)?);
        let rows =
            Table::new(table, tenancy, limit.kind_filter.iter().map(of_kind).collect::<Result<_, _>>()?);
        Ok(Quota {
            key: limit.key.clone(),
            rows: rows.into(),
            month,
            cap: self.spec.limits.get(&limit.key).copied(),
        })
    }
}

impl Manifest {
    /// The table that a limit counts, and its tenant's column. The entities that name the limit know best.
    fn counted_by<'a>(
        &'a self,
        limit: &LimitDeclaration,
        schema: &'a Schema,
    ) -> Result<(&'a TableInfo, &'a str), String> {
        let on_table = self
            .agent
            .entities
            .iter()
            .filter(|entity| [&entity.data.table, &entity.data.qualified()].contains(&&limit.table));
        let (naming, others): (Vec<_>, Vec<_>) =
            on_table.partition(|entity| entity.limit_key.as_ref() == Some(&limit.key));
        let mut candidates =
            if naming.is_empty() { others } else { naming }.into_iter().filter_map(|entity| {
                let table = entity.data.table_in(schema)?;
                Some((table, entity.column(entity.data.tenant_column()?, table)?.name.as_str()))
            });
        let Some((table, tenant)) = candidates.next() else {
            let table =
                schema.table(&limit.table).or_else(|| schema.table(limit.table.strip_prefix("public.")?));
            return table.map(|table| (table, TENANT)).ok_or_else(|| schema.why_no_table(&limit.table));
        };
        match candidates.all(|(other, column)| other.name == table.name && column == tenant) {
            true => Ok((table, tenant)),
            false => Err(format!(
                "the entities on {} differ in schema or tenant column; give one of them its `limitKey`",
                quoted(&limit.table)
            )),
        }
    }

    /// See [`crate::Catalog::stamps`]. No month would count a row without its time.
    pub(super) fn stamps(&self, schema: &Schema) -> HashMap<String, Arc<Column>> {
        let counted =
            self.limit_declarations.iter().filter_map(|limit| Some(self.counted_by(limit, schema).ok()?.0));
        let tables =
            self.agent.entities.iter().filter_map(|entity| entity.data.table_in(schema)).chain(counted);
        let stamp = |table: &TableInfo| {
            let is_unfilled = |created: &Arc<Column>| {
                created.kind == Kind::Timestamp
                    && !table.defaulted.contains(&created.name)
                    && !table.generated.contains(&created.name)
            };
            Some((table.name.clone(), meant(table, CREATED).filter(is_unfilled)?))
        };
        tables.filter_map(stamp).collect()
    }
}

fn meant(table: &TableInfo, name: &str) -> Option<Arc<Column>> {
    let column = find(name, table.columns.iter(), |column| &column.name)?;
    Some(Arc::new(Column { kind: meant_kind(column, None).unwrap_or(column.kind), ..column.clone() }))
}
