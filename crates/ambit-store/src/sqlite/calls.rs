//! The table `calls`, where a run that ended in its first append is one compact row.
//!
//! The row has neither the run's length nor its hash chain. Both follow from its events, and its tag covers them.

use ambit_core::{Digest, RunId, TenantId, run::Chain};
use rusqlite::{Connection, OptionalExtension, Params, Row, params};

use super::template::SplitEvents;
use crate::{
    error::{Damage, StoreError},
    journal::{RunHeader, Segment, StoredRun},
    keys::KeyId,
};

/// The parts of a row that take work to compute.
pub(super) struct CompactRun {
    uuid: [u8; 16],
    events: SplitEvents,
    template_digest: Digest,
}

impl CompactRun {
    /// `None` unless the run has nothing more to do, and these are all of its events.
    pub(super) fn of(header: &RunHeader, segments: &[&Segment]) -> Option<Self> {
        let is_whole = segments.first()?.first == 0 && header.status.has_ended();
        if !is_whole || header.driver.is_some() || header.due_ms.is_some() {
            return None;
        }
        let events = SplitEvents::of(segments)?;
        Some(Self {
            uuid: uuid_of(&header.run)?,
            template_digest: Digest::of(&[events.template.as_bytes()]),
            events,
        })
    }

    pub(super) fn insert(
        &self,
        connection: &Connection,
        header: &RunHeader,
        sealed: Option<&[u8]>,
    ) -> rusqlite::Result<()> {
        let owner = find_or_insert(
            connection,
            ("SELECT number FROM owners WHERE tag = ?", [header.owner]),
            ("INSERT INTO owners VALUES (NULL, ?)", [header.owner]),
        )?;
        let digest = self.template_digest.as_bytes();
        let status = header.status.to_string();
        let template = find_or_insert(
            connection,
            (
                "SELECT number FROM templates WHERE digest = ? AND key = ? AND status = ?",
                (digest, header.key.0, &status),
            ),
            (
                "INSERT INTO templates VALUES (NULL, ?, ?, ?, ?)",
                (digest, header.key.0, &status, &self.events.template),
            ),
        )?;
        let tenant = header.tenant.as_ref().map(TenantId::as_str);
        let row = params![
            sealed.is_none(),
            self.uuid,
            tenant,
            owner,
            template,
            self.events.fills,
            sealed,
            header.tag
        ];
        connection.prepare_cached("INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?, ?, ?)")?.execute(row).map(drop)
    }
}

fn find_or_insert(
    connection: &Connection,
    (find, key): (&str, impl Params),
    (insert, row): (&str, impl Params),
) -> rusqlite::Result<i64> {
    let found = connection.prepare_cached(find)?.query_row(key, |row| row.get(0)).optional()?;
    found.map_or_else(|| connection.prepare_cached(insert)?.insert(row), Ok)
}

pub(super) fn uuid_of(run: &RunId) -> Option<[u8; 16]> {
    run.to_uuid().map(u128::to_be_bytes)
}

pub(super) fn delete(connection: &Connection, run: &RunId) -> rusqlite::Result<()> {
    let mut delete = connection.prepare_cached("DELETE FROM calls WHERE is_erased IN (0, 1) AND uuid = ?")?;
    delete.execute([uuid_of(run)]).map(drop)
}

pub(super) fn load(connection: &Connection, run: &RunId) -> Result<Option<StoredRun>, StoreError> {
    let found = connection
        .prepare_cached(
            "SELECT tenant, owners.tag, status, key, calls.tag, lines, fills, sealed, is_erased FROM calls
             LEFT JOIN owners ON owners.number = owner LEFT JOIN templates ON templates.number = template
             WHERE is_erased IN (0, 1) AND uuid = ?",
        )?
        .query_row([uuid_of(run)], |row| Ok(read(run, row)))
        .optional()?;
    let damaged = || StoreError::Damaged { run: run.clone(), damage: Damage::ForgedHeader };
    found.map(|stored| stored.ok_or_else(damaged)).transpose()
}

fn read(run: &RunId, row: &Row<'_>) -> Option<StoredRun> {
    let events = SplitEvents { template: row.get("lines").ok()?, fills: row.get("fills").ok()? };
    let mut segments = events.join()?;
    let sealed: Option<Vec<u8>> = row.get("sealed").ok()?;
    // Retention would pass over a row that only claims to be erased.
    if row.get("is_erased") != Ok(sealed.is_none()) {
        return None;
    }
    segments.first_mut()?.payloads = sealed;
    let lines = || segments.iter().flat_map(|segment| segment.events.split_terminator('\n'));
    let header = RunHeader {
        run: run.clone(),
        tenant: row.get::<_, Option<String>>(0).ok()?.map(TenantId::try_from).transpose().ok()?,
        owner: row.get(1).ok()?,
        status: row.get::<_, String>(2).ok()?.parse().ok()?,
        length: lines().count() as u64,
        chain: lines().fold(Chain::start(run), Chain::link).head(),
        driver: None,
        due_ms: None,
        key: KeyId(row.get(3).ok()?),
        tag: row.get(4).ok()?,
    };
    Some(StoredRun { header, segments })
}
