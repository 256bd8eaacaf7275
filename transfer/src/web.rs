//! Downloads and uploads over HTTP, with retries.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::mpsc::{RecvTimeoutError, sync_channel};
use std::time::{Duration, Instant};

use anagrammer_proto::files::hash_of;
use anagrammer_proto::time::Time;
use anyhow::{Context, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use ureq::config::ConfigBuilder;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::typestate::AgentScope;
use url::Url;

use crate::Fetcher;

/// The pauses before further attempts, in milliseconds.
const PAUSES: [u64; 4] = [250, 1000, 2000, 4000];
const SILENCE_LIMIT: Duration = Duration::from_secs(60);
const STOP_CHECK: Duration = Duration::from_millis(100);

/// What a URL last gave.
#[derive(Default, Serialize, Deserialize)]
struct Known {
    blob: String,
    etag: Option<String>,
    modified: Option<String>,
    /// The latest on which it was asked for.
    occasions: Vec<Time>,
}

/// Trusts the system's authorities.
pub fn http_config() -> ConfigBuilder<AgentScope> {
    anagrammer_proto::http::choose_cryptography();
    let roots = anagrammer_proto::http::trusted_roots();
    let roots = RootCerts::from(roots.map(|root| Certificate::from_der(&root).to_owned()));
    ureq::Agent::config_builder().tls_config(TlsConfig::builder().root_certs(roots).build())
}

fn agent() -> ureq::Agent {
    let config = http_config().timeout_connect(Some(Duration::from_secs(10)));
    config.timeout_recv_response(Some(SILENCE_LIMIT)).build().into()
}

pub fn is_not_found(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(ureq::Error::StatusCode(404 | 410)))
}

fn with_retries<T>(is_stopped: &dyn Fn() -> bool, attempt: impl Fn() -> anyhow::Result<T>) -> anyhow::Result<T> {
    let is_final = |error: &anyhow::Error| match error.downcast_ref() {
        Some(ureq::Error::StatusCode(status @ ..500)) => ![408, 429].contains(status),
        _ => false,
    };
    for pause in PAUSES {
        match attempt() {
            Err(error) if !is_final(&error) && !is_stopped() => std::thread::sleep(Duration::from_millis(pause)),
            settled => return settled,
        }
    }
    attempt()
}

impl Fetcher<'_> {
    /// A URL that ends in `#sha256=HEX` must give that content.
    pub fn download(&self, url: &Url, target: &Path) -> anyhow::Result<()> {
        let name = blake3::hash(url.as_str().as_bytes()).to_string();
        let (_lock, note) = (self.cache.lock(&name)?, self.cache.folder()?.join(format!("{name}.url")));
        let known = fs::read(&note).ok().and_then(|json| serde_json::from_slice::<Known>(&json).ok());
        let known = known.filter(|known| self.cache.copy_out(&known.blob, target).unwrap_or(false));
        if known.as_ref().is_some_and(|known| known.occasions.contains(&self.occasion) || wanted_hash(url).is_some()) {
            return Ok(());
        }
        let known = known.unwrap_or_default();
        let draft = tempfile::NamedTempFile::new_in(target.parent().context("the target has no folder")?)?;
        let fresh = with_retries(self.is_stopped, || self.get(url, &known, draft.path()))?;
        if let Some(fresh) = &fresh {
            draft.persist(target)?;
            self.cache.keep(&fresh.blob, target)?;
        }
        let occasions = [self.occasion].into_iter().chain(known.occasions.iter().copied().take(32)).collect();
        Ok(fs::write(note, serde_json::to_vec(&Known { occasions, ..fresh.unwrap_or(known) })?)?)
    }

    /// `None` if what is known still holds.
    fn get(&self, url: &Url, known: &Known, target: &Path) -> anyhow::Result<Option<Known>> {
        let mut request = agent().get(&url[..url::Position::AfterQuery]);
        let conditions = [("if-none-match", &known.etag), ("if-modified-since", &known.modified)];
        if let Some((name, Some(value))) = conditions.into_iter().find(|(_, value)| value.is_some()) {
            request = request.header(name, value);
        }
        let reply = request.call()?;
        if reply.status() == 304 && !known.blob.is_empty() {
            return Ok(None);
        }
        let header = |name| reply.headers().get(name).and_then(|value| value.to_str().ok()).map(String::from);
        // A time says nothing of a second change within the same second.
        let (etag, modified) =
            (header("etag"), header("last-modified").filter(|at| Some(at) != header("date").as_ref()));
        let stated = header("repr-digest").or(header("content-digest"));
        let digest = self.receive(reply.into_body().into_reader(), File::create(target)?)?;
        let hex: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
        let stated = stated.as_deref().and_then(|digests| digests.split("sha-256=:").nth(1)?.split(':').next());
        ensure!(
            stated.is_none_or(|stated| stated == BASE64_STANDARD.encode(&digest)),
            "the content does not have the hash that the server states"
        );
        ensure!(
            wanted_hash(url).is_none_or(|wanted| wanted.eq_ignore_ascii_case(&hex)),
            "the content has another hash: its sha256 is {hex}"
        );
        Ok(Some(Known { blob: hash_of(target)?, etag, modified, ..Known::default() }))
    }

    /// A thread of its own reads, since a read cannot be given a time limit or be told to stop.
    fn receive(&self, mut body: impl Read + Send + 'static, mut file: File) -> anyhow::Result<Vec<u8>> {
        let (chunks, received) = sync_channel(4);
        std::thread::spawn(move || {
            let mut buffer = vec![0; 1 << 17];
            while chunks.send(body.read(&mut buffer).map(|count| buffer[..count].to_vec())).is_ok() {}
        });
        let (mut hash, mut heard) = (Sha256::new(), Instant::now());
        while !(self.is_stopped)() {
            match received.recv_timeout(STOP_CHECK) {
                Ok(Ok(chunk)) if chunk.is_empty() => return Ok(hash.finalize().to_vec()),
                Ok(chunk) => {
                    let chunk = chunk.context("the download broke off")?;
                    file.write_all(&chunk)?;
                    hash.update(chunk);
                    heard = Instant::now();
                }
                Err(RecvTimeoutError::Timeout) if heard.elapsed() < SILENCE_LIMIT => {}
                Err(_) => bail!("the server fell silent"),
            }
        }
        Err(io::Error::from(io::ErrorKind::Interrupted).into())
    }
}

fn wanted_hash(url: &Url) -> Option<&str> {
    url.fragment()?.strip_prefix("sha256=")
}

/// One PUT, with the length and the hash up front, so that the server can tell whether it has all of it.
pub fn upload(source: &Path, url: &Url, is_stopped: &dyn Fn() -> bool) -> anyhow::Result<()> {
    let (mut file, mut hash, mut buffer) = (File::open(source)?, Sha256::new(), vec![0; 1 << 17]);
    while let count @ 1.. = file.read(&mut buffer)? {
        hash.update(&buffer[..count]);
    }
    let digest = format!("sha-256=:{}:", BASE64_STANDARD.encode(hash.finalize()));
    with_retries(is_stopped, || {
        // After a redirect the client would ask with GET, and take the answer for success.
        let request = agent().put(url.as_str()).config().max_redirects(0).build();
        let reply = request.header("content-digest", &digest).send(File::open(source)?)?;
        if reply.status().is_success() { Ok(()) } else { Err(ureq::Error::StatusCode(reply.status().as_u16()).into()) }
    })
}
