use super::Annotator;
use super::finder::WHOLE_DOCUMENT;
use super::pattern::{COMMS_IDENTIFIER, annotator};
use crate::config::Class;
use crate::document::Entity;

/// ASCII and accented Latin letters. Scripts without spaces would run into the address.
const PATTERN: &str = r"[A-Za-z0-9_À-ÖØ-öø-ž][A-Za-z0-9_À-ÖØ-öø-ž.%+'-]*@(?:[A-Za-z0-9À-ÖØ-öø-ž-]+\.)+[A-Za-z]{2,}";

pub const CLASS: Class<Box<dyn Annotator>> = Class {
    name: "regex.Email",
    keys: &[WHOLE_DOCUMENT],
    build: |params| {
        annotator(PATTERN, params, |found| Some(Entity::new(COMMS_IDENTIFIER, Some("email"), found.range())))
    },
};
