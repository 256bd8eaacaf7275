use super::Annotator;
use super::finder::WHOLE_DOCUMENT;
use super::gazetteer::Gazetteer;
use crate::config::Class;

pub const CLASS: Class<Box<dyn Annotator>> = Class {
    name: "gazetteer.List",
    keys: &["terms", "termSeparator", "type", "subtype", "caseSensitive", "exactWhitespace", "plural", WHOLE_DOCUMENT],
    build: |params| Gazetteer::build(params.list("terms").iter().map(String::as_str), params),
};
