//! The ways in which members' output can be printed.

use super::tag::Tag;

/// How a run prints what its members write.
#[derive(Clone, Copy)]
pub struct Style {
    pub order: Order,
    pub grain: Grain,
    /// What goes before each line of stdout and stderr.
    pub tag: Option<Tag>,
}

/// Whose turn it is to be printed.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    /// The first member in the list that has not been printed whole. The others wait.
    List,
    /// Any member that has something to print.
    Finish,
}

/// How much a member must have written before that is printed.
#[derive(Clone, Copy, PartialEq)]
pub enum Grain {
    /// All of its output: nothing shows until it is over, and then only its last attempt.
    Member,
    /// A whole line, which ends with a newline or a carriage return.
    Line,
    /// Anything.
    Byte,
}
