//! GNU parallel's placeholders, which stand for a member's item or a part of it.

const PLACEHOLDERS: [&str; 5] = ["{}", "{.}", "{/}", "{//}", "{/.}"];

pub fn has_placeholder(template: &str) -> bool {
    PLACEHOLDERS.iter().any(|placeholder| template.contains(placeholder))
}

/// One pass, so braces in the item stay as they are.
pub fn expand(mut template: &str, item: &str) -> String {
    let mut expanded = String::new();
    while let Some(at) = template.find('{') {
        expanded += &template[..at];
        let found = PLACEHOLDERS.into_iter().find(|placeholder| template[at..].starts_with(placeholder));
        expanded += found.map_or("{", |placeholder| part(placeholder, item));
        template = &template[at + found.map_or(1, str::len)..];
    }
    expanded + template
}

fn part<'a>(placeholder: &str, item: &'a str) -> &'a str {
    let name = item.rsplit('/').next().unwrap_or(item);
    let without_ending =
        |path: &'a str| path.rsplit_once('.').filter(|(_, ending)| !ending.contains('/')).map_or(path, |cut| cut.0);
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
