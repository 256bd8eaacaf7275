//! The tokens that the server has made for workers and readers. Only their hashes are kept.

use anagrammer_proto::api::{Role, TokenView};
use anagrammer_proto::time::Time;

use super::Store;
use super::sql::{Sql, from_name, to_name};

/// A token, as far as it is stored.
#[derive(Clone)]
pub struct StoredToken {
    /// What it is listed and revoked by.
    pub name: String,
    /// What it allows.
    pub role: Role,
    /// The hash of the whole token.
    pub hash: blake3::Hash,
    /// When it was made.
    pub created: Time,
}

impl StoredToken {
    /// What the API shows of it.
    pub fn view(&self) -> TokenView {
        TokenView { name: self.name.clone(), role: self.role, created: self.created.rfc3339(), token: None }
    }
}

impl Store {
    /// All the tokens that have not been revoked.
    pub fn tokens(&self) -> rusqlite::Result<Vec<StoredToken>> {
        self.db.all("SELECT name, role, hash, created FROM tokens", [], |row| {
            let hash = blake3::Hash::from_bytes(row.get(2)?);
            Ok(StoredToken { name: row.get(0)?, role: from_name(row, 1)?, hash, created: Time(row.get(3)?) })
        })
    }

    /// Says whether the token was added. It is not if another has its name.
    pub fn add_token(&mut self, token: &StoredToken) -> rusqlite::Result<bool> {
        let row = (&token.name, to_name(&token.role), token.hash.as_bytes(), token.created.0);
        Ok(self.db.run("INSERT OR IGNORE INTO tokens VALUES (?, ?, ?, ?)", row)? > 0)
    }

    /// Removes the token of this name, if there is one.
    pub fn remove_token(&mut self, name: &str) -> rusqlite::Result<()> {
        self.db.run("DELETE FROM tokens WHERE name = ?", [name]).map(drop)
    }
}
