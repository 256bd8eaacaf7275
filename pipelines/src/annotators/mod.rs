//! Annotators add to a document. Each is one entry in [`ANNOTATORS`].

mod annotator;
mod custom;
mod finder;
mod gazetteer;
mod money;
mod patterns;
mod plural;
mod program;

pub use self::annotator::Annotator;
use self::annotator::AnnotatorClass;

pub const ANNOTATORS: &[AnnotatorClass] = &[
    patterns::EMAIL,
    patterns::URL,
    patterns::IP_V4,
    patterns::TELEPHONE,
    money::CLASS,
    custom::CLASS,
    gazetteer::LIST,
    gazetteer::FILE,
    program::CLASS,
];
