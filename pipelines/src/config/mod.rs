//! Baleen's dialect of YAML: keys in any letter case, includes, and the parameters of classes.

mod includes;
mod keys;
mod params;
mod yaml;

pub use self::includes::with_includes;
pub use self::keys::{into_list, into_map, remove_section, take, unknown};
pub use self::params::{Class, Params};
pub use self::yaml::{parse, read};
