//! The parts of a path that placeholders stand for.

/// What a placeholder takes of a value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    /// All of it, as `{}` does.
    Whole,
    /// `{.}`
    WithoutEnding,
    /// `{/}`
    Name,
    /// `{//}`
    Folder,
    /// `{/.}`
    NameWithoutEnding,
}

impl Part {
    /// This part of the value, as GNU parallel gives it.
    pub fn of(self, value: &str) -> &str {
        match self {
            Part::Whole => value,
            Part::WithoutEnding => without_ending(value),
            Part::Name => name(value),
            Part::Folder => folder(value),
            Part::NameWithoutEnding => without_ending(name(value)),
        }
    }
}

fn name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn without_ending(path: &str) -> &str {
    path.rsplit_once('.').filter(|(_, ending)| !ending.contains('/')).map_or(path, |(stem, _)| stem)
}

/// As `dirname` gives it.
fn folder(path: &str) -> &str {
    let before_name = path.trim_end_matches('/').rsplit_once('/').map_or("", |(folder, _)| folder);
    match before_name.trim_end_matches('/') {
        "" if path.starts_with('/') => "/",
        "" => ".",
        folder => folder,
    }
}
