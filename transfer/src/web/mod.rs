//! Downloads from a URL, and uploads to one.

mod download;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anagrammer_http::web::{self, Payload, Refused, Request};
use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};
use ureq::http::Method;
use url::Url;

/// Whether a download failed because the server has no such file.
pub fn is_not_found(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Refused(404 | 410)))
}

/// One PUT, with the length and the hash up front, so that the server can tell whether it has all of it.
pub fn upload(source: &Path, url: &Url, is_stopped: &dyn Fn() -> bool) -> anyhow::Result<()> {
    let headers = vec![("content-digest", format!("sha-256=:{}:", BASE64_STANDARD.encode(sha256_of(source)?)))];
    let request = Request { method: Method::PUT, url: url.clone(), headers, payload: Payload::File(source.into()) };
    web::transfer(is_stopped, move |agent| request.deliver(agent))
}

fn sha256_of(file: &Path) -> std::io::Result<Vec<u8>> {
    let mut file = File::open(file)?;
    let mut hash = Sha256::new();
    let mut buffer = vec![0; 1 << 17];
    while let count @ 1.. = file.read(&mut buffer)? {
        hash.update(&buffer[..count]);
    }
    Ok(hash.finalize().to_vec())
}
