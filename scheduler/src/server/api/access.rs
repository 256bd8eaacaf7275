//! Who may use which route. The server's own token is good for all, and any other only for those listed here.

use anagrammer_proto::api::{ErrorCode, Role};
use anagrammer_spec::access::TOKEN_FILE;
use anagrammer_spec::kind::KindInfo;
use axum::body::{Body, HttpBody};
use axum::extract::{MatchedPath, Request, State};
use axum::http::{Method, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{Context, PREFIX};
use crate::connections::InTheClear;
use crate::server::ApiError;
use crate::server::tokens::Caller;
use crate::web::bearer;

/// What a read-only token may GET. None of these may show a variable's value, a hook, or a login in a URL.
const READABLE: &[&str] = &[
    "/agents",
    "/drains",
    "/events",
    "/hosts",
    "/jobs",
    "/jobs/{id}",
    "/jobs/{id}/archive",
    "/jobs/{id}/failures",
    "/jobs/{id}/files/{blob}",
    "/jobs/{id}/graph",
    "/jobs/{id}/members",
    "/jobs/{id}/members/{index}/held-up",
    "/jobs/{id}/members/{index}/{channel}",
    "/jobs/{id}/members/{index}/{channel}/screen",
    "/jobs/{id}/results",
    "/jobs/{id}/rows",
    "/jobs/{id}/table",
    "/jobs/{id}/usage",
    "/kinds",
    "/metrics",
    "/overview",
    "/queues",
    "/schedules",
    "/schedules/{id}",
    "/server",
    "/shares",
];

/// The role that may use a route, if any may.
fn role_for(method: &Method, route: &str, kinds: &[KindInfo]) -> Option<Role> {
    let route = route.strip_prefix(PREFIX).unwrap_or(route);
    let lists_services = kinds.iter().filter_map(|kind| kind.service).any(|service| service.route == route);
    match (method, route) {
        (&Method::GET, "/workers") => Some(Role::Worker),
        (&Method::GET | &Method::HEAD, _) if READABLE.contains(&route) || lists_services => Some(Role::ReadOnly),
        // A download, whose list of files is too long for a URL.
        (&Method::POST, "/jobs/{id}/files") => Some(Role::ReadOnly),
        _ => None,
    }
}

/// Adds to the OpenAPI document the role that each route admits.
pub fn describe_roles(document: &mut Value, kinds: &[KindInfo]) {
    for (route, operations) in document["paths"].as_object_mut().into_iter().flatten() {
        for (method, operation) in operations.as_object_mut().into_iter().flatten() {
            let role = method.to_uppercase().parse().ok().and_then(|method| role_for(&method, route, kinds));
            if let Some(role) = role {
                operation["security"] = json!([{"token": []}, {"token": [role]}]);
            }
        }
    }
}

/// Refuses a request that others on the network could read, whatever its token.
pub async fn require_privacy(request: Request, next: Next) -> Result<Response, ApiError> {
    if request.extensions().get::<InTheClear>().is_some() {
        let message = "this server takes no token over plain HTTP from beyond loopback. For a browser or curl, start it \
            with --tls-cert and --tls-key and use https:// on the same port, or go through an ssh tunnel. For anagrammer, \
            use this version and an http:// URL. On a network that you trust, start the server with --plain-http";
        return Err(ApiError::new(ErrorCode::TlsRequired, message));
    }
    Ok(next.run(request).await)
}

/// Lets a request through if its token is good for its route, and only for as long as the token is valid.
///
/// The request gets a lesser token's [`Role`], and a [`CancellationToken`], which a route that upgrades its connection
/// must heed itself.
pub async fn require_token(State(app): Context, mut request: Request, next: Next) -> Response {
    let (role, revocation) = match app.tokens.identify(bearer(request.headers())) {
        Some(Caller::Owner) => return next.run(request).await,
        Some(Caller::Limited { role, revocation }) => (role, revocation),
        None => return unauthorized(),
    };
    let route = request.extensions().get::<MatchedPath>().map_or("", MatchedPath::as_str);
    if role_for(request.method(), route, app.kinds) != Some(role) {
        let message = format!("a {role} token does not allow this; use the server's own token");
        return ApiError::new(ErrorCode::Forbidden, message).into_response();
    }
    request.extensions_mut().insert(role);
    request.extensions_mut().insert(revocation.clone());
    match revocation.run_until_cancelled(next.run(request)).await {
        Some(response) => response.map(|body| until_revoked(body, revocation)),
        None => unauthorized(),
    }
}

fn unauthorized() -> Response {
    let message = format!(
        "the token is missing or wrong, or has been revoked; \
         the server's own is in the file `{TOKEN_FILE}` in its state folder"
    );
    ([(header::WWW_AUTHENTICATE, "Bearer")], ApiError::new(ErrorCode::Unauthorized, message)).into_response()
}

/// A stream that is cut off ends in an error, so that the client does not take it for whole.
fn until_revoked(body: Body, revocation: CancellationToken) -> Body {
    if body.size_hint().exact().is_some() {
        return body;
    }
    let data = body.into_data_stream().take_until(revocation.clone().cancelled_owned());
    let error = std::iter::from_fn(move || revocation.is_cancelled().then(|| Err(axum::Error::new("revoked"))));
    Body::from_stream(data.chain(stream::iter(error)))
}
