//! Writes one log line for each event: JSON, or plain text on a terminal.

use std::{
    fmt,
    io::{self, BufWriter, Stderr, Write},
    thread,
    time::Duration,
};

use ambit_core::text::{abridged, printable};
use jiff::Timestamp;
use serde::Serializer;
use serde_json::Value;
use tracing::{
    Event, Subscriber,
    field::{Field, Visit},
    span::{Attributes, Id},
};
use tracing_appender::non_blocking::NonBlocking;
use tracing_subscriber::{Layer, layer::Context, registry::LookupSpan};

use super::redact::{MASK, looks_secret, redacted};

const MAX_VALUE_BYTES: usize = 2048;
const USUAL_LINE_BYTES: usize = 512;
const PIPE_BUFFER_BYTES: usize = 4096;
const PAUSE_AFTER_WRITING: Duration = Duration::from_millis(5);
/// The only field that a log line inherits from the spans around it.
pub(super) const REQUEST_ID_FIELD: &str = "request_id";

pub(super) struct LogLayer {
    pub(super) writer: NonBlocking,
    pub(super) is_terminal: bool,
}

struct RequestId(String);

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for LogLayer {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let Some(span) = context.span(id) else { return };
        attributes.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            if field.name() == REQUEST_ID_FIELD {
                span.extensions_mut().replace(RequestId(format!("{value:?}")));
            }
        });
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let mut fields = Fields(Vec::with_capacity(event.metadata().fields().len() + 1));
        event.record(&mut fields);
        let mut spans = context.event_scope(event).into_iter().flatten();
        if let Some(id) = spans.find_map(|span| Some(span.extensions().get::<RequestId>()?.0.clone())) {
            fields.0.retain(|(name, _)| *name != REQUEST_ID_FIELD);
            fields.0.push((REQUEST_ID_FIELD, id.into()));
        }
        let level = event.metadata().level().as_str().to_ascii_lowercase();
        let mut line = Vec::with_capacity(USUAL_LINE_BYTES);
        // Neither the buffer nor the writer fails. The writer drops a line that it has no room for.
        let _ = match self.is_terminal {
            true => line.write_all(fields.into_text(&level).as_bytes()),
            false => fields.write_json(&mut line, level, event.metadata().target()),
        };
        line.push(b'\n');
        let _ = self.writer.clone().write_all(&line);
    }
}

/// Writes to standard error in batches that are small enough for a pipe to take atomically.
pub(super) struct BatchedStderr(BufWriter<Stderr>);

impl BatchedStderr {
    pub(super) fn new() -> Self {
        Self(BufWriter::with_capacity(PIPE_BUFFER_BYTES, io::stderr()))
    }
}

impl Write for BatchedStderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.write(line)
    }

    /// Pauses after writing, so that lines accumulate and do not each wake the writer's thread.
    fn flush(&mut self) -> io::Result<()> {
        let has_written = !self.0.buffer().is_empty();
        self.0.flush()?;
        thread::sleep(if has_written { PAUSE_AFTER_WRITING } else { Duration::ZERO });
        Ok(())
    }
}

struct Fields(Vec<(&'static str, Value)>);

impl Fields {
    fn write_json(self, line: &mut Vec<u8>, level: String, target: &str) -> io::Result<()> {
        let fixed =
            [("time", format!("{:.3}", Timestamp::now())), ("level", level), ("target", target.into())];
        let members = fixed.into_iter().map(|(name, text)| (name, text.into())).chain(self.0);
        Ok(serde_json::Serializer::new(line).collect_map(members)?)
    }

    fn into_text(self, level: &str) -> String {
        let (message, rest): (Vec<_>, Vec<_>) = self.0.iter().partition(|(name, _)| *name == "message");
        let message = message.first().and_then(|(_, text)| text.as_str()).unwrap_or_default();
        let rest: String = rest.iter().map(|(name, value)| format!(" {name}={value}")).collect();
        printable(&format!("{level}: {message}{rest}")).into_owned()
    }

    fn put(&mut self, field: &Field, value: impl Into<Value>) {
        self.0.push((field.name(), if looks_secret(field.name()) { MASK.into() } else { value.into() }));
    }
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, text: &str) {
        self.put(field, abridged(&redacted(text), MAX_VALUE_BYTES));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_u64(&mut self, field: &Field, number: u64) {
        self.put(field, number);
    }

    fn record_i64(&mut self, field: &Field, number: i64) {
        self.put(field, number);
    }

    fn record_f64(&mut self, field: &Field, number: f64) {
        self.put(field, number);
    }

    fn record_bool(&mut self, field: &Field, flag: bool) {
        self.put(field, flag);
    }
}
