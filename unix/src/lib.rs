//! What every part of the program needs to be a good Unix program.

pub mod os_text;
pub mod stdio;
