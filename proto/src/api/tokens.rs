//! Tokens that allow less than the server's own.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a token allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// Joining as a worker, and nothing else.
    Worker,
    /// Reading jobs, their output and their files, and the state of the cluster.
    ReadOnly,
}

impl std::fmt::Display for Role {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(match self {
            Role::Worker => "worker",
            Role::ReadOnly => "read-only",
        })
    }
}

/// Asks for a new token.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TokenRequest {
    /// What it is listed and revoked by. No other token may have it.
    pub name: String,
    /// What it allows.
    pub role: Role,
}

/// A token that the server has made.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct TokenView {
    /// What it is listed and revoked by.
    pub name: String,
    /// What it allows.
    pub role: Role,
    /// When it was made, in RFC 3339 form.
    pub created: String,
    /// The token itself. Only the reply that makes it has this, as the server keeps just a hash.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
}
