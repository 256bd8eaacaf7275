//! Whom to trust over TLS, and with which cryptography.
//!
//! We trust the authorities in `$SSL_CERT_FILE` and `$SSL_CERT_DIR`, or else the system's. On a system that has
//! none, such as a bare container, we trust Mozilla's list, which is built in. Our own server needs no authority, as the
//! token vouches for it: see `identity.rs`.

mod identity;
mod server;
mod transport;
mod verifier;

use std::io;
use std::sync::LazyLock;

use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};
use ureq::tls::{RootCerts, TlsConfig};

pub use self::identity::{STRONG_TOKEN_BYTES, ServerKey, split_token};
pub use self::server::{Certificate, ServerTls};
pub(crate) use self::transport::TlsConnector;
pub use self::verifier::Unverified;
pub(crate) use self::verifier::client_config;

const HTTP_PROTOCOL: &[u8] = b"http/1.1";
/// Our clients offer this name by ALPN, to ask for the certificate that a token vouches for. It is never chosen.
const OWN_KEY_PROTOCOL: &[u8] = b"anagrammer";

enum Roots {
    Listed(Vec<CertificateDer<'static>>),
    BuiltIn,
}

/// Reading them takes longer than many a run, so it is left out unless TLS `is_needed`.
fn roots(is_needed: bool) -> &'static Roots {
    static NONE: Roots = Roots::Listed(Vec::new());
    static ROOTS: LazyLock<Roots> = LazyLock::new(|| {
        let listed = rustls_native_certs::load_native_certs().certs;
        let is_chosen = ["SSL_CERT_FILE", "SSL_CERT_DIR"].iter().any(|name| std::env::var_os(name).is_some());
        if listed.is_empty() && !is_chosen { Roots::BuiltIn } else { Roots::Listed(listed) }
    });
    if is_needed { &ROOTS } else { &NONE }
}

#[allow(deprecated, reason = "the other provider needs a long C build, and our peers have no post-quantum TLS")]
fn cryptography() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Sets the cryptography for the libraries in this process that use rustls by themselves.
pub fn choose_cryptography() {
    _ = cryptography().install_default();
}

/// The settings for a TLS client. Unless TLS `is_needed`, they trust nobody and cost nothing to make.
pub fn tls_config(is_needed: bool) -> ClientConfig {
    client_builder().with_root_certificates(root_store(is_needed)).with_no_client_auth()
}

#[expect(clippy::expect_used, reason = "the provider is fixed")]
fn client_builder() -> ConfigBuilder<ClientConfig, WantsVerifier> {
    let builder = ClientConfig::builder_with_provider(cryptography().into());
    builder.with_safe_default_protocol_versions().expect("ring has the default versions")
}

fn root_store(is_needed: bool) -> RootCertStore {
    let mut store = RootCertStore::empty();
    match roots(is_needed) {
        Roots::Listed(listed) => _ = store.add_parsable_certificates(listed.iter().cloned()),
        Roots::BuiltIn => store.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned()),
    }
    store
}

/// The same as [`tls_config`], in the form that ureq takes.
pub(crate) fn ureq_config(is_needed: bool) -> TlsConfig {
    choose_cryptography();
    let roots = match roots(is_needed) {
        Roots::Listed(listed) => RootCerts::from(listed.iter().map(|root| ureq::tls::Certificate::from_der(root))),
        Roots::BuiltIn => RootCerts::WebPki,
    };
    TlsConfig::builder().root_certs(roots).build()
}

/// Gives a failed read of a TLS stream the kind and the words that a broken TCP connection has.
pub(crate) fn as_broken_connection(error: io::Error) -> io::Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => io::Error::new(error.kind(), "the connection was closed"),
        io::ErrorKind::InvalidData => io::Error::new(io::ErrorKind::ConnectionAborted, error.to_string()),
        _ => error,
    }
}
