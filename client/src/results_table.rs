//! Downloads a job's table of results.

use std::io::{self, Read, Write};

use anagrammer_http::rest::Rest;
use anagrammer_proto::api::TableFormat;
use anagrammer_proto::job::JobId;

use crate::{Client, Error};

const BUFFER_BYTES: usize = 128 << 10;

impl Client {
    /// Writes a row for each of the job's members, as the rows come.
    ///
    /// After a broken connection or a restart of the server it goes on where it was, unless the table has changed.
    pub fn write_table(&self, job: JobId, format: TableFormat, out: &mut impl Write) -> Result<(), Error> {
        let path = format!("/jobs/{job}/table?format={format}");
        let mut written = blake3::Hasher::new();
        let mut buffer = vec![0; BUFFER_BYTES];
        let mut reply = self.retrying(|| reopen(&self.rest(), &path, &written))?;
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
                Err(_) => reply = self.retrying(|| reopen(&self.rest(), &path, &written))?,
            }
        }
    }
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
