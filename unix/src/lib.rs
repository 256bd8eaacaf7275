//! What every part of the program needs to be a good Unix program.

#![warn(missing_docs)]

pub mod folders;
pub mod inherited;
pub mod limits;
pub mod os_text;
pub mod processes;
pub mod program;
pub mod signals;
pub mod stdio;
pub mod terminal;
pub mod umask;
pub mod usage;
