//! Reads a shell's text just far enough to tell how each placeholder in it is quoted.
//!
//! It follows only what sh, bash, dash, ksh and zsh agree on. From anything else on, every placeholder is
//! [`Quoting::Unsure`].

use std::ops::Range;

use super::invocation::shell_texts;

/// Stands for each placeholder in the text that is read. No argument can hold it.
pub const MARK: &str = "\0";
/// Their arguments are read as code or as arithmetic, which can run commands.
const EVALUATORS: [&str; 4] = ["eval", "trap", "let", "alias"];
/// What may come before a command's name.
const PREFIXES: [&str; 12] =
    ["!", "{", "if", "then", "elif", "else", "while", "until", "do", "time", "command", "builtin"];
/// Their arguments are assignments.
const DECLARERS: [&str; 5] = ["export", "local", "readonly", "declare", "typeset"];
/// Within `[[ ]]`, these read their operands as arithmetic.
const ARITHMETIC_TESTS: [&str; 7] = ["-eq", "-ne", "-lt", "-le", "-gt", "-ge", "-v"];
const MAX_DEPTH: usize = 32;

/// What surrounds a placeholder, and so how an item must be quoted there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quoting {
    Bare,
    Single,
    Double,
    Comment,
    /// No quoting is sure to work here. It says where that is, such as "in backquotes".
    Unsure(&'static str),
}

/// A placeholder in the text.
pub struct Occurrence {
    pub at: usize,
    pub quoting: Quoting,
    /// The innermost word around it, where that is known.
    pub word: Option<WordPlace>,
}

/// Where a word is in the text.
pub struct WordPlace {
    pub span: Range<usize>,
    /// Whether more words may stand in its place. They may not for a command's name, an assignment or a redirection.
    pub is_argument: bool,
}

/// Every placeholder of the text, in order.
pub fn occurrences(text: &str) -> Vec<Occurrence> {
    let mut reader = Reader { text, at: 0, occurrences: Vec::new(), depth: 0, open_subscripts: 0 };
    if let Err(Unparsable(place)) = reader.commands() {
        reader.skip_to(text.len(), Quoting::Unsure(place));
    }
    reader.occurrences
}

/// The reader cannot follow the text any further. It says where that is, as [`Quoting::Unsure`] does.
struct Unparsable(&'static str);

/// A word without its quotes, and the indexes of its occurrences.
#[derive(Default)]
struct Word {
    text: String,
    occurrences: Vec<usize>,
}

impl AsRef<str> for Word {
    fn as_ref(&self) -> &str {
        &self.text
    }
}

struct Reader<'a> {
    text: &'a str,
    at: usize,
    occurrences: Vec<Occurrence>,
    /// How many `$(` are open.
    depth: usize,
    open_subscripts: usize,
}

impl<'a> Reader<'a> {
    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn previous(&self) -> Option<char> {
        self.text[..self.at].chars().next_back()
    }

    /// Reads to the end of the text, or past the `)` that closes a `$(`.
    fn commands(&mut self) -> Result<(), Unparsable> {
        let mut words = Vec::new();
        let read = self.words(&mut words);
        self.mark_evaluated(&words);
        read
    }

    /// Leaves the last command's words in `words`.
    fn words(&mut self, words: &mut Vec<Word>) -> Result<(), Unparsable> {
        let mut open_brackets = 0_usize;
        let mut is_in_test = false;
        while let Some(letter) = self.rest().chars().next() {
            match letter {
                '<' if self.rest().starts_with("<<<") => self.at += 3,
                '<' if self.rest().starts_with("<<") => return Err(Unparsable("after the start of a here-document")),
                '&' | '|' if matches!(self.previous(), Some('<' | '>')) => self.at += 1,
                '&' if self.rest().starts_with("&>") => self.at += 1,
                ' ' | '\t' | '<' | '>' => self.at += 1,
                '\\' if self.rest().starts_with("\\\n") => self.escape(&mut Word::default())?,
                '(' if self.rest().starts_with("((") => self.arithmetic()?,
                '#' => self.comment()?,
                ')' if open_brackets == 0 && self.depth > 0 => {
                    self.at += 1;
                    return Ok(());
                }
                '(' | ')' | ';' | '&' | '|' | '\n' => {
                    open_brackets += usize::from(letter == '(');
                    open_brackets = open_brackets.saturating_sub(usize::from(letter == ')'));
                    self.at += 1;
                    if !is_in_test {
                        self.mark_evaluated(&std::mem::take(words));
                    }
                }
                _ => {
                    let is_expanded_twice = self.text[..self.at].trim_end().ends_with(">&");
                    let start = self.at;
                    let is_redirection = self.text[..start].trim_end().trim_end_matches('|').ends_with(['<', '>']);
                    let takes_arguments =
                        command_of(words).first().is_some_and(|name| !DECLARERS.contains(&name.as_ref()));
                    let is_argument = takes_arguments && !is_redirection && !is_in_test;
                    let word = words.push_mut(Word::default());
                    let read = self.word(word);
                    if is_expanded_twice {
                        self.mark_unsure(word, "after >&");
                    }
                    read?;
                    for &found in &word.occurrences {
                        self.occurrences[found].word.get_or_insert(WordPlace { span: start..self.at, is_argument });
                    }
                    is_in_test = word.text == "[[" || (is_in_test && word.text != "]]");
                    // Its patterns end in a `)` that closes nothing.
                    if word.text == "case" && self.depth > 0 {
                        return Err(Unparsable("after a case within $( )"));
                    }
                }
            }
        }
        Ok(())
    }

    fn word(&mut self, word: &mut Word) -> Result<(), Unparsable> {
        while let Some(letter) = self.rest().chars().next() {
            match letter {
                ' ' | '\t' | '\n' | ';' | '&' | '|' | '<' | '>' | '(' | ')' => break,
                '\'' => self.single_quoted(word),
                '"' => self.double_quoted(word)?,
                _ => self.part(word, Quoting::Bare)?,
            }
        }
        Ok(())
    }

    fn single_quoted(&mut self, word: &mut Word) {
        self.at += 1;
        while !self.rest().is_empty() && !self.eat('\'') {
            self.literal(word, Quoting::Single);
        }
    }

    fn double_quoted(&mut self, word: &mut Word) -> Result<(), Unparsable> {
        self.at += 1;
        while !self.rest().is_empty() && !self.eat('"') {
            self.part(word, Quoting::Double)?;
        }
        Ok(())
    }

    fn eat(&mut self, letter: char) -> bool {
        let is_next = self.rest().starts_with(letter);
        self.at += usize::from(is_next);
        is_next
    }

    /// One letter, placeholder or expansion, outside single quotes.
    fn part(&mut self, word: &mut Word, quoting: Quoting) -> Result<(), Unparsable> {
        match self.rest().chars().next() {
            Some('\\') => return self.escape(word),
            Some('`') => self.backquoted(),
            Some('$') => return self.expansion(word, quoting),
            letter => {
                if letter == Some('[') && (self.open_subscripts > 0 || self.opens_subscript(quoting)) {
                    self.open_subscripts += 1;
                } else if letter == Some(']') {
                    self.open_subscripts = self.open_subscripts.saturating_sub(1);
                }
                self.literal(word, quoting);
            }
        }
        Ok(())
    }

    /// As in `a[1]=x`, `a=([1]=x)` and zsh's `"$a[1]"`.
    fn opens_subscript(&self, quoting: Quoting) -> bool {
        let before = &self.text[..self.at];
        let before_name = before.trim_end_matches(is_name_letter);
        let next_end = self.rest().find(']').map_or("", |end| &self.rest()[end..]);
        let is_assigned = next_end.starts_with("]=") || next_end.starts_with("]+=");
        before_name.ends_with('$') || (quoting == Quoting::Bare && (is_assigned || before_name.len() < before.len()))
    }

    fn literal(&mut self, word: &mut Word, quoting: Quoting) {
        let start = self.at;
        let quoting = if self.open_subscripts > 0 { Quoting::Unsure("in an array's subscript") } else { quoting };
        let first_new = self.occurrences.len();
        self.skip_to(start + 1, quoting);
        word.occurrences.extend(first_new..self.occurrences.len());
        word.text += &self.text[start..self.at];
    }

    /// Moves on to `end`, or past it to finish a letter.
    fn skip_to(&mut self, end: usize, quoting: Quoting) {
        while let Some(letter) = self.rest().chars().next().filter(|_| self.at < end) {
            if self.rest().starts_with(MARK) {
                self.occurrences.push(Occurrence { at: self.at, quoting, word: None });
            }
            self.at += letter.len_utf8();
        }
    }

    fn escape(&mut self, word: &mut Word) -> Result<(), Unparsable> {
        if self.rest().starts_with("\\\n") {
            // The shell joins the lines first, and may find an operator that spans them.
            if matches!(self.previous(), Some('$' | '<' | '(')) {
                return Err(Unparsable("after an operator that is split over two lines"));
            }
            self.at += 2;
        } else {
            self.at += 1;
            self.literal(word, Quoting::Unsure("after a backslash"));
        }
        Ok(())
    }

    fn comment(&mut self) -> Result<(), Unparsable> {
        // After a bracket or a bar, bash and zsh may take it for part of a pattern.
        if !matches!(self.previous(), None | Some(' ' | '\t' | '\n' | ';')) || self.open_subscripts > 0 {
            return Err(Unparsable("after a # that may or may not start a comment"));
        }
        self.skip_to(self.at + self.rest().find('\n').unwrap_or(self.rest().len()), Quoting::Comment);
        Ok(())
    }

    fn backquoted(&mut self) {
        let length = closing(&self.rest()[1..], '`').map_or(self.rest().len(), |end| end + 2);
        self.skip_to(self.at + length, Quoting::Unsure("in backquotes"));
    }

    fn expansion(&mut self, word: &mut Word, quoting: Quoting) -> Result<(), Unparsable> {
        self.at += 1;
        word.text.push('$');
        let rest = self.rest();
        match rest.chars().next() {
            Some('(') if rest.starts_with("((") => self.arithmetic()?,
            Some('(') if self.depth == MAX_DEPTH => return Err(Unparsable("so deep within $( )")),
            Some('(') => {
                let first_new = self.occurrences.len();
                self.at += 1;
                self.depth += 1;
                let read = self.commands();
                self.depth -= 1;
                word.occurrences.extend(first_new..self.occurrences.len());
                read?;
            }
            Some('{') => self.skip_brackets(['{', '}'], "in ${ }", "after a ${ } that holds quotes or commands")?,
            _ if rest.starts_with(MARK) => self.literal(word, Quoting::Unsure("after $")),
            Some('[') => return Err(Unparsable("after $[")),
            Some('\'') if quoting == Quoting::Bare => {
                // dash knows no such quotes, and ends them at the first quote mark, escaped or not.
                let end = closing(&rest[1..], '\'').filter(|end| Some(*end) == rest[1..].find('\''));
                let end = end.ok_or(Unparsable("after a $' ' that holds a quote mark"))?;
                self.skip_to(self.at + end + 2, Quoting::Unsure("in $' '"));
            }
            // To some shells the second `$` of `$$(` starts an expansion.
            Some('$') if rest[1..].starts_with(['(', '\'', '[']) => return Err(Unparsable("after $$")),
            Some('$' | '#') => self.at += 1,
            _ => {}
        }
        Ok(())
    }

    fn arithmetic(&mut self) -> Result<(), Unparsable> {
        self.skip_brackets(['(', ')'], "in arithmetic", "in or after arithmetic that holds quotes or commands")
    }

    /// Skips to the matching bracket, provided that nothing on the way could hide it.
    fn skip_brackets(
        &mut self,
        brackets: [char; 2],
        inside: &'static str,
        after: &'static str,
    ) -> Result<(), Unparsable> {
        let rest = self.rest();
        let mut open = 0;
        for (at, letter) in rest.char_indices() {
            open += i32::from(letter == brackets[0]) - i32::from(letter == brackets[1]);
            let may_be_comment = letter == '#' && rest[..at].ends_with([' ', '\t', '\n', '(', ';']);
            // Shells differ on whether a brace without a `$` opens anything.
            let is_lone_brace = letter == '{' && at > 0 && !rest[..at].ends_with('$');
            if "'\"`\\".contains(letter)
                || may_be_comment
                || (is_lone_brace && brackets[0] == '{')
                || ["$(", "<<"].iter().any(|start| rest[at..].starts_with(start))
            {
                break;
            }
            if open == 0 {
                self.skip_to(self.at + at + 1, Quoting::Unsure(inside));
                return Ok(());
            }
        }
        Err(Unparsable(after))
    }

    fn mark_unsure(&mut self, word: &Word, place: &'static str) {
        word.occurrences.iter().for_each(|found| self.occurrences[*found].quoting = Quoting::Unsure(place));
    }

    /// Marks the occurrences of one command that will be read as code once their quotes are gone.
    fn mark_evaluated(&mut self, words: &[Word]) {
        let mut command = command_of(words).iter();
        if command.next().is_some_and(|name| EVALUATORS.contains(&name.as_ref())) {
            command.for_each(|word| self.mark_unsure(word, "in what eval, trap, let or alias reads again"));
        }
        for (at, _) in shell_texts(words) {
            self.mark_unsure(&words[at], "in the text of a shell within the shell");
        }
        let test = &words[words.iter().position(|word| word.text == "[[").unwrap_or(words.len())..];
        for pair in test.windows(2).filter(|pair| pair.iter().any(|word| ARITHMETIC_TESTS.contains(&word.as_ref()))) {
            pair.iter().for_each(|word| self.mark_unsure(word, "in an arithmetic test of [[ ]]"));
        }
    }
}

/// The words from the command's name on.
fn command_of(words: &[Word]) -> &[Word] {
    let is_name = |word: &Word| !PREFIXES.contains(&word.as_ref()) && !word.text.contains('=');
    &words[words.iter().position(is_name).unwrap_or(words.len())..]
}

pub fn is_name_letter(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

/// Where the first `end` is that has no backslash before it.
fn closing(text: &str, end: char) -> Option<usize> {
    let mut letters = text.char_indices();
    loop {
        match letters.next()? {
            (_, '\\') => _ = letters.next(),
            (at, letter) if letter == end => return Some(at),
            _ => {}
        }
    }
}
