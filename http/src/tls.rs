//! Whom to trust over TLS, and with which cryptography.

/// The system's authorities, or those in `$SSL_CERT_FILE`.
pub fn trusted_roots() -> impl Iterator<Item = rustls::pki_types::CertificateDer<'static>> {
    static ROOTS: std::sync::LazyLock<Vec<rustls::pki_types::CertificateDer>> =
        std::sync::LazyLock::new(|| rustls_native_certs::load_native_certs().certs);
    ROOTS.iter().cloned()
}

#[allow(deprecated, reason = "the other provider needs a long C build, and our peers have no post-quantum TLS")]
fn cryptography() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// For the libraries in this process that use rustls by themselves.
pub fn choose_cryptography() {
    _ = cryptography().install_default();
}

/// Reading the roots takes longer than many a run, so it is left out unless TLS `is_needed`.
#[expect(clippy::expect_used, reason = "the provider is fixed")]
pub fn tls_config(is_needed: bool) -> rustls::ClientConfig {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(is_needed.then(trusted_roots).into_iter().flatten());
    let versions =
        rustls::ClientConfig::builder_with_provider(cryptography().into()).with_safe_default_protocol_versions();
    versions.expect("ring has the default versions").with_root_certificates(roots).with_no_client_auth()
}
