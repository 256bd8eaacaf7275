//! Downloads a URL, or takes it from the cache if the server says that it has not changed.

use std::fs::{self, File, Permissions};
use std::io::{self, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anagrammer_http::web::{self, Error, Payload, Request};
use anagrammer_proto::time::Time;
use anyhow::{Context, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use ureq::http::Method;
use url::Url;

use super::sha256_of;
use crate::Fetcher;
use crate::files::hash_of;

const GZIP_MARK: [u8; 2] = [0x1f, 0x8b];

/// What a URL last gave.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Known {
    blob: String,
    etag: Option<String>,
    modified: Option<String>,
    /// The latest on which it was asked for.
    occasions: Vec<Time>,
}

impl Fetcher<'_> {
    /// A URL that ends in `#sha256=HEX` must give that content.
    pub fn download(&self, url: &Url, target: &Path) -> anyhow::Result<()> {
        // The word tells these notes from those of versions that kept a body still coded, or a 202's.
        let name = blake3::hash(format!("decoded {url}").as_bytes()).to_string();
        let _lock = self.cache.lock(&name, self.is_stopped)?;
        let note = self.cache.entry(&name, ".url")?;
        let known = fs::read(&note).ok().and_then(|json| serde_json::from_slice::<Known>(&json).ok());
        let known = known.filter(|known| self.cache.copy_out(&known.blob, target).unwrap_or(false));
        if known.as_ref().is_some_and(|known| known.occasions.contains(&self.occasion) || wanted_hash(url).is_some()) {
            return Ok(());
        }
        let mut known = known.unwrap_or_default();
        let occasions = [self.occasion].into_iter().chain(known.occasions.iter().copied().take(32)).collect();
        let request = conditional_request(url, &known);
        let folder = target.parent().context("the target has no folder")?.to_owned();
        if let Some((draft, fresh)) = web::transfer(self.is_stopped, move |agent| get(&request, agent, &folder))? {
            draft.persist(target)?;
            self.cache.keep(&fresh.blob, target);
            known = fresh;
        }
        Ok(fs::write(note, serde_json::to_vec(&Known { occasions, ..known })?)?)
    }
}

fn conditional_request(url: &Url, known: &Known) -> Request {
    let conditions = [("if-none-match", &known.etag), ("if-modified-since", &known.modified)];
    let condition = conditions.into_iter().find_map(|(name, value)| Some((name, value.clone()?)));
    let headers = [("accept-encoding", "identity".into())].into_iter().chain(condition).collect();
    Request { method: Method::GET, url: url.clone(), headers, payload: Payload::None }
}

/// `None` if what is known still holds.
fn get(request: &Request, agent: &ureq::Agent, folder: &Path) -> Result<Option<(NamedTempFile, Known)>, Error> {
    let reply = request.send(agent)?;
    match reply.status().as_u16() {
        200 | 203 => {}
        304 if request.headers.iter().any(|(name, _)| name.starts_with("if-")) => return Ok(None),
        _ => return Err(Error::refused(&reply)),
    }
    let (head, body) = reply.into_parts();
    let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok()).map(String::from);
    let mut draft = save(body.into_reader(), folder, "the download broke off")?;
    // These hashes are of the content as it was sent.
    let stated = header("repr-digest").or(header("content-digest"));
    if let Some(stated) = stated.as_deref().and_then(|digests| digests.split("sha-256=:").nth(1)?.split(':').next())
        && stated != BASE64_STANDARD.encode(sha256_of(draft.path())?)
    {
        return Err(Error::transient(anyhow!("the content does not have the hash that the server states")));
    }
    let codings =
        head.headers.get_all("content-encoding").iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
    for coding in Vec::from_iter(codings).join(",").to_lowercase().rsplit(',') {
        draft = decode(draft, coding.trim(), &request.url, folder)?;
    }
    if let Some(wanted) = wanted_hash(&request.url) {
        let hex: String = sha256_of(draft.path())?.iter().map(|byte| format!("{byte:02x}")).collect();
        if !wanted.eq_ignore_ascii_case(&hex) {
            return Err(Error::transient(anyhow!("the content has another hash: its sha256 is {hex}")));
        }
    }
    // A time says nothing of a second change within the same second.
    let modified = header("last-modified").filter(|at| Some(at) != header("date").as_ref());
    let known = Known { blob: hash_of(draft.path())?, etag: header("etag"), modified, ..Known::default() };
    Ok(Some((draft, known)))
}

/// Undoes one content coding. Some servers apply one although we ask for none.
fn decode(coded: NamedTempFile, coding: &str, url: &Url, folder: &Path) -> Result<NamedTempFile, Error> {
    const DAMAGED: &str = "the compressed content is damaged";
    let source = BufReader::new(coded.reopen()?);
    match coding {
        "" | "identity" => Ok(coded),
        "deflate" => save(ZlibDecoder::new(source), folder, DAMAGED),
        "gzip" | "x-gzip" => {
            let plain = save(MultiGzDecoder::new(source), folder, DAMAGED)?;
            // Some servers call a .gz file's own compression a coding. The job still expects a .gz file.
            let is_named_gzip = [".gz", ".tgz"].iter().any(|ending| url.path().ends_with(ending));
            Ok(if is_named_gzip && !is_gzip(plain.path())? { coded } else { plain })
        }
        other => Err(Error::permanent(anyhow!("the server sent it in the coding \"{other}\", which is not supported"))),
    }
}

fn is_gzip(file: &Path) -> io::Result<bool> {
    let mut start = Vec::new();
    File::open(file)?.take(GZIP_MARK.len() as u64).read_to_end(&mut start)?;
    Ok(start == GZIP_MARK)
}

/// A failure to read, which `problem` describes, is the server's. One to write is this host's.
fn save(mut content: impl Read, folder: &Path, problem: &'static str) -> Result<NamedTempFile, Error> {
    let mut draft = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
    let mut buffer = vec![0; 1 << 17];
    while let count @ 1.. = content.read(&mut buffer).context(problem).map_err(Error::transient)? {
        draft.as_file_mut().write_all(&buffer[..count])?;
    }
    Ok(draft)
}

fn wanted_hash(url: &Url) -> Option<&str> {
    url.fragment()?.strip_prefix("sha256=")
}
