use super::Annotator;
use super::finder::WHOLE_DOCUMENT;
use super::pattern::annotator;
use crate::config::Class;
use crate::document::Entity;

const TYPE: &str = "uk.gov.dstl.baleen.types.common.Url";
/// Brackets count in pairs, and the end of a sentence does not.
const PATTERN: &str =
    r#"(?-u:\b)(?i-u:https?://|ftp://|www\.)(?:[^\s<>"“”()\[\]，。]|\([^\s<>"()]*\))*(?:[\w/=&%#~+-]|\([^\s<>"()]*\))"#;

pub const CLASS: Class<Box<dyn Annotator>> = Class {
    name: "regex.Url",
    keys: &[WHOLE_DOCUMENT],
    build: |params| annotator(PATTERN, params, |found| Some(Entity::new(TYPE, None, found.range()))),
};
