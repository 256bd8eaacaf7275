//! Builds the two kinds of client: ureq's for threads, and hyper's for async code.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::Uri;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use rustls::ClientConfig;
use ureq::config::ConfigBuilder;
use ureq::typestate::AgentScope;

use crate::tls;

pub type AsyncClient = Client<HttpsConnector<HttpConnector>, Full<Bytes>>;

/// It uses no proxy, follows no redirect, and gives back a reply of any status.
pub fn blocking(needs_tls: bool, connect_timeout: Duration) -> ConfigBuilder<AgentScope> {
    ureq::Agent::config_builder()
        .tls_config(tls::ureq_config(needs_tls))
        .timeout_connect(Some(connect_timeout))
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
}

/// The same, for the scheme of this URL.
pub fn asynchronous(url: &Uri, connect_timeout: Duration) -> AsyncClient {
    asynchronous_with(tls::tls_config(url.scheme_str() == Some("https")).into(), connect_timeout)
}

/// The same, with these settings for `https`.
pub fn asynchronous_with(tls: Arc<ClientConfig>, connect_timeout: Duration) -> AsyncClient {
    let mut tcp = HttpConnector::new();
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(connect_timeout));
    tcp.enforce_http(false);
    Client::builder(TokioExecutor::new()).build(HttpsConnector::from((tcp, tls)))
}
