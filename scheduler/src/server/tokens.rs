//! The tokens that a server takes: its own, its pilots', and those that it has made for workers and readers.

use std::collections::HashMap;

use anagrammer_http::tls::split_token;
use anagrammer_proto::api::{Role, TokenView};
use anyhow::ensure;
use parking_lot::RwLock;
use tokio_util::sync::CancellationToken;

use crate::store::{StateFolder, Store, StoredToken};

/// Whose request this is.
pub enum Caller {
    /// Someone with the server's own token, who may do anything.
    Owner,
    /// Someone with a token that the server has made.
    Limited {
        role: Role,
        /// Is cancelled when the token is revoked.
        revocation: CancellationToken,
    },
}

struct Entry {
    stored: StoredToken,
    revocation: CancellationToken,
}

/// The hashes of all valid tokens. A change takes the store, so that it is on disk before it has any effect.
pub struct Tokens {
    own: blake3::Hash,
    of_pilots: blake3::Hash,
    made: RwLock<HashMap<blake3::Hash, Entry>>,
}

impl Tokens {
    /// `own` is the server's token.
    pub fn load(own: &str, of_pilots: &str, store: &Store) -> rusqlite::Result<Tokens> {
        let [own, of_pilots] = [own, of_pilots].map(|token| blake3::hash(token.as_bytes()));
        let tokens = Tokens { own, of_pilots, made: RwLock::default() };
        store.tokens()?.into_iter().for_each(|stored| tokens.remember(stored));
        Ok(tokens)
    }

    /// `None` for a token that is wrong or revoked. Only hashes are compared, so the time taken gives nothing away.
    pub fn identify(&self, token: &str) -> Option<Caller> {
        let hash = blake3::hash(token.as_bytes());
        if hash == self.own {
            return Some(Caller::Owner);
        }
        if hash == self.of_pilots {
            return Some(Caller::Limited { role: Role::Worker, revocation: CancellationToken::new() });
        }
        let limited = |entry: &Entry| Caller::Limited { role: entry.stored.role, revocation: entry.revocation.clone() };
        self.made.read().get(&hash).map(limited)
    }

    /// In order of name.
    pub fn list(&self) -> Vec<TokenView> {
        let mut views = Vec::from_iter(self.made.read().values().map(|entry| entry.stored.view()));
        views.sort_by(|a, b| a.name.cmp(&b.name));
        views
    }

    /// Says whether the token was added. It is not if another has its name.
    pub fn add(&self, store: &mut Store, token: StoredToken) -> rusqlite::Result<bool> {
        let is_added = store.add_token(&token)?;
        if is_added {
            tracing::info!(name = token.name, role = %token.role, "token made");
            self.remember(token);
        }
        Ok(is_added)
    }

    /// Also ends the requests and connections that the token has open. `None` if no token has this name.
    pub fn revoke(&self, store: &mut Store, name: &str) -> rusqlite::Result<Option<TokenView>> {
        store.remove_token(name)?;
        let removed = self.made.write().extract_if(|_, entry| entry.stored.name == name).next();
        let Some((_, Entry { stored, revocation })) = removed else { return Ok(None) };
        revocation.cancel();
        tracing::info!(name, role = %stored.role, "token revoked");
        Ok(Some(stored.view()))
    }

    fn remember(&self, stored: StoredToken) {
        self.made.write().insert(stored.hash, Entry { stored, revocation: CancellationToken::new() });
    }
}

/// The server's own token: the one that was given, or else the one from the last start, or else a new one.
pub fn choose_own(given: Option<String>, folder: &StateFolder) -> anyhow::Result<String> {
    let stored = || {
        let text = std::fs::read_to_string(folder.token()).ok()?;
        Some(text.trim_start_matches('\u{feff}').trim().to_string())
    };
    let new = || blake3::Hash::from_bytes(rand::random()).to_string();
    let token = given.or_else(stored).filter(|token| !token.is_empty()).unwrap_or_else(new);
    ensure!(
        split_token(&token).is_none(),
        "a token from `anagrammer token` cannot be a server's own; unset ANAGRAMMER_TOKEN, or give it another value"
    );
    Ok(token)
}
