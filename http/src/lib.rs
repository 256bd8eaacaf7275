//! All the HTTP that Anagrammer speaks as a client, with one set-up and one trust policy.

pub mod mesos;
pub mod rest;
pub mod tls;
