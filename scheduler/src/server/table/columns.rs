//! The names of a table's columns. Where a parameter's or a field's name is taken, it gets a prefix.

use std::borrow::Cow;

/// Comes before all others, if it is asked for.
const STEP: &str = "step";
/// The first column. The parameters follow it.
pub const ITEM: &str = "item";
/// The columns between the parameters and the value's fields.
pub const OUTCOME: [&str; 6] = ["state", "exit_code", "seconds", "host", "cpu_seconds", "peak_mib"];
const PARAM_PREFIX: &str = "param.";
const FIELD_PREFIX: &str = "value.";

/// The columns that each row of one job has.
pub struct Columns {
    /// In order, and all different.
    pub names: Vec<String>,
}

impl Columns {
    pub fn new(params: &[String], has_step: bool) -> Columns {
        let column = |name: &String| {
            // A name that looks prefixed could clash with one that is.
            let has_prefix = name.starts_with(PARAM_PREFIX) || name.starts_with(FIELD_PREFIX);
            let is_taken = name == ITEM || (has_step && name == STEP) || OUTCOME.contains(&name.as_str());
            if is_taken || has_prefix { format!("{PARAM_PREFIX}{name}") } else { name.clone() }
        };
        let names = has_step
            .then(|| STEP.into())
            .into_iter()
            .chain([ITEM.into()])
            .chain(params.iter().map(column))
            .chain(OUTCOME.map(String::from));
        Columns { names: names.collect() }
    }

    pub fn has_step(&self) -> bool {
        self.names[0] == STEP
    }

    /// The column for a field of a value. It depends on no other field, so that rows can be written as they come.
    pub fn of_field<'a>(&self, field: &'a str) -> Cow<'a, str> {
        // As `state` becomes `value.state`, a field of that name must make way in turn.
        let bare = field.trim_start_matches(FIELD_PREFIX);
        if self.names.iter().any(|name| name == bare) { format!("{FIELD_PREFIX}{field}").into() } else { field.into() }
    }
}

#[test]
fn no_two_columns_have_the_same_name() {
    let bare = ["step", "state", "item", "lr", "value", ""];
    let prefixes = ["", "value.", "param.", "value.value.", "value.param.", "param.value."];
    let names = Vec::from_iter(prefixes.iter().flat_map(|prefix| bare.map(|name| format!("{prefix}{name}"))));
    for params in (0..=names.len()).flat_map(|cut| [&names[..cut], &names[cut..]]) {
        let columns = Columns::new(params, true);
        let fields = names.iter().map(|field| columns.of_field(field).into_owned());
        let all = std::collections::BTreeSet::from_iter(columns.names.iter().cloned().chain(fields));
        assert_eq!(all.len(), columns.names.len() + names.len(), "{params:?}");
    }
}
