//! Shorthands for running statements, and for columns that hold JSON or the name of an enum's variant.

use anagrammer_proto::job::JobId;
use rusqlite::types::{FromSql, ToSql, Type};
use rusqlite::{Connection, OptionalExtension, Params, Result, Row};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Statements, prepared once each.
pub(super) trait Sql {
    /// Gives the number of rows changed.
    fn run(&self, sql: &str, parameters: impl Params) -> Result<usize>;
    fn all<T>(&self, sql: &str, parameters: impl Params, read: impl FnMut(&Row) -> Result<T>) -> Result<Vec<T>>;
    fn one<T>(&self, sql: &str, parameters: impl Params, read: impl FnOnce(&Row) -> Result<T>) -> Result<Option<T>>;

    /// The first column of the first row. `None` if there is no row, or if that is NULL.
    fn value<T: FromSql>(&self, sql: &str, parameters: impl Params) -> Result<Option<T>> {
        Ok(self.one(sql, parameters, |row| row.get::<_, Option<T>>(0))?.flatten())
    }

    fn exists(&self, sql: &str, parameters: impl Params) -> Result<bool> {
        Ok(self.one(sql, parameters, |_| Ok(()))?.is_some())
    }

    fn meta<T: FromSql>(&self, key: &str) -> Result<Option<T>> {
        self.value("SELECT value FROM meta WHERE key = ?", [key])
    }

    fn set_meta(&self, key: &str, value: impl ToSql) -> Result<usize> {
        self.run("REPLACE INTO meta VALUES (?, ?)", (key, value))
    }

    fn job_ids(&self, sql: &str, parameters: impl Params) -> Result<Vec<JobId>> {
        self.all(sql, parameters, |row| row.get(0).map(JobId))
    }
}

impl Sql for Connection {
    fn run(&self, sql: &str, parameters: impl Params) -> Result<usize> {
        self.prepare_cached(sql)?.execute(parameters)
    }

    fn all<T>(&self, sql: &str, parameters: impl Params, read: impl FnMut(&Row) -> Result<T>) -> Result<Vec<T>> {
        self.prepare_cached(sql)?.query_map(parameters, read)?.collect()
    }

    fn one<T>(&self, sql: &str, parameters: impl Params, read: impl FnOnce(&Row) -> Result<T>) -> Result<Option<T>> {
        self.prepare_cached(sql)?.query_row(parameters, read).optional()
    }
}

#[expect(clippy::expect_used, reason = "only a map with keys that are not text fails, and we store none")]
pub(super) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("stored values are plain data")
}

/// NULL is read as JSON's `null`.
pub(super) fn from_json<T: DeserializeOwned>(row: &Row, column: usize) -> Result<T> {
    let text = row.get_ref(column)?.as_str_or_null()?.unwrap_or("null");
    serde_json::from_str(text).map_err(|error| malformed(column, error))
}

/// The name of an enum's variant.
pub(super) fn to_name(variant: &impl Serialize) -> String {
    to_json(variant).trim_matches('"').into()
}

/// Reads an enum from the name of its variant, or an `Option` of one from a column that may be NULL.
pub(super) fn from_name<T: DeserializeOwned>(row: &Row, column: usize) -> Result<T> {
    let name = row.get_ref(column)?.as_str_or_null()?;
    serde_json::from_value(name.into()).map_err(|error| malformed(column, error))
}

pub(super) fn malformed(column: usize, error: serde_json::Error) -> rusqlite::Error {
    rusqlite::Error::FromSqlConversionFailure(column, Type::Text, error.into())
}
