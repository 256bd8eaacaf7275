//! The names of a job's parameters.

use std::collections::HashMap;

use anagrammer_proto::api::{JobRequest, Table};

use crate::placeholders::is_built_in;

const MAX_PARAMS: usize = 1000;
const MAX_NAME_BYTES: usize = 200;

/// The names of the last values of the job's items: its `columns`, its table's, and then its `params`.
pub fn param_names(job: &JobRequest) -> Vec<String> {
    let mut names = job.columns.clone().unwrap_or_default();
    if let Some(Table::Rows(rows)) = &job.table {
        names.extend(rows.first().into_iter().flatten().map(|name| name.0.clone()));
    }
    names.extend(job.params.names().map(String::from));
    names
}

/// The variable that has a parameter's value. Whatever in the name is no letter or digit becomes `_`.
pub fn param_variable(name: &str) -> String {
    format!("ANAGRAMMER_PARAM_{}", name.replace(|letter: char| !letter.is_alphanumeric(), "_"))
}

/// Fails unless each name gives a placeholder and a variable of its own.
pub(super) fn check_names(names: &[String]) -> Result<(), String> {
    if names.len() > MAX_PARAMS {
        return Err(format!("a job can have at most {MAX_PARAMS} parameters, not {}", names.len()));
    }
    let mut by_variable = HashMap::new();
    for name in names {
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) || name.contains(char::is_control) {
            return Err(format!("a parameter's name must be one line of 1 to {MAX_NAME_BYTES} bytes, not {name:?}"));
        }
        if name.contains(['{', '}']) {
            return Err(format!("a parameter's name cannot have braces, as \"{name}\" has"));
        }
        if is_built_in(&format!("{{{name}}}")) {
            return Err(format!("a parameter cannot be named \"{name}\", as {{{name}}} is a placeholder already"));
        }
        let variable = param_variable(name);
        match by_variable.insert(variable.clone(), name) {
            Some(other) if other == name => return Err(format!("there are two parameters named \"{name}\"")),
            Some(other) => {
                return Err(format!("the parameters \"{other}\" and \"{name}\" would both be ${variable}; rename one"));
            }
            None => {}
        }
    }
    Ok(())
}
