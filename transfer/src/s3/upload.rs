//! Uploads a file or a folder. The store shows an object only once it has all of it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

use anagrammer_http::web::{Error, Payload};
use anagrammer_spec::pattern::Pattern;
use anagrammer_unix::os_text;
use anyhow::{Context, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};
use rusty_s3::S3Action;
use rusty_s3::actions::{CompleteMultipartUploadResponse, CreateMultipartUpload};
use ureq::http::Method;

use super::client::{Call, Client, Sign, VALIDITY, error_code, header, not_s3, text_of};
use super::{PART_BYTES, parts};
use crate::tree::Tree;

/// How long a failed or stopped upload may take to remove its parts.
const ABORT_LIMIT: Duration = Duration::from_secs(3);

/// An upload in parts that has begun.
#[derive(Clone)]
struct Upload {
    key: String,
    id: String,
}

impl Client<'_> {
    /// Writes each file as an object below `prefix`. Then those go that match `replaces` and are not among them.
    pub fn upload_folder(&self, files: &Tree, prefix: &str, replaces: &[String]) -> anyhow::Result<()> {
        let mut objects = Vec::new();
        for (name, path) in files {
            ensure!(!path.is_symlink(), "{name} is a link that cannot be followed, and S3 has no links");
            if path.is_file() {
                let name =
                    os_text::decode(name).to_str().map(String::from).with_context(|| format!("{name} is not UTF-8"))?;
                objects.push((format!("{prefix}{name}"), path));
            }
        }
        self.in_parallel(&objects, |client, (key, path)| client.upload(path, key).with_context(|| key.clone()))?;
        for pattern in replaces {
            let pattern = Pattern::for_outputs(pattern);
            let start = pattern.prefix();
            let listed = self.list(&format!("{prefix}{start}"))?;
            let names = listed.into_iter().map(|found| format!("{start}{}", found.name));
            let is_stale = |name: &String| pattern.matched(name) == Some(name.as_str()) && !files.contains_key(name);
            let stale = Vec::from_iter(names.filter(is_stale));
            self.in_parallel(&stale, |client, name| client.delete(format!("{prefix}{name}")))?;
        }
        Ok(())
    }

    /// Writes a file as one object.
    pub fn upload(&self, source: &Path, key: &str) -> anyhow::Result<()> {
        ensure!(!key.is_empty() && !key.ends_with('/'), "it is a folder");
        let size = source.metadata()?.len();
        let key = key.to_string();
        if size <= PART_BYTES {
            let call =
                Call::new(Method::PUT, move |bucket, credentials| bucket.put_object(credentials, &key).sign(VALIDITY));
            return self.put(call, source, 0..size).map(drop);
        }
        let upload = self.begin(key)?;
        let numbered = Vec::from_iter((1..=u16::MAX).zip(parts(0, size)));
        let etags =
            self.in_parallel(&numbered, |client, (number, part)| client.put_part(&upload, *number, source, part));
        etags.and_then(|etags| self.complete(upload.clone(), etags)).inspect_err(|_| self.abort(upload.clone()))
    }

    /// Sends these bytes of the file with their hash, which the store checks. Returns their ETag.
    fn put(&self, call: Call<impl Sign>, source: &Path, part: Range<u64>) -> anyhow::Result<String> {
        let headers = vec![("content-md5", md5_of(source, &part)?)];
        let call = Call { headers, payload: Payload::Part(source.into(), part), ..call };
        self.call(call, |reply| header(&reply, "etag").ok_or_else(|| not_s3(())))
    }

    fn begin(&self, key: String) -> anyhow::Result<Upload> {
        let object = key.clone();
        let call = Call::new(Method::POST, move |bucket, credentials| {
            bucket.create_multipart_upload(credentials, &object).sign(VALIDITY)
        });
        let call = Call { payload: Payload::Bytes(Vec::new()), ..call };
        let created =
            self.call(call, |reply| CreateMultipartUpload::parse_response(&text_of(reply)?).map_err(not_s3))?;
        Ok(Upload { key, id: created.upload_id().into() })
    }

    fn put_part(&self, upload: &Upload, number: u16, source: &Path, part: &Range<u64>) -> anyhow::Result<String> {
        let Upload { key, id } = upload.clone();
        let call = Call::new(Method::PUT, move |bucket, credentials| {
            bucket.upload_part(credentials, &key, number, &id).sign(VALIDITY)
        });
        self.put(call, source, part.clone())
    }

    fn complete(&self, Upload { key, id }: Upload, etags: Vec<String>) -> anyhow::Result<()> {
        ensure!(!(self.is_stopped)(), "it was stopped");
        let list = self.bucket().complete_multipart_upload(None, &key, &id, etags.iter().map(String::as_str)).body()?;
        let call = Call::new(Method::POST, move |bucket, credentials| {
            bucket.complete_multipart_upload(credentials, &key, &id, std::iter::empty::<&str>()).sign(VALIDITY)
        });
        // The status is sent before the parts are joined, so a failure shows only in the body.
        self.call(Call { payload: Payload::Bytes(list.into()), ..call }, |reply| {
            let text = text_of(reply)?;
            match error_code(&text) {
                Some(code) => Err(Error::transient(anyhow!("the store could not join the parts ({code})"))),
                None => CompleteMultipartUploadResponse::parse(text.trim()).map(drop).map_err(not_s3),
            }
        })
    }

    /// Parts that stay behind are no object, but their storage is paid for.
    fn abort(&self, Upload { key, id }: Upload) {
        let began = Instant::now();
        let is_overdue = || began.elapsed() > ABORT_LIMIT;
        let call = Call::new(Method::DELETE, move |bucket, credentials| {
            bucket.abort_multipart_upload(credentials, &key, &id).sign(VALIDITY)
        });
        if let Err(error) = self.until(&is_overdue).call(call, |_| Ok(())) {
            tracing::warn!(cause = format!("{error:#}"), "cannot remove the parts of an upload to S3");
        }
    }

    fn delete(&self, key: String) -> anyhow::Result<()> {
        let call = Call::new(Method::DELETE, move |bucket, credentials| {
            bucket.delete_object(credentials, &key).sign(VALIDITY)
        });
        self.call(call, |_| Ok(()))
    }
}

fn md5_of(source: &Path, part: &Range<u64>) -> std::io::Result<String> {
    let mut file = File::open(source)?;
    file.seek(SeekFrom::Start(part.start))?;
    let mut content = file.take(part.end - part.start);
    let mut hash = Md5::new();
    let mut buffer = vec![0; 1 << 17];
    while let count @ 1.. = content.read(&mut buffer)? {
        hash.update(&buffer[..count]);
    }
    Ok(BASE64_STANDARD.encode(hash.finalize()))
}
