//! Downloads a job's table of results.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::PathBuf;

use anagrammer_http::rest::Rest;
use anagrammer_proto::api::TableFormat;
use anagrammer_proto::job::JobId;

use crate::{Client, Error, scratch_folder};

const BUFFER_BYTES: usize = 128 << 10;

impl Client {
    /// Writes a row for each of the job's members, as the rows come.
    ///
    /// After a broken connection or a restart of the server it goes on where it was, unless the table has changed.
    pub fn write_table(&self, job: JobId, format: TableFormat, out: &mut impl Write) -> Result<(), Error> {
        self.copy_table(&format!("/jobs/{job}/table?format={format}"), out)
    }

    /// Writes one table for the steps of a workflow. It has the column `step`, and all those that any step has.
    pub fn write_joint_table(&self, jobs: &[JobId], format: TableFormat, out: &mut impl Write) -> Result<(), Error> {
        let path = |job| format!("/jobs/{job}/table?format={format}&step=true");
        let delimiter = match format {
            TableFormat::Json => return jobs.iter().try_for_each(|job| self.copy_table(&path(job), out)),
            TableFormat::Csv => b',',
            TableFormat::Tsv => b'\t',
        };
        let scratch = scratch_folder().map_err(io::Error::other)?;
        let file = |job: &JobId| scratch.path().join(job.to_string());
        jobs.iter().try_for_each(|job| self.copy_table(&path(job), &mut File::create(file(job))?))?;
        Ok(join(&Vec::from_iter(jobs.iter().map(file)), delimiter, out).map_err(io::Error::from)?)
    }

    fn copy_table(&self, path: &str, out: &mut impl Write) -> Result<(), Error> {
        let mut written = blake3::Hasher::new();
        let mut buffer = vec![0; BUFFER_BYTES];
        let mut reply = self.retrying(|| reopen(&self.rest(), path, &written))?;
        // Where the last break was. A table that breaks off twice in one place always will.
        let mut broken_at = None;
        loop {
            match reply.read(&mut buffer) {
                Ok(0) => return Ok(()),
                Ok(length) => {
                    out.write_all(&buffer[..length])?;
                    written.update(&buffer[..length]);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if broken_at.replace(written.count()) == Some(written.count()) => return Err(cut(error)),
                Err(_) => reply = self.retrying(|| reopen(&self.rest(), path, &written))?,
            }
        }
    }
}

/// Writes the rows of several tables under one header. Columns come in the order in which they first occur.
fn join(tables: &[PathBuf], delimiter: u8, out: &mut impl Write) -> csv::Result<()> {
    let open = |table| csv::ReaderBuilder::new().delimiter(delimiter).from_path(table);
    let mut header = csv::ByteRecord::new();
    let mut positions = HashMap::new();
    for table in tables {
        for name in open(table)?.byte_headers()? {
            positions.entry(name.to_vec()).or_insert_with(|| {
                header.push_field(name);
                header.len() - 1
            });
        }
    }
    let mut out = csv::WriterBuilder::new().delimiter(delimiter).from_writer(out);
    out.write_byte_record(&header)?;
    for table in tables {
        let mut table = open(table)?;
        let places = Vec::from_iter(table.byte_headers()?.iter().map(|name| positions[name]));
        for row in table.byte_records() {
            let row = row?;
            let mut cells = vec![&b""[..]; header.len()];
            places.iter().zip(&row).for_each(|(place, cell)| cells[*place] = cell);
            out.write_record(cells)?;
        }
    }
    Ok(out.flush()?)
}

/// Asks for the table, and reads past what has been written of it.
fn reopen(rest: &Rest, path: &str, written: &blake3::Hasher) -> Result<Box<dyn Read + Send>, Error> {
    let mut reply = rest.request("GET", path, ())?;
    let mut skipped = blake3::Hasher::new();
    skipped.update_reader(reply.by_ref().take(written.count())).map_err(cut)?;
    if skipped.finalize() != written.finalize() {
        return Err(cut(io::Error::other("the job has changed meanwhile")));
    }
    Ok(reply)
}

fn cut(cause: io::Error) -> Error {
    io::Error::other(format!("the table broke off, so it is not whole: {cause}")).into()
}
