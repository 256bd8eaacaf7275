//! Baleen's patterns are Java's. A few escapes are missing here, or mean something else.

/// The same pattern for `fancy_regex`.
pub fn translated(mut pattern: &str) -> String {
    let mut ours = String::new();
    while let Some((before, escape)) = pattern.split_once('\\') {
        ours += before;
        let mut letters = escape.chars();
        let letter = letters.next();
        pattern = letters.as_str();
        match letter {
            Some('Q') => {
                let (quoted, rest) = pattern.split_once(r"\E").unwrap_or((pattern, ""));
                ours += &regex::escape(quoted);
                pattern = rest;
            }
            // Here they would be hexadecimal digits, and the edges of words.
            Some('h') => ours += r"[\t\p{Zs}]",
            Some('H') => ours += r"[^\t\p{Zs}]",
            Some(letter @ ('<' | '>')) => ours.push(letter),
            other => ours.extend(['\\'].into_iter().chain(other)),
        }
    }
    ours + pattern
}
