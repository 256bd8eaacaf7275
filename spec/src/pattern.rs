//! Patterns for files' names, as `each`, `in` and `out` take them.
//!
//! They are the shell's: `*`, `?` and `[a-z]` within a name, and `**` for any folders in between. A path is a pattern
//! only if it has `*` or `?`.

use std::path::Path;

use anagrammer_unix::{folders, os_text};

/// A pattern for paths. It also matches the path that is written just like it.
#[derive(Clone, Debug)]
pub struct Pattern {
    parts: Vec<Part>,
    /// Whether a wildcard matches the dot that starts a hidden file's name.
    finds_hidden: bool,
    /// It ends in a slash.
    wants_folders: bool,
}

/// What lies between two slashes. An absolute path starts with an empty name.
#[derive(Clone, Debug)]
enum Part {
    Name(String),
    Wildcards { written: String, glob: glob::Pattern },
    AnyFolders,
}

/// Whether a name is a pattern. Only its template can make it one: wildcards in an item are text.
pub fn has_wildcard(template: &str) -> bool {
    template.contains(['*', '?'])
}

/// The text with its wildcards made harmless, to be a part of a pattern.
pub fn escape(text: &str) -> String {
    glob::Pattern::escape(text)
}

/// The path without `.` parts, double slashes or a final slash, so that two ways to write it compare equal.
pub fn plain(path: &str) -> String {
    let mut plain = String::with_capacity(path.len());
    plain.extend(path.starts_with('/').then_some('/'));
    for (number, part) in path.split('/').filter(|part| !matches!(*part, "" | ".")).enumerate() {
        plain.extend([if number > 0 { "/" } else { "" }, part]);
    }
    plain
}

impl Pattern {
    /// For `each` and `in`. As in a shell, wildcards do not match hidden files. A final `**` means all files below.
    pub fn new(text: &str) -> Pattern {
        let mut pattern = Pattern { finds_hidden: false, ..Pattern::for_outputs(text) };
        if matches!(pattern.parts.last(), Some(Part::AnyFolders)) {
            pattern.parts.push(Part::new("*"));
        }
        pattern
    }

    /// For `out`, whose wildcards also match hidden files.
    pub fn for_outputs(text: &str) -> Pattern {
        let parts = plain(text).split('/').map(Part::new).collect();
        Pattern { parts, finds_hidden: true, wants_folders: text.ends_with('/') }
    }

    /// Whether it looks through folders of any depth, and so takes their files one by one and not the folders.
    pub fn is_recursive(&self) -> bool {
        !self.wants_folders && self.parts.iter().any(|part| matches!(part, Part::AnyFolders))
    }

    /// What each [plain] path that it matches starts with, for looking in a sorted list.
    pub fn prefix(&self) -> String {
        let mut prefix = String::new();
        for part in &self.parts {
            match part {
                Part::Name(name) => prefix.extend([name, "/"]),
                Part::Wildcards { written, .. } => return prefix + written.split(['*', '?', '[']).next().unwrap_or(""),
                Part::AnyFolders => return prefix,
            }
        }
        prefix.pop();
        prefix
    }

    /// The [plain] path if it matches, or else the folder above it that does. A folder's path may end in a slash.
    pub fn matched<'p>(&self, path: &'p str) -> Option<&'p str> {
        let below = self.rest_after(&self.parts, Some(path))?;
        Some(below.map_or(path, |below| &path[..path.len() - below.len() - 1]))
    }

    /// If the parts match the start of the path, gives what follows the next slash, if there is one.
    fn rest_after<'p>(&self, parts: &[Part], path: Option<&'p str>) -> Option<Option<&'p str>> {
        let Some((part, later)) = parts.split_first() else {
            let is_folder = path.is_some();
            let is_wanted = if is_folder { !self.is_recursive() || self.finds_hidden } else { !self.wants_folders };
            return is_wanted.then_some(path);
        };
        let whole = path?;
        let (name, rest) = whole.split_once('/').map_or((whole, None), |(name, rest)| (name, Some(rest)));
        if !self.fits(part, name) {
            return matches!(part, Part::AnyFolders).then(|| self.rest_after(later, path)).flatten();
        }
        match part {
            Part::AnyFolders => self.rest_after(later, path).or_else(|| self.rest_after(parts, rest)),
            _ => self.rest_after(later, rest),
        }
    }

    fn fits(&self, part: &Part, name: &str) -> bool {
        let is_visible = !matches!(name, "" | "..") && (self.finds_hidden || !name.starts_with('.'));
        match part {
            Part::Name(own) => own == name,
            Part::Wildcards { written, glob } => {
                written == name || ((is_visible || written.starts_with('.')) && name != ".." && glob.matches(name))
            }
            Part::AnyFolders => is_visible,
        }
    }

    /// Whether something in this folder could match.
    pub fn may_match_in(&self, folder: &str) -> bool {
        let mut parts = self.parts.iter();
        for name in folder.split('/') {
            match parts.next() {
                Some(Part::AnyFolders) => return true,
                Some(part) if self.fits(part, name) => {}
                _ => return false,
            }
        }
        parts.next().is_some()
    }

    /// Whether some path could be matched by both, or lie in a folder that the other matches. In doubt, it could.
    pub fn may_overlap(&self, other: &Pattern) -> bool {
        for pair in self.parts.iter().zip(&other.parts) {
            let may_be_equal = match pair {
                (Part::AnyFolders, _) | (_, Part::AnyFolders) => return self.may_end_like(other),
                (part, Part::Name(name)) => self.fits(part, name),
                (Part::Name(name), part) => other.fits(part, name),
                (Part::Wildcards { written: one, .. }, Part::Wildcards { written: two, .. }) => may_be_alike(one, two),
            };
            if !may_be_equal {
                return false;
            }
        }
        // `*.txt` could match a folder with more in it, but nobody means that.
        let (shorter, longer) = if self.parts.len() < other.parts.len() { (self, other) } else { (other, self) };
        let last = shorter.parts.len() - 1;
        let has_ending = matches!(&shorter.parts[last], Part::Wildcards { written, .. } if written.contains("*."));
        shorter.parts.len() == longer.parts.len() || !has_ending || matches!(longer.parts[last], Part::Name(_))
    }

    /// Whether their last names may be alike, as far as both have wildcards there.
    fn may_end_like(&self, other: &Pattern) -> bool {
        match (self.parts.last(), other.parts.last()) {
            (Some(Part::Wildcards { written: one, .. }), Some(Part::Wildcards { written: two, .. })) => {
                may_be_alike(one, two)
            }
            _ => true,
        }
    }

    /// The [plain] paths of the files and folders on disk that match, sorted. A relative pattern starts from `root`.
    pub fn find(&self, root: &Path) -> Vec<String> {
        // Each ends in a slash, but for the empty one.
        let mut found = vec![String::new()];
        for part in &self.parts {
            found = found.iter().flat_map(|folder| self.find_in(root, folder, part)).collect();
        }
        found.iter_mut().filter(|path| path.len() > 1).for_each(|path| _ = path.pop());
        if self.wants_folders || (self.is_recursive() && !self.finds_hidden) {
            found.retain(|path| root.join(os_text::decode(path)).is_dir() == self.wants_folders);
        }
        found.sort();
        found.dedup();
        found
    }

    fn find_in(&self, root: &Path, folder: &str, part: &Part) -> Vec<String> {
        let on_disk = root.join(os_text::decode(folder));
        if let Part::Name(name) = part {
            let exists = on_disk.join(os_text::decode(name)).symlink_metadata().is_ok();
            return Vec::from_iter(exists.then(|| format!("{folder}{name}/")));
        }
        let is_recursive = matches!(part, Part::AnyFolders);
        let mut found = Vec::from_iter(is_recursive.then(|| folder.to_string()));
        for entry in folders::entries(&on_disk) {
            let name = os_text::encode(entry.file_name());
            let path = format!("{folder}{name}/");
            if !self.fits(part, &name) {
                continue;
            } else if !is_recursive {
                found.push(path);
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                found.extend(self.find_in(root, &path, part));
            }
        }
        found
    }
}

impl Part {
    fn new(text: &str) -> Part {
        if text == "**" {
            return Part::AnyFolders;
        }
        // A bracket that is never closed is text, and two stars within a name are one.
        let lenient = || glob::Pattern::new(&text.replace('[', "[[]").replace("**", "*"));
        match glob::Pattern::new(text).or_else(|_| lenient()) {
            Ok(glob) if text.contains(['*', '?', '[']) => Part::Wildcards { written: text.into(), glob },
            _ => Part::Name(text.into()),
        }
    }
}

/// Whether one name could match both, going by what they have before their first wildcards and after their last.
fn may_be_alike(one: &str, two: &str) -> bool {
    let [start_one, start_two] = [one, two].map(|text| text.split(['*', '?', '[']).next().unwrap_or(""));
    let [end_one, end_two] = [one, two].map(|text| text.rsplit(['*', '?', ']']).next().unwrap_or(""));
    (start_one.starts_with(start_two) || start_two.starts_with(start_one))
        && (end_one.ends_with(end_two) || end_two.ends_with(end_one))
}

#[test]
fn a_pattern_matches_a_path_or_a_folder_above_it() {
    for (pattern, path, expected) in [
        ("./raw//*.txt", "raw/a.txt", Some("raw/a.txt")),
        ("raw/*.txt", "raw/deep/a.txt", None),
        ("raw/*", "raw/.hidden", None),
        ("raw/*", "raw/", None),
        ("raw/.*", "raw/.hidden", Some("raw/.hidden")),
        ("raw/*", "raw/deep/a.txt", Some("raw/deep")),
        ("raw/*/", "raw/a.txt", None),
        ("raw/*/", "raw/deep/", Some("raw/deep")),
        ("raw/**", "raw/deep/a.txt", Some("raw/deep/a.txt")),
        ("**/?.txt", "a.txt", Some("a.txt")),
        ("**/*.txt", ".git/a.txt", None),
        ("/data/[ab]*", "/data/b1", Some("/data/b1")),
        ("*/a", "/a", None),
        ("why[1]?.txt", "why[1]?.txt", Some("why[1]?.txt")),
    ] {
        let pattern = Pattern::new(pattern);
        assert_eq!(pattern.matched(path), expected, "{pattern:?} {path}");
        assert!(expected.is_none() || path.starts_with(&pattern.prefix()));
    }
}
