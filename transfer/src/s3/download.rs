//! Downloads an object or a folder of them. A cached copy is used only once the store has said that it is current.

use std::fs::{self, File, Permissions};
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;

use anagrammer_http::web::Error;
use anagrammer_spec::location::S3Path;
use anyhow::{Context, anyhow, ensure};
use rusty_s3::S3Action;
use serde::{Deserialize, Serialize};
use ureq::Body;
use ureq::http::{Method, Response};

use super::client::{Call, Client, Sign, VALIDITY, header, not_s3};
use super::{PART_BYTES, parts};
use crate::Cache;
use crate::files::hash_of;

/// What an object last was.
#[derive(Serialize, Deserialize)]
struct Known {
    blob: String,
    etag: String,
}

/// What the reply to the first request has told of an object.
struct Start {
    etag: Option<String>,
    /// The bytes that are still to be fetched.
    rest: Range<u64>,
}

impl Client<'_> {
    /// Writes all that is below a prefix into `folder`.
    pub fn download_folder(&self, prefix: &S3Path, folder: &Path, cache: &Cache) -> anyhow::Result<()> {
        let listed = self.list(&prefix.key)?;
        ensure!(!listed.is_empty(), "there is no object with that prefix");
        for object in &listed {
            let mut parts = object.name.split_terminator('/');
            ensure!(parts.all(|part| !matches!(part, "" | "." | "..")), "\"{}\" cannot be a file's name", object.name);
            let parent = object.name.rsplit_once('/').map_or("", |(parent, _)| parent);
            fs::create_dir_all(folder.join(parent))?;
        }
        let files =
            Vec::from_iter(listed.iter().filter(|object| !object.name.is_empty() && !object.name.ends_with('/')));
        let download = |client: &Client, object: &&super::Listed| {
            let key = format!("{}{}", prefix.key, object.name);
            client.download(&key, &folder.join(&object.name), cache).with_context(|| object.name.clone())
        };
        self.in_parallel(&files, download).map(drop)
    }

    /// Writes an object to `target`, as it is stored.
    pub fn download(&self, key: &str, target: &Path, cache: &Cache) -> anyhow::Result<()> {
        let name = blake3::hash(format!("s3 {}", self.bucket().object_url(key)).as_bytes()).to_string();
        let _lock = cache.lock(&name, self.is_stopped)?;
        let note = cache.entry(&name, ".s3")?;
        let known = fs::read(&note).ok().and_then(|json| serde_json::from_slice::<Known>(&json).ok());
        let folder = target.parent().context("the target has no folder")?;
        let draft = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
        let file = Arc::new(draft.reopen()?);

        let mut start = self.get_start(key, known.as_ref().map(|known| known.etag.clone()), &file)?;
        if start.is_none() {
            if known.is_some_and(|known| cache.copy_out(&known.blob, target).unwrap_or(false)) {
                return Ok(());
            }
            start = self.get_start(key, None, &file)?;
        }
        let Start { etag, rest } = start.context("the store has sent no content")?;
        self.in_parallel(&parts(rest.start, rest.end), |client, part| client.get_part(key, part, etag.clone(), &file))?;
        file.set_len(rest.end)?;
        draft.persist(target)?;
        if let Some(etag) = etag {
            let blob = hash_of(target)?;
            cache.keep(&blob, target);
            _ = fs::write(note, serde_json::to_vec(&Known { blob, etag })?);
        }
        Ok(())
    }

    /// An object's ETag. An empty one may have none. Unlike HEAD, a GET is refused with a reason.
    pub fn etag(&self, key: &str) -> anyhow::Result<Option<String>> {
        self.call(get(key, &(0..1)), |reply| {
            let etag = header(&reply, "etag");
            // Only a connection whose reply has been read is used again.
            _ = reply.into_body().into_reader().take(2).read_to_end(&mut Vec::new());
            Ok(etag)
        })
    }

    /// Fetches the first part. `None` if the object still has the `known` ETag.
    fn get_start(&self, key: &str, known: Option<String>, file: &Arc<File>) -> anyhow::Result<Option<Start>> {
        let mut call = get(key, &(0..PART_BYTES));
        call.headers.extend(known.clone().map(|etag| ("if-none-match", etag)));
        let file = file.clone();
        self.call(call, move |reply| {
            let etag = header(&reply, "etag");
            // Not all stores heed conditions.
            if reply.status() == 304 || (known.is_some() && etag == known) {
                return Ok(None);
            }
            let rest = match reply.status().as_u16() {
                // An empty object has no first byte.
                416 => 0..0,
                206 => {
                    let size = header(&reply, "content-range").and_then(|range| range.rsplit('/').next()?.parse().ok());
                    let size: u64 = size.ok_or_else(|| not_s3(()))?;
                    save_part(reply, &(0..size.min(PART_BYTES)), &file)?;
                    size.min(PART_BYTES)..size
                }
                200 if etag.is_some() => save(reply, 0, &file).map(|size| size..size)?,
                _ => return Err(not_s3(())),
            };
            Ok(Some(Start { etag, rest }))
        })
    }

    fn get_part(&self, key: &str, part: &Range<u64>, etag: Option<String>, file: &Arc<File>) -> anyhow::Result<()> {
        let mut call = get(key, part);
        call.headers.extend(etag.clone().map(|etag| ("if-match", etag)));
        let part = part.clone();
        let file = file.clone();
        self.call(call, move |reply| {
            if reply.status() != 206 || header(&reply, "etag") != etag {
                return Err(Error::permanent(anyhow!("the object changed while it was being read")));
            }
            save_part(reply, &part, &file)
        })
    }
}

fn get(key: &str, part: &Range<u64>) -> Call<impl Sign + use<>> {
    let key = key.to_string();
    let call = Call::new(Method::GET, move |bucket, credentials| bucket.get_object(credentials, &key).sign(VALIDITY));
    Call { headers: vec![("range", format!("bytes={}-{}", part.start, part.end - 1))], ..call }
}

fn save_part(reply: Response<Body>, part: &Range<u64>, file: &File) -> Result<(), Error> {
    let is_whole = save(reply, part.start, file)? == part.end;
    if is_whole { Ok(()) } else { Err(Error::transient(anyhow!("the download broke off"))) }
}

/// Writes the body from `offset` on, and returns where it ends. A failure to write is this host's, and final.
fn save(reply: Response<Body>, mut offset: u64, file: &File) -> Result<u64, Error> {
    let mut content = reply.into_body().into_reader();
    let mut buffer = vec![0; 1 << 17];
    while let count @ 1.. = content.read(&mut buffer).context("the download broke off").map_err(Error::transient)? {
        file.write_all_at(&buffer[..count], offset)?;
        offset += count as u64;
    }
    Ok(offset)
}
