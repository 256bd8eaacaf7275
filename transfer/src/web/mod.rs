//! HTTP to others' servers: downloads, uploads and webhooks.

mod call;
mod download;
mod proxy;
mod retry;

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};
use ureq::config::ConfigBuilder;
use ureq::http::Method;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::typestate::AgentScope;
use url::Url;

use self::call::{Call, Payload, Refused};
pub use self::proxy::proxy_for;
pub use self::retry::Setback;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const SILENCE_LIMIT: Duration = Duration::from_secs(60);

/// Trusts the system's authorities. The caller sets the proxy, which depends on the URL: see [`proxy_for`].
pub fn http_config() -> ConfigBuilder<AgentScope> {
    anagrammer_http::tls::choose_cryptography();
    let roots = anagrammer_http::tls::trusted_roots();
    let roots = RootCerts::from(roots.map(|root| Certificate::from_der(&root).to_owned()));
    ureq::Agent::config_builder().tls_config(TlsConfig::builder().root_certs(roots).build())
}

/// For a [`Call`], which sees to redirects and statuses itself.
fn agent(timeout: Option<Duration>) -> ureq::Agent {
    let config = http_config().max_redirects(0).http_status_as_error(false).timeout_global(timeout);
    let config = config.timeout_connect(Some(CONNECT_TIMEOUT));
    config.timeout_per_read(Some(SILENCE_LIMIT)).timeout_per_write(Some(SILENCE_LIMIT)).build().into()
}

/// Whether a download failed because the server has no such file.
pub fn is_not_found(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Refused(404 | 410)))
}

/// One PUT, with the length and the hash up front, so that the server can tell whether it has all of it.
pub fn upload(source: &Path, url: &Url, is_stopped: &dyn Fn() -> bool) -> anyhow::Result<()> {
    let headers = vec![("content-digest", format!("sha-256=:{}:", BASE64_STANDARD.encode(sha256_of(source)?)))];
    let call = Call { method: Method::PUT, url: url.clone(), headers, payload: Payload::File(source.into()) };
    retry::with_retries(is_stopped, move |agent| call.deliver(agent))
}

/// One attempt to post JSON.
pub fn post(url: &str, json: &[u8], timeout: Duration) -> Result<(), Setback> {
    let url = url.parse().map_err(Setback::permanent)?;
    let headers = vec![("content-type", "application/json".into())];
    Call { method: Method::POST, url, headers, payload: Payload::Bytes(json.into()) }.deliver(&agent(Some(timeout)))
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
