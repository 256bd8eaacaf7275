use anagrammer_transfer::text_file;

use super::Annotator;
use super::finder::WHOLE_DOCUMENT;
use super::gazetteer::Gazetteer;
use crate::config::Class;

pub const CLASS: Class<Box<dyn Annotator>> = Class {
    name: "gazetteer.File",
    keys: &[
        "fileName",
        "termSeparator",
        "type",
        "subtype",
        "caseSensitive",
        "exactWhitespace",
        "plural",
        WHOLE_DOCUMENT,
    ],
    build: |params| {
        Gazetteer::build(
            text_file::read(&params.travelling(&params.text_or("fileName", "gazetteer.txt")?))?.lines(),
            params,
        )
    },
};
