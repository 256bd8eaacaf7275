//! All the HTTP that Anagrammer speaks as a client, with one set-up, one trust policy and one retry policy.
//!
//! | To | Use | Proxies and redirects |
//! |---|---|---|
//! | our own server | [`rest`], or [`upgrade`] for a lasting two-way connection | never, so that the token stays with us |
//! | Mesos | [`mesos`] | no proxy; the caller follows a redirect to the leader |
//! | anyone else | [`web`] | as curl does |
//!
//! [`tls`] says whom all of them trust, and has the server's side too. [`endpoint`] says when our own server is spoken to
//! over TLS, and [`retry`] how long to pause after a failure.

#![warn(missing_docs)]

pub mod endpoint;
pub mod mesos;
pub mod rest;
pub mod retry;
mod setup;
pub mod tls;
pub mod upgrade;
pub mod web;
