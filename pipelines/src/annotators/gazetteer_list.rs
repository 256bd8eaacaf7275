use super::Annotator;
use super::gazetteer::Gazetteer;
use crate::config::Class;

pub const CLASS: Class<Box<dyn Annotator>> = Class {
    name: "gazetteer.List",
    keys: &["terms", "termSeparator", "type", "subtype", "caseSensitive"],
    build: |params| Gazetteer::build(params.list("terms").iter().map(String::as_str), params),
};
