//! Placeholders, which stand for a member's item, a part of it, or one of its parameters. Those for the item are GNU
//! parallel's.

mod invocation;
mod part;
mod quoting;
mod shell;

use std::borrow::Cow;

use anagrammer_proto::api::JobRequest;
use anagrammer_proto::command::{CommandSpec, PlainValues};
use anagrammer_proto::row::Row;

use self::invocation::{Syntax, shell_texts, syntax_of};
pub use self::invocation::{is_shell, posix_shell_texts};
pub use self::part::Part;
use crate::command::has_plain_values;
use crate::items::param_names;
use crate::pattern::escape;
pub use crate::pattern::has_wildcard;

/// Stands for the item, unless the job names another text for that.
pub const ITEM_PLACEHOLDER: &str = "{}";
/// Stands for all that a member's `in` names, in its command.
pub const INPUTS_PLACEHOLDER: &str = "{in}";
const PARTS: [(&str, Part); 4] =
    [("{.}", Part::WithoutEnding), ("{/}", Part::Name), ("{//}", Part::Folder), ("{/.}", Part::NameWithoutEnding)];

/// The placeholders that one job has. Any other braces are text. The default has none.
#[derive(Clone, Default)]
pub struct Placeholders<'a> {
    /// What stands for a plain value, if members have any.
    item: Option<&'a str>,
    params: Cow<'a, [String]>,
    /// What [`INPUTS_PLACEHOLDER`] stands for, if anything.
    inputs: Option<&'a [String]>,
}

/// A placeholder in a template.
struct Placeholder<'t> {
    at: usize,
    written: &'t str,
    meaning: Meaning,
}

#[derive(Clone, Copy)]
enum Meaning {
    /// A part of a plain value.
    Plain(Part),
    /// The parameter at this place among the job's.
    Param(usize),
    /// One of the member's inputs.
    Input,
}

impl<'a> Placeholders<'a> {
    /// `item` stands for a plain value, if members have any. `params` are the parameters' names.
    pub fn new(item: Option<&'a str>, params: &'a [String]) -> Placeholders<'a> {
        Placeholders { item, params: params.into(), inputs: None }
    }

    /// Those of a stored job.
    pub fn of(spec: &'a CommandSpec) -> Placeholders<'a> {
        if !spec.has_items || spec.kind.is_some() {
            return Placeholders::default();
        }
        let item = spec.placeholder.as_deref().unwrap_or(ITEM_PLACEHOLDER);
        Placeholders::new((spec.plain_values != PlainValues::None).then_some(item), &spec.columns)
    }

    /// Those of the job that a request asks for.
    pub fn of_request(job: &'a JobRequest) -> Placeholders<'a> {
        let item = job.placeholder.as_deref().unwrap_or(ITEM_PLACEHOLDER);
        Placeholders { item: has_plain_values(job).then_some(item), params: param_names(job).into(), inputs: None }
    }

    /// The same, with [`INPUTS_PLACEHOLDER`] for these files.
    pub fn with_inputs(self, inputs: &'a [String]) -> Placeholders<'a> {
        Placeholders { inputs: Some(inputs), ..self }
    }

    /// What stands for a plain value, if members have any.
    pub fn for_item(&self) -> Option<&'a str> {
        self.item
    }

    /// The parameters' names.
    pub fn params(&self) -> &[String] {
        &self.params
    }

    /// Whether the template has any of them.
    pub fn are_in(&self, template: &str) -> bool {
        self.find(template).next().is_some()
    }

    /// Where the template has its first.
    pub fn first_in(&self, template: &str) -> Option<usize> {
        self.find(template).next().map(|placeholder| placeholder.at)
    }

    /// Whether the template has one for a plain value or a part of it.
    pub fn has_plain_in(&self, template: &str) -> bool {
        self.find(template).any(|placeholder| placeholder.is_plain())
    }

    /// Whether the template has the one for the member's inputs.
    pub fn has_inputs_in(&self, template: &str) -> bool {
        self.find(template).any(|placeholder| placeholder.is_input())
    }

    /// Whether the text is one placeholder for a value, and nothing else.
    pub fn is_all_of(&self, text: &str) -> bool {
        self.find(text).next().is_some_and(|first| first.written == text.trim() && !first.is_input())
    }

    /// Fills in a template. One that has a place for a plain value is repeated for each of the item's, and one that has a
    /// place for an input is repeated for each of those.
    ///
    /// It makes one pass, so braces in a value stay as they are.
    pub fn expand(&self, template: &str, item: &str) -> Vec<String> {
        self.expand_with(template, item, |value| value.into())
    }

    /// The same for a template that is a pattern. Wildcards in the item are text.
    pub fn expand_pattern(&self, template: &str, item: &str) -> Vec<String> {
        self.expand_with(template, item, |value| escape(value).into())
    }

    fn expand_with(&self, template: &str, item: &str, write: impl Fn(&str) -> Cow<str>) -> Vec<String> {
        let row = Row::new(item, &self.params);
        let placeholders = Vec::from_iter(self.find(template));
        let fill = |turn| {
            replace(template, &placeholders, |placeholder| write(placeholder.part(placeholder.value(&row, turn))))
        };
        Turn::all(&placeholders, &row, self.inputs.unwrap_or_default()).map(fill).collect()
    }

    /// Fills in each of the templates.
    pub fn expand_all(&self, templates: &[String], item: &str) -> Vec<String> {
        templates.iter().flat_map(|template| self.expand(template, item)).collect()
    }

    /// Fills in a command. In a shell's `-c` text each value is quoted, so that it is never read as code, unless its
    /// placeholder is all of that text.
    pub fn expand_command(&self, arguments: &[String], item: &str) -> Result<Vec<String>, String> {
        let shell_texts = shell_texts(arguments);
        let mut expanded = Vec::with_capacity(arguments.len());
        for (at, template) in arguments.iter().enumerate() {
            match shell_texts.iter().rfind(|(text, _)| *text == at) {
                Some(&(_, syntax)) => expanded.push(self.expand_shell_text(template, syntax, item)?),
                None => expanded.extend(self.expand(template, item)),
            }
        }
        Ok(expanded)
    }

    /// The command by which `shell` runs the text, filled in as by [`Placeholders::expand_command`].
    pub fn expand_shell_command(&self, shell: &str, text: &str, item: &str) -> Result<Vec<String>, String> {
        let text = self.expand_shell_text(text, syntax_of(shell).unwrap_or(Syntax::Other), item)?;
        Ok(vec![shell.into(), "-c".into(), text])
    }

    fn expand_shell_text(&self, text: &str, syntax: Syntax, item: &str) -> Result<String, String> {
        if !self.are_in(text) {
            return Ok(text.into());
        }
        if !self.is_all_of(text) {
            let row = Row::new(item, &self.params);
            let inputs = self.inputs.unwrap_or_default();
            return quoting::expand(text, &Vec::from_iter(self.find(text)), syntax, &row, inputs);
        }
        let [command] =
            self.expand(text, item).try_into().map_err(|_| "a line that is itself the command cannot be in a batch")?;
        Ok(command)
    }

    /// The template's placeholders, in order.
    fn find<'t>(&self, template: &'t str) -> impl Iterator<Item = Placeholder<'t>> {
        let first = self.item.and_then(|item| item.bytes().next()).unwrap_or(b'{');
        let mut done = 0;
        std::iter::from_fn(move || {
            let mut starts = template[done..].bytes().enumerate().filter(|(_, byte)| [b'{', first].contains(byte));
            let found = starts.find_map(|(offset, _)| self.starting_at(template, done + offset))?;
            done = found.at + found.written.len();
            Some(found)
        })
    }

    fn starting_at<'t>(&self, template: &'t str, at: usize) -> Option<Placeholder<'t>> {
        let rest = &template[at..];
        let found = |written: &str, meaning| Placeholder { at, written: &rest[..written.len()], meaning };
        if let Some(item) = self.item.filter(|item| !item.is_empty() && rest.starts_with(item)) {
            return Some(found(item, Meaning::Plain(Part::Whole)));
        }
        let inside = rest.strip_prefix('{')?;
        if let Some((written, part)) = PARTS.into_iter().find(|(written, _)| rest.starts_with(written)) {
            return self.item.map(|_| found(written, Meaning::Plain(part)));
        }
        // `${name}` is the shell's.
        if template[..at].ends_with('$') {
            return None;
        }
        let is_named = |name: &String| inside.strip_prefix(name.as_str()).is_some_and(|after| after.starts_with('}'));
        let Some(place) = self.params.iter().position(is_named) else {
            let is_input = self.inputs.is_some() && rest.starts_with(INPUTS_PLACEHOLDER);
            return is_input.then(|| found(INPUTS_PLACEHOLDER, Meaning::Input));
        };
        Some(found(&rest[..self.params[place].len() + "{}".len()], Meaning::Param(place)))
    }
}

/// The plain value and the input for which a word is being written.
#[derive(Clone, Copy, Default)]
struct Turn<'v> {
    plain: &'v str,
    input: &'v str,
}

impl<'v> Turn<'v> {
    /// One for each time that a word with these placeholders is written.
    fn all(placeholders: &[Placeholder], row: &Row<'v>, inputs: &'v [String]) -> impl Iterator<Item = Turn<'v>> {
        let plains = if placeholders.iter().any(Placeholder::is_plain) { row.plain() } else { &[""] };
        let has_input = placeholders.iter().any(Placeholder::is_input);
        let repeats = if has_input { inputs.len() } else { 1 };
        let input = move |number: usize| inputs.get(number).map_or("", String::as_str);
        plains.iter().flat_map(move |plain| (0..repeats).map(move |number| Turn { plain, input: input(number) }))
    }
}

impl Placeholder<'_> {
    fn is_plain(&self) -> bool {
        matches!(self.meaning, Meaning::Plain(_))
    }

    fn is_input(&self) -> bool {
        matches!(self.meaning, Meaning::Input)
    }

    /// The whole value that it is about.
    fn value<'v>(&self, row: &Row<'v>, turn: Turn<'v>) -> &'v str {
        match self.meaning {
            Meaning::Param(place) => row.named().get(place).copied().unwrap_or_default(),
            Meaning::Plain(_) => turn.plain,
            Meaning::Input => turn.input,
        }
    }

    /// What it stands for of that value.
    fn part<'v>(&self, value: &'v str) -> &'v str {
        match self.meaning {
            Meaning::Plain(part) => part.of(value),
            Meaning::Param(_) | Meaning::Input => value,
        }
    }
}

/// The template, with what `replacement` gives in place of each of its placeholders.
fn replace<'v>(
    template: &str,
    placeholders: &[Placeholder],
    replacement: impl Fn(&Placeholder) -> Cow<'v, str>,
) -> String {
    let mut replaced = String::new();
    let mut done = 0;
    for placeholder in placeholders {
        replaced += &template[done..placeholder.at];
        replaced += &replacement(placeholder);
        done = placeholder.at + placeholder.written.len();
    }
    replaced + &template[done..]
}

/// Whether the text is one of the placeholders for an item or its parts.
pub fn is_built_in(text: &str) -> bool {
    text == ITEM_PLACEHOLDER || PARTS.iter().any(|(written, _)| *written == text)
}

#[test]
fn placeholders_mean_what_they_do_in_gnu_parallel() {
    let expand = |item| Placeholders::new(Some("{}"), &[]).expand("{} {.} {/} {//} {/.} {x}", item).concat();
    assert_eq!(expand("a.d/b.tar.gz"), "a.d/b.tar.gz a.d/b.tar b.tar.gz a.d b.tar {x}");
    assert_eq!(expand("/a.d/{}"), "/a.d/{} /a.d/{} {} /a.d {} {x}");
    assert_eq!(expand("b"), "b b b . b {x}");
}
