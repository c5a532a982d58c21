//! Limit declarations say what is counted. The caps come from `[contract]`, or from the manifest's plans.

use std::sync::Arc;

use ambit_core::{
    KeyPath, Problem,
    spelling::{find, hint},
    text::quoted,
};

use super::{
    Contract,
    columns::{CREATED, KIND},
    entities::meant_kind,
    manifest::{LimitDeclaration, Period},
};
use crate::{
    Database, OperationSpec, Schema,
    catalog::{Fixed, Table, Tenancy},
    operation::Routine,
    quota::{Cap, Month, Plans, Quota, Quotas},
    schema::Column,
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
        let mut all = Vec::new();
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
            if caps.iter().any(|cap| matches!(cap, Cap::AtMost(_))) {
                let quota = self
                    .quota(limit, schema)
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

    fn quota(&self, limit: &LimitDeclaration, schema: &Schema) -> Result<Quota, String> {
        let mut entities = self.manifest.agent.entities.iter().map(|entity| &entity.data);
        let data = entities.find(|data| data.table == limit.table || data.qualified() == limit.table);
        let table = data.and_then(|data| data.table_in(schema)).or_else(|| schema.table(&limit.table));
        let table = table.ok_or_else(|| schema.why_no_table(&limit.table))?;
        let column = |name: &str| {
            let column = find(name, table.columns.iter(), |column| &column.name)
                .ok_or_else(|| table.why_no_column(name))?;
            Ok::<_, String>(Arc::new(Column {
                kind: meant_kind(column, None).unwrap_or(column.kind),
                ..column.clone()
            }))
        };
        let month = match limit.period {
            Period::Total => None,
            Period::Month => match column(CREATED)? {
                column if column.kind == Kind::Timestamp => {
                    Some(Month { is_defaulted: table.defaulted.contains(&column.name), column })
                }
                column => return Err(format!("{} is no timestamp", quoted(&column.name))),
            },
            Period::Unknown => return Err("its `period` is neither `month` nor `total`".into()),
        };
        let of_kind =
            |kind: &String| Ok::<_, String>((column(KIND)?, Fixed::Equals(Literal::Text(kind.clone()))));
        let rows = Table {
            name: table.name.clone(),
            quoted: table.quoted.clone(),
            is_view: table.is_view,
            tenancy: Tenancy::Column(column(
                data.and_then(|data| data.tenant_column()).unwrap_or("tenant_id"),
            )?),
            filter: limit.kind_filter.iter().map(of_kind).collect::<Result<_, _>>()?,
            indexed: table.indexed.clone(),
        };
        Ok(Quota {
            key: limit.key.clone(),
            rows: rows.into(),
            month,
            cap: self.spec.limits.get(&limit.key).copied(),
        })
    }
}
