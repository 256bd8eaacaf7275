//! Finds the replacement strings in one word of a command, or in a tag, and fills them in.

use std::borrow::Cow;

use anagrammer_spec::placeholders::Part;
use anyhow::bail;

use super::shell::Shell;

/// What may follow a position or a name between braces.
const PARTS: [(&str, Part); 5] = [
    ("", Part::Whole),
    ("/.", Part::NameWithoutEnding),
    ("//", Part::Folder),
    (".", Part::WithoutEnding),
    ("/", Part::Name),
];

/// Which replacement strings there are.
pub(super) struct Syntax<'a> {
    /// `{}`, or what `-I` has put in its place.
    pub placeholder: &'a str,
    /// The columns' names.
    pub names: &'a [String],
    /// Whether the text around `{}`, up to a space or a tab, is repeated for each argument.
    pub repeats_context: bool,
}

/// What one command fills in.
#[derive(Clone, Copy)]
pub(super) struct Values<'a> {
    pub arguments: &'a [&'a str],
    pub sequence: u64,
    pub slot: &'a str,
}

#[derive(Clone, PartialEq)]
enum Piece {
    Text(String),
    /// Every argument, or this part of each.
    All(Part),
    /// A part of one argument. They count from 1, or back from -1.
    One {
        position: i64,
        part: Part,
    },
    Sequence,
    Slot,
}

/// One word of the command line that we were given. To a shell it may be many.
#[derive(Clone)]
pub(super) struct Word {
    pieces: Vec<Piece>,
    repeats_context: bool,
}

impl Syntax<'_> {
    /// The replacement string that the text starts with, and its length.
    fn replacement_at(&self, text: &str) -> Option<(Piece, usize)> {
        let plain = text.starts_with(self.placeholder).then_some((Piece::All(Part::Whole), self.placeholder.len()));
        let braced = text.strip_prefix('{').and_then(|rest| rest.split_once('}'));
        let braced = braced.and_then(|(inside, _)| Some((self.between_braces(inside)?, inside.len() + 2)));
        [braced, plain].into_iter().flatten().max_by_key(|(_, length)| *length)
    }

    fn between_braces(&self, inside: &str) -> Option<Piece> {
        let with_parts = || PARTS.into_iter().filter_map(|(ending, part)| Some((inside.strip_suffix(ending)?, part)));
        let named = with_parts().find_map(|(name, part)| {
            let at = self.names.iter().position(|known| known == name && !name.is_empty())?;
            Some(Piece::One { position: at as i64 + 1, part })
        });
        match inside {
            "#" => return Some(Piece::Sequence),
            "%" => return Some(Piece::Slot),
            _ if named.is_some() => return named,
            _ => {}
        }
        let ending =
            inside.strip_prefix('-').unwrap_or(inside).trim_start_matches(|letter: char| letter.is_ascii_digit());
        let number = &inside[..inside.len() - ending.len()];
        let ending = if number.is_empty() { ending } else { ending.trim_ascii_start() };
        // With `-I {x}`, the first argument is `{1x}` and no longer `{1}`.
        let part = match PARTS.into_iter().find(|(known, _)| *known == ending && !ending.is_empty()) {
            Some((_, part)) => part,
            None if self.placeholder.strip_prefix('{')?.strip_suffix('}')? == ending => Part::Whole,
            None => return None,
        };
        if number.is_empty() {
            return Some(Piece::All(part));
        }
        let position = number.parse().ok()?;
        Some(if position == 0 { Piece::All(part) } else { Piece::One { position, part } })
    }
}

/// Refuses `{= ... =}`, which may be spread over several words.
pub(super) fn refuse_perl(text: &str) -> anyhow::Result<()> {
    match text.split_once("{=").and_then(|(_, rest)| rest.split_once("=}")) {
        Some((code, _)) => bail!("Perl expressions such as {{={code}=}} are not supported"),
        None => Ok(()),
    }
}

impl Word {
    pub fn parse(mut text: &str, syntax: &Syntax) -> Word {
        let mut pieces = Vec::new();
        while let Some(letter) = text.chars().next() {
            let (piece, length) =
                syntax.replacement_at(text).unwrap_or((Piece::Text(letter.into()), letter.len_utf8()));
            text = &text[length..];
            // White space stays a piece by itself, since a context may end there.
            match (pieces.last_mut(), piece) {
                (Some(Piece::Text(last)), Piece::Text(more)) if !is_blank(last) && !is_blank(&more) => *last += &more,
                (_, piece) => pieces.push(piece),
            }
        }
        Word { pieces, repeats_context: syntax.repeats_context }
    }

    pub fn has_replacement(&self) -> bool {
        self.pieces.iter().any(|piece| !matches!(piece, Piece::Text(_)))
    }

    /// Whether it has a place for any of so many arguments.
    pub fn takes_any_of(&self, count: usize) -> bool {
        self.pieces.iter().any(|piece| match piece {
            Piece::All(_) => true,
            Piece::One { position, .. } => index(*position, count).is_some_and(|at| at < count),
            _ => false,
        })
    }

    pub fn has_slot(&self) -> bool {
        self.pieces.contains(&Piece::Slot)
    }

    /// Whether a replacement string comes before any white space or `=`, and so names the program.
    pub fn starts_with_replacement(&self) -> bool {
        let is_in_name = |piece: &&Piece| !matches!(piece, Piece::Text(text) if is_blank(text) || text.contains('='));
        self.pieces.iter().take_while(is_in_name).any(|piece| !matches!(piece, Piece::Text(_)))
    }

    /// The word with nothing quoted, as for a tag.
    pub fn fill_in(&self, values: Values) -> String {
        self.expand(values, None).join(" ")
    }

    /// Fills in the values, quoted for `shell` if there is one. Several arguments make several words.
    pub fn expand(&self, values: Values, shell: Option<&Shell>) -> Vec<String> {
        let mut words = Vec::new();
        let mut word = String::new();
        let is = |piece: &Piece, blank: &str| matches!(piece, Piece::Text(text) if text == blank);
        // A space stands between two contexts, while a tab is the start of one.
        let is_same_context =
            |one: &Piece, next: &Piece| self.repeats_context && !is(one, " ") && !is(next, " ") && !is(next, "\t");
        for context in self.pieces.chunk_by(is_same_context) {
            let is_repeated = context.iter().any(|piece| matches!(piece, Piece::All(_)));
            let turns = if is_repeated { values.arguments.len().max(1) } else { 1 };
            for turn in 0..turns {
                if turn > 0 {
                    words.push(std::mem::take(&mut word));
                }
                word.extend(context.iter().map(|piece| piece.text(values, turn, shell)));
            }
        }
        words.push(word);
        words
    }
}

fn is_blank(text: &str) -> bool {
    matches!(text, " " | "\t" | "\n")
}

impl Piece {
    /// What it stands for. `turn` says which argument [`Piece::All`] is at.
    fn text<'a>(&'a self, values: Values<'a>, turn: usize, shell: Option<&Shell>) -> Cow<'a, str> {
        let (at, part) = match self {
            Piece::Text(text) => return text.into(),
            Piece::Sequence => return values.sequence.to_string().into(),
            Piece::Slot => return values.slot.into(),
            Piece::All(part) => (Some(turn), *part),
            Piece::One { position, part } => (index(*position, values.arguments.len()), *part),
        };
        match (at.and_then(|at| values.arguments.get(at)), shell) {
            (Some(argument), Some(shell)) => shell.quote(part.of(argument)),
            (Some(argument), None) => part.of(argument).into(),
            (None, _) => "".into(),
        }
    }
}

/// Where a position is among `count` arguments. As in GNU parallel, counting back goes round a second time.
fn index(position: i64, count: usize) -> Option<usize> {
    let count = count as i64;
    let at = match position {
        1.. => position - 1,
        _ if position >= -count => position + count,
        _ => position + 2 * count,
    };
    at.try_into().ok()
}
