//! Numbers as people write amounts, in any of the usual styles.

/// A run of digits and the marks between them, to its very end, so that no part is taken for the whole. Thousands may
/// have spaces between them.
pub const PATTERN: &str = r"(?:[0-9]{1,3}(?:[ \u{a0}\u{202f}][0-9]{3}(?-u:\b))+|[0-9]+)(?:[,.'’][0-9]+)*";

/// The number times ten to the `power`. `None` if its marks make no sense, as in a date or a list.
pub fn value(number: &str, power: i32) -> Option<f64> {
    let (whole, fraction) = match number.rfind([',', '.']).map(|at| number.split_at(at)) {
        Some((whole, rest)) if is_fraction(whole, rest, power) => (whole, &rest[1..]),
        _ => (number, "0"),
    };
    if !is_grouped_well(whole) {
        return None;
    }
    let digits = whole.replace(|letter: char| !letter.is_ascii_digit(), "");
    format!("{digits}.{fraction}e{power}").parse().ok().filter(|value: &f64| value.is_finite())
}

/// `rest` starts with the last point or comma. Money seldom has three decimals, so a lone mark before three digits
/// parts thousands if it can.
fn is_fraction(whole: &str, rest: &str, power: i32) -> bool {
    let mark = &rest[..1];
    let may_be_thousands = rest.len() == 4 && whole.len() <= 3 && !whole.starts_with('0');
    !whole.contains(mark) && (!may_be_thousands || (power > 0 && mark == "."))
}

/// One mark throughout, between groups of three, or of two and a last of three as in India.
fn is_grouped_well(whole: &str) -> bool {
    let Some(mark) = whole.chars().find(|letter| !letter.is_ascii_digit()) else { return true };
    let groups = Vec::from_iter(whole.split(mark));
    let [first, middle @ .., last] = &groups[..] else { return false };
    let all_have = |digits| first.len() <= digits && middle.iter().all(|group| group.len() == digits);
    groups.iter().all(|group| group.bytes().all(|byte| byte.is_ascii_digit()))
        && !first.starts_with('0')
        && last.len() == 3
        && (all_have(3) || (mark == ',' && all_have(2)))
}
