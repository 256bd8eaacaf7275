//! Streams a job's [`Table`] of results.
//!
//! Parts are read only as fast as the client takes them, and no connection to the database is held in between.

use std::ops::Range;
use std::sync::Arc;

use anagrammer_proto::api::{TableFormat, TableQuery};
use axum::Json;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::header::{self, HeaderName};
use axum::response::IntoResponse;
use futures_util::{Stream, StreamExt, stream};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::results::JSON_LINES;
use super::{Context, Reply};
use crate::server::table::page::{Leaders, RowPage, RowQuery};
use crate::server::table::{FieldNames, Part, Table};
use crate::server::{ApiError, App};

pub const CSV: &str = "text/csv";
pub const TSV: &str = "text/tab-separated-values";
/// The job's state at the moment that the table shows.
const JOB_STATE: HeaderName = HeaderName::from_static("anagrammer-job-state");
/// How many members one read takes.
const RANGE: u32 = 4096;
/// How many reads of one table run at once. That leaves connections for other requests.
pub(super) const READS: usize = 2;
/// The most members of a job whose table is sorted or filtered, and how far into such a table a page may be.
const MOST_SCANNED: u32 = 10_000_000;
const LAST_OFFSET: u32 = 10_000;

pub async fn stream(
    State(app): Context,
    Path(reference): Path<String>,
    Query(query): Query<TableQuery>,
) -> Result<impl IntoResponse, ApiError> {
    let format = query.format;
    let id = app.find(reference).await?;
    let guards = (app.streams.slot()?, app.pins.pin(id));
    let snapshot = app.read(move |reader| reader.job_snapshot(id)).await?;
    let table = Arc::new(Table::new(snapshot, app.folder.clone(), query));
    let fields = if format == TableFormat::Json { FieldNames::default() } else { field_names(&app, &table).await? };

    let content_type = match format {
        TableFormat::Csv => CSV,
        TableFormat::Tsv => TSV,
        TableFormat::Json => JSON_LINES,
    };
    let headers = [(header::CONTENT_TYPE, content_type.into()), (JOB_STATE, table.snapshot.job.state.to_string())];
    let (parts, body) = mpsc::channel(1);
    tokio::spawn(async move {
        let _guards = guards;
        // An error breaks the reply off, so that the client does not take it for whole.
        if let Err(error) = send_all(&app, &table, fields.into(), &parts).await {
            tracing::warn!(job = id.0, cause = error.message, "a table of results was broken off");
            _ = parts.send(Err(error)).await;
        }
    });
    Ok((headers, Body::from_stream(ReceiverStream::new(body))))
}

pub async fn page(State(app): Context, Path(reference): Path<String>, Query(query): Query<RowQuery>) -> Reply<RowPage> {
    let id = app.find(reference).await?;
    let snapshot = app.read(move |reader| reader.job_snapshot(id)).await?;
    let total = snapshot.job.counts.total;
    let table = Arc::new(Table::new(snapshot, app.folder.clone(), TableQuery::default()));
    let (indexes, count) = if query.needs_scan() {
        let leaders = scan(&app, &table, &query).await?;
        (leaders.indexes(&query), leaders.count)
    } else {
        ((query.offset..total).take(query.limit() as usize).collect(), total)
    };
    app.read(move |reader| table.page(reader, &indexes, count)).await.map(Json)
}

async fn scan(app: &App, table: &Arc<Table>, query: &RowQuery) -> Result<Leaders, ApiError> {
    let total = table.snapshot.job.counts.total;
    if total > MOST_SCANNED || query.offset > LAST_OFFSET {
        return Err(ApiError::bad(format!(
            "a sorted or filtered table may have {MOST_SCANNED} rows, and its pages end after {LAST_OFFSET}; download it"
        )));
    }
    let read = |members| {
        let (table, query) = (table.clone(), query.clone());
        app.read(move |reader| table.candidates(reader, &query, members))
    };
    let mut parts = ranges(total).map(read).buffer_unordered(READS);
    let mut leaders = Leaders::default();
    while let Some(part) = parts.next().await {
        leaders.merge(part?, query);
    }
    match leaders.unknown.iter().flatten().next() {
        Some(column) => Err(ApiError::bad(format!("no row has a column \"{column}\""))),
        None => Ok(leaders),
    }
}

/// All of so many members, in ranges for one read each.
pub(super) fn ranges(total: u32) -> impl Stream<Item = Range<u32>> {
    stream::iter((0..total).step_by(RANGE as usize).map(move |first| first..total.min(first.saturating_add(RANGE))))
}

async fn field_names(app: &App, table: &Arc<Table>) -> Result<FieldNames, ApiError> {
    let read = |members| {
        let table = table.clone();
        app.read(move |reader| table.field_names(reader, members))
    };
    let mut found = ranges(table.snapshot.job.counts.total).map(read).buffered(READS);
    let mut all = FieldNames::default();
    while let Some(names) = found.next().await {
        all.merge(names?)?;
    }
    Ok(all)
}

/// Ends early, without an error, if the client hangs up.
async fn send_all(
    app: &Arc<App>,
    table: &Arc<Table>,
    fields: Arc<FieldNames>,
    parts: &mpsc::Sender<Result<Vec<u8>, ApiError>>,
) -> Result<(), ApiError> {
    _ = parts.send(Ok(table.header(&fields)?)).await;
    // Each read is a task, so that it never sits on its turn for a connection while this waits for the client.
    let read = |members| {
        let app = app.clone();
        let table = table.clone();
        let fields = fields.clone();
        tokio::spawn(async move { app.read(move |reader| table.rows(reader, &fields, members)).await })
    };
    let mut first_parts = ranges(table.snapshot.job.counts.total).map(&read).buffered(READS);
    while let Some(first) = first_parts.next().await {
        let mut part: Part = first??;
        loop {
            if parts.send(Ok(part.bytes)).await.is_err() {
                return Ok(());
            }
            if part.rest.is_empty() {
                break;
            }
            part = read(part.rest).await??;
        }
    }
    Ok(())
}
