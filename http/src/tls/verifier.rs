//! The client's side of TLS to our own server: it checks the server's certificate before anything is sent.

use std::error::Error;
use std::sync::{Arc, LazyLock, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{Resumption, verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, InvalidMessage, RootCertStore, SignatureScheme};

use super::identity::{PROOF_DOMAIN, vouches};
use super::{HTTP_PROTOCOL, OWN_KEY_PROTOCOL, client_builder, cryptography, root_store};

/// Why what answers at an address is not taken for our server. Nothing has been sent to it.
#[derive(Debug, thiserror::Error)]
pub enum Unverified {
    /// The token does not vouch for the key that it has shown.
    #[error(
        "the token is wrong, or another server answers there. Set ANAGRAMMER_TOKEN to what the file `token` in the \
         server's state folder holds, or to one that `anagrammer token` has made for that server. For a proxy, start the URL with https://"
    )]
    WrongToken,
    /// It is a proxy, and no authority that we trust vouches for it.
    #[error(
        "its certificate is not accepted ({0}). To trust a private certificate authority, name its file in SSL_CERT_FILE"
    )]
    Untrusted(CertificateError),
    /// It has answered the handshake with something else.
    #[error(
        "it does not speak TLS, so it is an older version or no Anagrammer server. Upgrade it, or on a network that \
         you trust, start its URL with http+plain://"
    )]
    NoTls,
}

impl Unverified {
    /// The reason, if this error of a connection or one of its causes is a handshake that we gave up.
    pub(crate) fn behind(error: &(dyn Error + 'static)) -> Option<Unverified> {
        match error.downcast_ref() {
            Some(rustls::Error::InvalidCertificate(CertificateError::ApplicationVerificationFailure)) => {
                return Some(Unverified::WrongToken);
            }
            Some(rustls::Error::InvalidCertificate(fault)) => return Some(Unverified::Untrusted(fault.clone())),
            Some(rustls::Error::InvalidMessage(InvalidMessage::InvalidContentType)) => return Some(Unverified::NoTls),
            _ => {}
        }
        // An I/O error does not count what it wraps as its source.
        match error.downcast_ref::<std::io::Error>() {
            Some(error) => Unverified::behind(error.get_ref()?),
            None => Unverified::behind(error.source()?),
        }
    }
}

/// Settings that accept the server for which `token` vouches, and perhaps a proxy for which an authority does.
pub(crate) fn client_config(token: &str, trusts_authorities: bool) -> ClientConfig {
    let verifier = Verifier {
        token: token.into(),
        trusts_authorities,
        accepted: OnceLock::new(),
        algorithms: cryptography().signature_verification_algorithms,
    };
    let mut config =
        client_builder().dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth();
    config.alpn_protocols = vec![HTTP_PROTOCOL.into(), OWN_KEY_PROTOCOL.into()];
    config.resumption = Resumption::disabled();
    config
}

struct Verifier {
    token: String,
    trusts_authorities: bool,
    /// The first certificate that the token has vouched for. With a short token, that check is slow.
    accepted: OnceLock<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

/// Leaves out the token.
impl std::fmt::Debug for Verifier {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("Verifier")
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        static AUTHORITIES: LazyLock<RootCertStore> = LazyLock::new(|| root_store(true));
        if self.accepted.get() == Some(certificate) {
            return Ok(ServerCertVerified::assertion());
        }
        let parsed = ParsedCertificate::try_from(certificate)?;
        match proof_in(certificate) {
            Some(proof) if vouches(&self.token, &parsed.subject_public_key_info(), proof) => {
                _ = self.accepted.set(certificate.clone().into_owned());
            }
            None if self.trusts_authorities => {
                let algorithms = self.algorithms.all;
                verify_server_cert_signed_by_trust_anchor(&parsed, &AUTHORITIES, intermediates, now, algorithms)?;
                verify_server_name(&parsed, name)?;
            }
            _ => return Err(CertificateError::ApplicationVerificationFailure.into()),
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn proof_in<'a>(certificate: &'a CertificateDer<'a>) -> Option<&'a str> {
    webpki::EndEntityCert::try_from(certificate).ok()?.valid_dns_names().find(|name| name.ends_with(PROOF_DOMAIN))
}
