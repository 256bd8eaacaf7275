//! GNU parallel's command line, translated into one job. It is written from that program's manual and behaviour.
//!
//! Each command line is made here, and becomes a member that a shell runs:
//!
//! | Step | Module |
//! |---|---|
//! | Read the options | `arguments`, `options`, `amounts` |
//! | Cut each source into lines and columns | `sources` |
//! | Combine the sources into records | `records` |
//! | Give each command one record or several | `batches` |
//! | Fill in the replacement strings | `template`, `word`, `shell` |
//! | Make the job and its items | `plan`, `line` |
//! | Follow the results | `joblog`, `halt` |

mod amounts;
mod arguments;
mod batches;
mod halt;
mod joblog;
mod line;
mod options;
mod plan;
mod records;
mod shell;
mod sources;
mod template;
mod word;

pub use self::arguments::translate_arguments;
pub use self::halt::{OTHER_ERROR, Tally, has_ended_by_itself};
pub use self::joblog::Joblog;
pub use self::line::{Line, Preview};
pub use self::options::{Control, Options, Output};
pub use self::plan::{Plan, Translation};

/// One argument from each source, or from each of its columns.
type Record = Vec<String>;
