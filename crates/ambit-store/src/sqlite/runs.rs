//! The tables `runs`, `events` and `payloads`, which hold every run that is not in `calls`.

use ambit_core::{Digest, RunId, TenantId};
use rusqlite::{Connection, OptionalExtension, Row, params};

use crate::{
    error::{Damage, StoreError},
    journal::{DriverId, RunHeader, Segment, StoredRun},
    keys::KeyId,
};

/// Stores a run's first segment, or a further one. `false` if the run's length is not `segment.first`.
pub(super) fn add_segment(
    connection: &Connection,
    header: &RunHeader,
    segment: &Segment,
) -> rusqlite::Result<bool> {
    let run = header.run.as_str();
    let first = segment.first.cast_signed();
    let values = params![
        run,
        header.tenant.as_ref().map(TenantId::as_str),
        header.owner,
        header.status.to_string(),
        header.length.cast_signed(),
        header.chain.as_bytes(),
        header.driver.map(|driver| driver.0),
        header.due_ms,
        header.key.0,
        header.tag,
        first,
    ];
    let update =
        "UPDATE runs SET (status, length, chain, driver, due_ms, key, tag) = (?4, ?5, ?6, ?7, ?8, ?9, ?10)
                  WHERE id = ?1 AND length = ?11";
    if first == 0 {
        connection
            .prepare_cached("INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?
            .execute(&values[..10])?;
    } else if connection.prepare_cached(update)?.execute(values)? == 0 {
        return Ok(false);
    }
    connection.prepare_cached("INSERT INTO events VALUES (?, ?, ?)")?.execute((
        run,
        first,
        &segment.events,
    ))?;
    if let Some(sealed) = &segment.payloads {
        connection.prepare_cached("INSERT INTO payloads VALUES (?, ?, ?)")?.execute((run, first, sealed))?;
    }
    Ok(true)
}

pub(super) fn load(snapshot: &Connection, run: &RunId, from: u64) -> Result<Option<StoredRun>, StoreError> {
    let header = snapshot
        .prepare_cached(
            "SELECT tenant, owner, status, length, chain, driver, due_ms, key, tag FROM runs WHERE id = ?",
        )?
        .query_row([run.as_str()], |row| Ok(read_header(run, row)))
        .optional()?;
    let Some(header) = header else { return Ok(None) };
    let header =
        header.ok_or_else(|| StoreError::Damaged { run: run.clone(), damage: Damage::ForgedHeader })?;
    let segments = snapshot
        .prepare_cached(
            "SELECT first, CAST(lines AS BLOB), sealed FROM events LEFT JOIN payloads USING (run, first)
             WHERE run = ? AND first >= ? ORDER BY first",
        )?
        .query_map((run.as_str(), from.try_into().unwrap_or(i64::MAX)), |row| {
            // Invalid UTF-8 is passed on, so that the chain check reports which run is damaged.
            let events = String::from_utf8_lossy(&row.get::<_, Vec<u8>>(1)?).into_owned();
            Ok(Segment { first: row.get::<_, i64>(0)?.cast_unsigned(), events, payloads: row.get(2)? })
        })?
        .collect::<Result<_, _>>()?;
    Ok(Some(StoredRun { header, segments }))
}

fn read_header(run: &RunId, row: &Row<'_>) -> Option<RunHeader> {
    Some(RunHeader {
        run: run.clone(),
        tenant: row.get::<_, Option<String>>(0).ok()?.map(TenantId::try_from).transpose().ok()?,
        owner: row.get(1).ok()?,
        status: row.get::<_, String>(2).ok()?.parse().ok()?,
        length: row.get::<_, i64>(3).ok()?.cast_unsigned(),
        chain: Digest::from_bytes(row.get(4).ok()?),
        driver: row.get::<_, Option<_>>(5).ok()?.map(DriverId),
        due_ms: row.get(6).ok()?,
        key: KeyId(row.get(7).ok()?),
        tag: row.get(8).ok()?,
    })
}
