//! What the API and the executors' own connections both need of a request.

use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;

/// The request's bearer token, or nothing.
pub fn bearer(headers: &HeaderMap) -> &str {
    let credentials = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map_or("", |(_, token)| token.trim())
}

/// Hands the request's connection to `talk`, if it asks for this protocol.
pub fn upgrade<F: Future<Output = ()> + Send>(
    request: Request,
    protocol: &'static str,
    talk: impl FnOnce(TokioIo<Upgraded>) -> F + Send + 'static,
) -> Response {
    if request.headers().get(header::UPGRADE).is_none_or(|asked| asked != protocol) {
        return (StatusCode::BAD_REQUEST, format!("in this server's version, this upgrades to {protocol}"))
            .into_response();
    }
    tokio::spawn(async move {
        if let Ok(socket) = hyper::upgrade::on(request).await {
            talk(TokioIo::new(socket)).await;
        }
    });
    (StatusCode::SWITCHING_PROTOCOLS, [(header::CONNECTION, "upgrade"), (header::UPGRADE, protocol)]).into_response()
}
