//! Making, listing and revoking tokens.

use anagrammer_proto::api::{ErrorCode, TokenRequest, TokenView};
use anagrammer_proto::time::Time;
use axum::Json;
use axum::extract::{Path, State};
use bytes::Bytes;

use super::openapi::Table;
use super::{Context, Reply, parse};
use crate::server::ApiError;
use crate::server::fields::label;
use crate::store::StoredToken;

pub(super) fn add_routes(api: &mut Table) {
    api.get("/tokens", list, "List the workers' and the read-only tokens, without their secrets")
        .gives::<Vec<TokenView>>();
    api.post("/tokens", create, "Make a token. Only this reply shows it.").takes::<TokenRequest>().gives::<TokenView>();
    api.delete("/tokens/{name}", revoke, "Revoke a token, and cut off those who use it").gives::<TokenView>();
}

async fn list(State(app): Context) -> Json<Vec<TokenView>> {
    Json(app.tokens.list())
}

async fn create(State(app): Context, body: Bytes) -> Reply<TokenView> {
    let TokenRequest { name, role } = parse(&body)?;
    let name = label("name", &name).map_err(ApiError::bad)?;
    let token = app.keys.server_key().token(&format!("{role}-{:032x}", rand::random::<u128>()));
    let stored = StoredToken { name, role, hash: blake3::hash(token.as_bytes()), created: Time::now() };
    let view = TokenView { token: Some(token), ..stored.view() };
    if !app.writer.clone().write(move |store| app.tokens.add(store, stored)).await? {
        let message = format!("there is a token {:?} already; revoke it, or choose another name", view.name);
        return Err(ApiError::new(ErrorCode::Conflict, message));
    }
    Ok(Json(view))
}

async fn revoke(State(app): Context, Path(name): Path<String>) -> Reply<TokenView> {
    let missing = ApiError::missing(format!("there is no token {name:?}"));
    let revoked = app.writer.clone().write(move |store| app.tokens.revoke(store, &name)).await?;
    revoked.map(Json).ok_or(missing)
}
