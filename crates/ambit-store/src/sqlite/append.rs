//! Writes one append, inside the transaction of its batch.

use rusqlite::Connection;

use super::{
    calls::{self, CompactRun, uuid_of},
    runs,
    usage::count_usage,
};
use crate::{
    error::StoreError,
    journal::{Append, RunHeader, StoredRun},
};

pub(super) struct PreparedAppend {
    pub(super) append: Append,
    /// Computed by the caller's thread, so that the one thread that writes has less to do.
    compact: Option<CompactRun>,
}

pub(super) enum Written {
    Stored,
    Conflict,
}

impl PreparedAppend {
    pub(super) fn new(append: Append) -> Self {
        // Conversations are listed through the table `runs`.
        let may_be_compact = append.conversation_position.is_none() && !append.erases;
        let compact = may_be_compact.then(|| CompactRun::of(&append.header, &[&append.segment])).flatten();
        Self { append, compact }
    }

    pub(super) fn is_compact(&self) -> bool {
        self.compact.is_some()
    }

    /// A conflict writes nothing, and does not affect the rest of the batch. Any other failure fails the whole batch.
    pub(super) fn write(&self, connection: &Connection) -> Result<Written, StoreError> {
        let Append { header, erases, requests, conversation_position, notices, usage, .. } = &self.append;
        if self.is_taken(connection)? || !self.store_segment(connection)? {
            return Ok(Written::Conflict);
        }
        let run = header.run.as_str();
        if let Some(at) = conversation_position {
            let message = (at.conversation, at.position.cast_signed(), run);
            connection.prepare_cached("INSERT INTO messages VALUES (?, ?, ?)")?.execute(message)?;
        }
        for request in requests {
            let request = (request.key, request.fingerprint, run);
            connection.prepare_cached("INSERT INTO requests VALUES (?, ?, ?)")?.execute(request)?;
        }
        for notice in notices {
            connection
                .prepare_cached("INSERT INTO notices VALUES (?, ?, 0, 0)")?
                .execute(notice.to_stored())?;
        }
        if let Some(usage) = usage {
            count_usage(connection, header, usage)?;
        }
        if *erases {
            connection.prepare_cached("DELETE FROM payloads WHERE run = ?")?.execute([run])?;
        }
        Ok(Written::Stored)
    }

    /// Whether another append has used one of its idempotency keys, its place in a conversation, or a new run's id.
    fn is_taken(&self, connection: &Connection) -> rusqlite::Result<bool> {
        let Append { header, segment, requests, conversation_position, .. } = &self.append;
        for request in requests {
            if connection.prepare_cached("SELECT 1 FROM requests WHERE key = ?")?.exists([request.key])? {
                return Ok(true);
            }
        }
        if let Some(at) = conversation_position
            && connection
                .prepare_cached("SELECT 1 FROM messages WHERE conversation = ? AND position = ?")?
                .exists((at.conversation, at.position.cast_signed()))?
        {
            return Ok(true);
        }
        let find_run = "SELECT 1 FROM runs WHERE id = ? UNION ALL SELECT 1 FROM calls WHERE is_erased IN (0, 1) AND uuid = ?";
        Ok(segment.first == 0
            && connection.prepare_cached(find_run)?.exists((header.run.as_str(), uuid_of(&header.run)))?)
    }

    /// `false` if the run's length is not the expected one.
    fn store_segment(&self, connection: &Connection) -> Result<bool, StoreError> {
        let Append { header, segment, .. } = &self.append;
        if let Some(compact) = &self.compact {
            compact.insert(connection, header, segment.payloads.as_deref())?;
            return Ok(true);
        }
        if runs::add_segment(connection, header, segment)? {
            return Ok(true);
        }
        match calls::load(connection, &header.run) {
            Ok(Some(call)) if call.header.length == segment.first => {
                self.extend(connection, &call).map(|()| true)
            }
            Ok(_) | Err(StoreError::Damaged { .. }) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// An erased call stays one row, so that retention shrinks the journal. Any other append makes it an ordinary run.
    fn extend(&self, connection: &Connection, call: &StoredRun) -> Result<(), StoreError> {
        let Append { header, segment, erases, .. } = &self.append;
        let segments = Vec::from_iter(call.segments.iter().chain([segment]));
        calls::delete(connection, &header.run)?;
        if *erases && let Some(compact) = CompactRun::of(header, &segments) {
            return Ok(compact.insert(connection, header, None)?);
        }
        let ends = segments.iter().skip(1).map(|next| next.first).chain([header.length]);
        for (segment, length) in segments.iter().zip(ends) {
            runs::add_segment(connection, &RunHeader { length, ..header.clone() }, segment)?;
        }
        Ok(())
    }
}
