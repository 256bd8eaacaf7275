//! GNU parallel's placeholders, which stand for a member's item or a part of it.

mod invocation;
mod shell;

use self::invocation::{Syntax, shell_texts};
use self::shell::{Occurrence, Quoting, is_name_letter};
use crate::units::is_digits;

const PLACEHOLDERS: [&str; 5] = ["{}", "{.}", "{/}", "{//}", "{/.}"];

/// Whether the template has a placeholder to fill in.
pub fn has_placeholder(template: &str) -> bool {
    PLACEHOLDERS.iter().any(|placeholder| template.contains(placeholder))
}

/// Whether an output's name is a pattern. Only its template can make it one: wildcards in an item are text.
pub fn has_wildcard(template: &str) -> bool {
    template.contains(['*', '?'])
}

/// Fills in the template's placeholders. It makes one pass, so braces in the item stay as they are.
pub fn expand(mut template: &str, item: &str) -> String {
    let mut expanded = String::new();
    while let Some(at) = template.find('{') {
        expanded += &template[..at];
        let found = placeholder_at(&template[at..]);
        expanded += found.map_or("{", |placeholder| part(placeholder, item));
        template = &template[at + found.map_or(1, str::len)..];
    }
    expanded + template
}

/// Refuses a command in which a line could not be kept as text. A whole number always can.
pub fn check(arguments: &[String]) -> Result<(), String> {
    expand_command(arguments, "any line").map(drop)
}

/// Fills in a command's placeholders. In a shell's `-c` text the item is quoted, so that it is never read as code,
/// unless the placeholder is all of that text.
pub fn expand_command(arguments: &[String], item: &str) -> Result<Vec<String>, String> {
    let mut expanded: Vec<_> = arguments.iter().map(|template| expand(template, item)).collect();
    for (at, syntax) in shell_texts(arguments) {
        let text = &arguments[at];
        if has_placeholder(text) && !PLACEHOLDERS.contains(&text.trim()) {
            expanded[at] = expand_for_shell(text, syntax, item)?;
        }
    }
    Ok(expanded)
}

fn expand_for_shell(text: &str, syntax: Syntax, item: &str) -> Result<String, String> {
    let mut expanded = String::new();
    let mut done = 0;
    for Occurrence { at, placeholder, quoting } in shell::occurrences(text) {
        expanded += &text[done..at];
        done = at + placeholder.len();
        let quoting = if syntax == Syntax::Posix { quoting } else { Quoting::Unsure("in this kind of shell") };
        let part = part(placeholder, item);
        let escaped = part.replace('\'', r"'\''");
        // A number goes in as it is, as in `{1..{}}`, unless it would become part of `$name` or of `2>`.
        let is_number = is_digits(item);
        let would_join =
            expanded.trim_end_matches(is_name_letter).ends_with('$') || text[done..].starts_with(['<', '>']);
        expanded += &match quoting {
            Quoting::Comment => placeholder.into(),
            Quoting::Single => escaped,
            Quoting::Unsure(_) if is_number => escaped,
            Quoting::Bare | Quoting::Double if is_number && !would_join => escaped,
            Quoting::Bare => format!("'{escaped}'"),
            Quoting::Double => format!("\"'{escaped}'\""),
            Quoting::Unsure(place) => {
                return Err(format!(
                    "{placeholder} cannot be quoted safely {place}, so a line could run as a command. \
                     Give it to the shell as an argument instead, as in: sh -c 'wc -l \"$1\"' sh {placeholder}"
                ));
            }
        };
    }
    Ok(expanded + &text[done..])
}

fn placeholder_at(text: &str) -> Option<&'static str> {
    PLACEHOLDERS.into_iter().find(|placeholder| text.starts_with(placeholder))
}

fn part<'a>(placeholder: &str, item: &'a str) -> &'a str {
    let name = item.rsplit('/').next().unwrap_or(item);
    let without_ending = |path: &'a str| {
        path.rsplit_once('.').filter(|(_, ending)| !ending.contains('/')).map_or(path, |(stem, _)| stem)
    };
    match placeholder {
        "{.}" => without_ending(item),
        "{/}" => name,
        "{/.}" => without_ending(name),
        "{//}" => match std::path::Path::new(item).parent().and_then(|folder| folder.to_str()) {
            Some("") => ".",
            folder => folder.unwrap_or(item),
        },
        _ => item,
    }
}

#[test]
fn placeholders_mean_what_they_do_in_gnu_parallel() {
    let all = "{} {.} {/} {//} {/.} {x}";
    assert_eq!(expand(all, "a.d/b.tar.gz"), "a.d/b.tar.gz a.d/b.tar b.tar.gz a.d b.tar {x}");
    assert_eq!(expand(all, "/a.d/{}"), "/a.d/{} /a.d/{} {} /a.d {} {x}");
    assert_eq!(expand(all, "b"), "b b b . b {x}");
}
