//! Lets Anagrammer stand in for other programs. Each module translates one program's command line, settings and
//! jobs into ours, so that no other library crate has to know that program.

#![warn(missing_docs)]

pub mod cthulhu;
pub mod kuhnuri;
pub mod parallel;
