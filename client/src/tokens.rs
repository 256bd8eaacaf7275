//! The calls that make, list and revoke tokens. They need the server's own.

use anagrammer_proto::api::{Role, TokenRequest, TokenView};

use crate::client::encoded;
use crate::{Client, Error};

impl Client {
    /// The tokens that the server has made, without their secrets.
    pub fn tokens(&self) -> Result<Vec<TokenView>, Error> {
        Ok(self.rest().get("/tokens")?)
    }

    /// Makes a token. Only this reply has its secret.
    pub fn create_token(&self, name: &str, role: Role) -> Result<TokenView, Error> {
        Ok(self.rest().send("POST", "/tokens", &TokenRequest { name: name.into(), role })?)
    }

    /// Revokes a token, and cuts off those who use it.
    pub fn revoke_token(&self, name: &str) -> Result<TokenView, Error> {
        Ok(self.rest().send("DELETE", &format!("/tokens/{}", encoded(name)), &())?)
    }
}
