//! Writes an event for people to read.

use std::fmt::{self, Write};

use anagrammer_unix::os_text;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

/// `2026-03-01T12:00:00.000000Z  WARN message job=7`, or without the time `warning: message job=7`.
pub struct Text {
    pub has_time: bool,
}

impl<S, N> FormatEvent<S, N> for Text
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(&self, _: &FmtContext<'_, S, N>, mut out: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        let level = *event.metadata().level();
        if self.has_time {
            SystemTime.format_time(&mut out)?;
            write!(out, " {level:>5} ")?;
        } else if level == Level::WARN {
            write!(out, "warning: ")?;
        } else {
            write!(out, "{}: ", level.as_str().to_lowercase())?;
        }
        let mut line = Line::default();
        event.record(&mut line);
        writeln!(out, "{}{}", os_text::readable(&line.message), os_text::readable(&line.fields))
    }
}

#[derive(Default)]
struct Line {
    message: String,
    fields: String,
}

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    /// A value is quoted unless it is one word, so that it cannot pass for another field.
    fn record_str(&mut self, field: &Field, value: &str) {
        let needs_quotes = |letter: char| letter.is_whitespace() || letter.is_control() || "\"=\\".contains(letter);
        if field.name() == "message" {
            self.message = value.into();
        } else if value.is_empty() || value.contains(needs_quotes) {
            _ = write!(self.fields, " {field}=\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\""));
        } else {
            _ = write!(self.fields, " {field}={value}");
        }
    }
}
