use std::net::Ipv4Addr;

use super::Annotator;
use super::finder::WHOLE_DOCUMENT;
use super::pattern::{COMMS_IDENTIFIER, annotator};
use crate::config::Class;
use crate::document::Entity;

/// All of a dotted number, so that part of a longer one is not taken for an address.
const PATTERN: &str = r"(?-u:\b)[0-9]+(?:\.[0-9]+){3,}(?-u:\b)";

pub const CLASS: Class<Box<dyn Annotator>> = Class {
    name: "regex.IpV4",
    keys: &[WHOLE_DOCUMENT],
    build: |params| {
        annotator(PATTERN, params, |found| {
            found
                .as_str()
                .parse::<Ipv4Addr>()
                .ok()
                .map(|_| Entity::new(COMMS_IDENTIFIER, Some("ipv4address"), found.range()))
        })
    },
};
