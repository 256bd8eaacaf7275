//! Fills a member's item into its job's command and file names.

use anagrammer_proto::command::CommandSpec;

/// The template with its placeholders filled in, if members have items.
pub fn fill_in(spec: &CommandSpec, template: &str, item: &str) -> String {
    if spec.has_items && spec.kind.is_none() { crate::placeholders::expand(template, item) } else { template.into() }
}

/// The program and its arguments for one member.
pub fn member_arguments(spec: &CommandSpec, item: &str) -> Result<Vec<String>, String> {
    if spec.has_items { crate::placeholders::expand_command(&spec.arguments, item) } else { Ok(spec.arguments.clone()) }
}
