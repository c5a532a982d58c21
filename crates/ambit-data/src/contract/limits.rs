//! Turns a contract's limits into quotas. The manifest declares what is counted. The caps come from `[contract]`, or
//! from the manifest's billing plans.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use ambit_core::{
    KeyPath,
    spelling::{find, hint},
    text::{quoted, quoted_list},
};

use super::{
    Contract,
    columns::{CREATED, KIND},
    entities::intended_kind,
    manifest::{Entity, LimitDeclaration, Manifest, Period, TENANT},
};
use crate::{
    catalog::{
        Cap, CheckedOperation, Findings, Plans, Quota, Quotas, RowFilter, Table, Tenancy, UnenforceableQuota,
    },
    check::{OperationError, type_hint},
    config::OperationSpec,
    error::{DatabaseError, Rejection},
    execute::Database,
    schema::{Column, Schema, TableInfo},
    value::{Kind, Literal},
};

impl Contract<'_> {
    /// If a limit has a cap and the schema does not let it be counted, the creates that it covers are refused.
    pub(super) async fn quotas(
        &self,
        schema: &Schema,
        database: &dyn Database,
        findings: &mut Findings,
    ) -> Result<Quotas, DatabaseError> {
        let at = KeyPath::of("contract");
        self.check_limit_keys(findings);
        let mut quotas = Quotas::default();
        match self.plans(database).await {
            Ok(plans) => quotas.plans = plans.map(Arc::new),
            Err(OperationError::Mistakes(found)) => findings.problems.extend(found),
            Err(OperationError::Mismatch(mismatch)) => {
                findings.mismatches.push(mismatch);
                for limit in &self.manifest.limit_declarations {
                    let why = "the tenant's plan cannot be looked up";
                    quotas.unenforceable.push(self.manifest.unenforceable(limit, why, schema, findings));
                }
                return Ok(quotas);
            }
            Err(OperationError::Database(error)) => return Err(error),
        }
        for limit in &self.manifest.limit_declarations {
            let key = quoted(&limit.key);
            let plans = || quotas.plans.iter().flat_map(|plans| &plans.caps);
            let own_cap = self.spec.limits.get(&limit.key);
            let caps = Vec::from_iter(plans().filter_map(|(_, caps)| caps.get(&limit.key)).chain(own_cap));
            if caps.is_empty() && quotas.plans.is_none() && self.spec.allow_server_writes {
                let why = format!("the limit {key} has no cap; give it one in `limits`, or set `plan`");
                findings.problems.push(at.warning(why));
            }
            let lacking = plans().filter(|(_, caps)| !caps.contains_key(&limit.key)).map(|(plan, _)| plan);
            let lacking = BTreeSet::from_iter(lacking);
            if !lacking.is_empty() && own_cap.is_none() {
                let why = format!("the limit {key} has no cap under the plan {}", quoted_list(lacking));
                findings.problems.push(at.warning(why));
            }
            if !caps.iter().any(|cap| matches!(cap, Cap::AtMost(_))) {
                continue;
            }
            let uncounted = |why: &str| format!("the limit {key} cannot be counted: {why}");
            match self.quota(limit, schema, database).await {
                Ok(quota) => quotas.all.push(quota.into()),
                Err(Rejection::Mistake(why)) => findings.mistake(&at, uncounted(&why)),
                Err(Rejection::Mismatch(why)) => {
                    findings.mismatch(&at, uncounted(&why));
                    quotas.unenforceable.push(self.manifest.unenforceable(limit, &why, schema, findings));
                }
            }
        }
        Ok(quotas)
    }

    /// Reports each key in `limits`, and each `limitKey`, that the manifest does not declare.
    fn check_limit_keys(&self, findings: &mut Findings) {
        let at = KeyPath::of("contract");
        let declared = || self.manifest.limit_declarations.iter().map(|limit| limit.key.as_str());
        let is_unknown = |key: &&String| declared().all(|known| known != *key);
        for key in self.spec.limits.keys().filter(is_unknown) {
            let message = format!("the manifest declares no limit {}.{}", quoted(key), hint(key, declared()));
            findings.mistake(&at.join("limits").join(key.as_str()), message);
        }
        let of_entities = self.manifest.agent.entities.iter().map(|entity| &entity.limit_key);
        let used = of_entities.chain(self.manifest.agent.tools.iter().map(|tool| &tool.limit_key));
        for key in BTreeSet::from_iter(used.flatten().filter(is_unknown)) {
            let hint = hint(key, declared());
            let message = format!(
                "the manifest declares no limit {}, so that `limitKey` caps nothing.{hint}",
                quoted(key)
            );
            findings.problems.extend(self.spec.allow_server_writes.then(|| at.warning(message)));
        }
    }

    async fn plans(&self, database: &dyn Database) -> Result<Option<Plans>, OperationError> {
        let Some(sql) = &self.spec.plan else { return Ok(None) };
        let at = KeyPath::of("contract").join("plan");
        let lookup = CheckedOperation::check(&OperationSpec::lookup(sql), database, &at).await?;
        if lookup.columns.len() != 1 {
            let why = "select one column, which holds the id of the tenant's plan";
            return Err(OperationError::Mismatch(at.error(why)));
        }
        let caps = self.manifest.caps().map_err(|why| OperationError::Mistakes(vec![at.error(why)]))?;
        Ok(Some(Plans { lookup: lookup.into(), caps }))
    }

    async fn quota(
        &self,
        limit: &LimitDeclaration,
        schema: &Schema,
        database: &dyn Database,
    ) -> Result<Quota, Rejection> {
        let (table, tenant) = self.manifest.counted_by(limit, schema).map_err(Rejection::Mismatch)?;
        let column =
            |name: &str| intended(table, name).ok_or_else(|| Rejection::Mismatch(table.why_no_column(name)));
        let month = match limit.period {
            Period::Total => None,
            Period::Month => {
                let created = column(CREATED)?;
                let is_untyped = created.native.is_none();
                if created.kind != Kind::Timestamp
                    || (is_untyped && type_hint(database, &table.sql_name, &created).await.is_some())
                {
                    return Err(Rejection::Mismatch(format!(
                        "{} does not hold timestamps",
                        quoted(&created.name)
                    )));
                }
                Some(created)
            }
            Period::Unknown => {
                return Err(Rejection::Mistake("its `period` is neither `month` nor `total`".into()));
            }
        };
        let of_kind = |kind: &String| {
            Ok::<_, Rejection>((column(KIND)?, RowFilter::Equals(Literal::Text(kind.clone()))))
        };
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
    fn entities_counted_by<'a>(&'a self, limit: &LimitDeclaration) -> impl Iterator<Item = &'a Entity> {
        let entities = self.agent.entities.iter();
        entities.filter(|entity| [&entity.data.table, &entity.data.qualified()].contains(&&limit.table))
    }

    fn unenforceable(
        &self,
        limit: &LimitDeclaration,
        why: &str,
        schema: &Schema,
        findings: &mut Findings,
    ) -> UnenforceableQuota {
        let name = format!("creating rows under the limit {}", quoted(&limit.key));
        findings.leave_out(name, why);
        let of_entities = self.entities_counted_by(limit).filter_map(|entity| entity.data.table_in(schema));
        let tables = of_entities.chain(limit.table_in(schema)).map(|table| table.name.clone());
        UnenforceableQuota { key: limit.key.clone(), tables: tables.collect() }
    }
    /// The table that a limit counts, and its tenant column. Entities whose `limitKey` names the limit take precedence.
    fn counted_by<'a>(
        &'a self,
        limit: &LimitDeclaration,
        schema: &'a Schema,
    ) -> Result<(&'a TableInfo, &'a str), String> {
        let (naming, others): (Vec<_>, Vec<_>) =
            self.entities_counted_by(limit).partition(|entity| entity.limit_key.as_ref() == Some(&limit.key));
        let mut candidates =
            if naming.is_empty() { others } else { naming }.into_iter().filter_map(|entity| {
                let table = entity.data.table_in(schema)?;
                Some((table, entity.column(entity.data.tenant_column()?, table)?.name.as_str()))
            });
        let Some((table, tenant)) = candidates.next() else {
            let table = limit.table_in(schema);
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

    /// See [`crate::catalog::Catalog::creation_time_columns`]. A monthly quota would never count a row without its time.
    pub(super) fn creation_time_columns(&self, schema: &Schema) -> HashMap<String, Arc<Column>> {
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
            Some((table.name.clone(), intended(table, CREATED).filter(is_unfilled)?))
        };
        tables.filter_map(stamp).collect()
    }
}

impl LimitDeclaration {
    fn table_in<'s>(&self, schema: &'s Schema) -> Option<&'s TableInfo> {
        schema.table(&self.table).or_else(|| schema.table(self.table.strip_prefix("public.")?))
    }
}

fn intended(table: &TableInfo, name: &str) -> Option<Arc<Column>> {
    let column = find(name, table.columns.iter(), |column| &column.name)?;
    Some(Arc::new(Column { kind: intended_kind(column, None).unwrap_or(column.kind), ..column.clone() }))
}
