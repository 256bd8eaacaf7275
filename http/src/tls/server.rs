//! The server's side of TLS. Our own clients are shown the server's own key, and others the operator's certificate.

use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, ensure};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::{HTTP_PROTOCOL, OWN_KEY_PROTOCOL, ServerKey, cryptography};

/// A certificate for browsers, with its chain and its private key.
#[derive(Clone, Debug)]
pub struct Certificate(Arc<CertifiedKey>);

impl Certificate {
    /// Reads two PEM files, or one that has both, and checks that they belong together.
    pub fn read(chain_file: &Path, key_file: &Path) -> anyhow::Result<Certificate> {
        let chain = CertificateDer::pem_file_iter(chain_file).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let chain = chain.with_context(|| format!("cannot read the certificate in {}", chain_file.display()))?;
        ensure!(!chain.is_empty(), "{} holds no certificate in PEM format", chain_file.display());
        let key = PrivateKeyDer::from_pem_file(key_file)
            .with_context(|| format!("cannot read an unencrypted key in PEM format from {}", key_file.display()))?;
        let certified = CertifiedKey::from_der(chain, key, &cryptography()).with_context(|| {
            format!("the key in {} does not suit the certificate in {}", key_file.display(), chain_file.display())
        })?;
        Ok(Certificate(certified.into()))
    }
}

/// Answers TLS handshakes. It sets nothing up before the first, which most servers never get.
pub struct ServerTls {
    key: ServerKey,
    token: String,
    for_browsers: Option<Certificate>,
    acceptor: OnceLock<TlsAcceptor>,
}

impl ServerTls {
    /// `token` is the server's own.
    pub fn new(key: ServerKey, token: String, for_browsers: Option<Certificate>) -> ServerTls {
        ServerTls { key, token, for_browsers, acceptor: OnceLock::new() }
    }

    /// Goes through the handshake. The caller limits how long that may take.
    #[expect(clippy::expect_used, reason = "the set-up depends on no input")]
    pub async fn accept<S: AsyncRead + AsyncWrite + Unpin>(&self, socket: S) -> io::Result<TlsStream<S>> {
        self.acceptor.get_or_init(|| self.set_up().expect("TLS can be set up")).accept(socket).await
    }

    fn set_up(&self) -> anyhow::Result<TlsAcceptor> {
        let provider = cryptography();
        let own = CertifiedKey::from_der(vec![self.key.certificate(&self.token)?], self.key.pkcs8().into(), &provider)?;
        let choice = Choice { own: Certificate(own.into()), for_browsers: self.for_browsers.clone() };
        let builder = ServerConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions()?;
        let mut config = builder.with_no_client_auth().with_cert_resolver(Arc::new(choice));
        config.alpn_protocols = vec![HTTP_PROTOCOL.into()];
        // Connections are kept open instead of being resumed.
        config.send_tls13_tickets = 0;
        Ok(Arc::new(config).into())
    }
}

#[derive(Debug)]
struct Choice {
    own: Certificate,
    for_browsers: Option<Certificate>,
}

impl ResolvesServerCert for Choice {
    fn resolve(&self, hello: ClientHello) -> Option<Arc<CertifiedKey>> {
        let wants_own = hello.alpn().is_some_and(|mut offered| offered.any(|name| name == OWN_KEY_PROTOCOL));
        let Certificate(chosen) = self.for_browsers.as_ref().filter(|_| !wants_own).unwrap_or(&self.own);
        Some(chosen.clone())
    }
}
