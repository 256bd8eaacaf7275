//! How a URL of our own server is spoken. The URL alone decides, so nobody on the way can bring about plain HTTP.
//!
//! | URL | Spoken as | The server is verified by |
//! |---|---|---|
//! | `http://` to loopback, or `http+plain://` | Plain HTTP | Nothing |
//! | Any other `http://` | TLS, on the same port | The token |
//! | `https://` | TLS | The token, or for a proxy, a certificate authority |

use std::net::IpAddr;
use std::sync::Arc;

use hyper::Uri;
use rustls::ClientConfig;

use crate::tls;

const PLAIN_SCHEME: &str = "http+plain://";

/// Where a request really goes, and how.
pub(crate) struct Endpoint {
    /// Its scheme is the one that is spoken.
    pub url: String,
    /// `None` for plain HTTP.
    pub tls: Option<Arc<ClientConfig>>,
}

impl Endpoint {
    pub fn new(url: &str, token: &str) -> Endpoint {
        let Some(uri) = encrypted(url) else { return Endpoint { url: without_plain_scheme(url), tls: None } };
        let is_https = uri.scheme_str() == Some("https");
        let url = if is_https { url.into() } else { as_https(&uri) };
        Endpoint { url, tls: Some(tls::client_config(token, is_https).into()) }
    }
}

/// Whether our clients speak TLS to this URL.
pub fn is_encrypted(url: &str) -> bool {
    encrypted(url).is_some()
}

/// The URL at which a browser finds the same server, if that has `scheme` for browsers beyond loopback.
pub fn for_browser(url: &str, scheme: Option<&str>) -> Option<String> {
    match encrypted(url).filter(|uri| uri.scheme_str() == Some("http")) {
        None => Some(without_plain_scheme(url)),
        Some(uri) if scheme? == "https" => Some(as_https(&uri)),
        Some(_) => Some(url.into()),
    }
}

/// The URL, if it stands for TLS. No request can be made of one that does not parse.
fn encrypted(url: &str) -> Option<Uri> {
    let uri: Uri = url.parse().ok()?;
    let scheme = uri.scheme_str()?;
    (scheme == "https" || scheme == "http" && !is_loopback(uri.host()?)).then_some(uri)
}

/// No other name counts, as whoever answers for it could change what it means.
fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.to_canonical().is_loopback())
}

fn as_https(http: &Uri) -> String {
    let host = http.host().unwrap_or_default();
    format!("https://{host}:{}{}", http.port_u16().unwrap_or(80), http.path().trim_end_matches('/'))
}

fn without_plain_scheme(url: &str) -> String {
    url.strip_prefix(PLAIN_SCHEME).map_or(url.into(), |rest| format!("http://{rest}"))
}

#[test]
fn only_loopback_and_an_explicit_wish_are_plain() {
    let spoken = |url| Endpoint::new(url, "token").url;
    for plain in ["http://127.0.0.1:1/api", "http://127.9.9.9", "http://[::1]:1", "http://LocalHost:1"] {
        assert_eq!(spoken(plain), plain);
    }
    assert_eq!(spoken("http+plain://server.test:1/api"), "http://server.test:1/api");
    assert_eq!(spoken("HTTP://server.test/api"), "https://server.test:80/api");
    assert_eq!(spoken("http://[2001:db8::1]:1"), "https://[2001:db8::1]:1");
    assert_eq!(spoken("http://127.0.0.1.test:1"), "https://127.0.0.1.test:1");
    assert_eq!(spoken("http://localhost@server.test:1"), "https://server.test:1");
    assert!(is_encrypted("https://127.0.0.1"));
}
