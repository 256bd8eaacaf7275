//! What a cell holds, and how it is written for a spreadsheet and in JSON.

use std::borrow::Cow;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;

use anagrammer_unix::os_text;

/// A spreadsheet runs a cell that starts with one of these. Some also take the wide forms of East Asian scripts.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// One cell of a row.
#[derive(Clone, Copy)]
pub enum Cell<'a> {
    /// There is nothing to say.
    Empty,
    /// Text, which may stand for bytes that are not UTF-8.
    Text(&'a str),
    /// A parameter's value: text, unless it [is a number](is_json_number) in JSON.
    Param(&'a str),
    /// Valid JSON on one line. It is passed on as written, so that no number loses digits.
    Json(&'a str),
}

impl<'a> Cell<'a> {
    /// As a person reads it.
    pub fn text(self) -> Cow<'a, str> {
        match self {
            Cell::Empty => "".into(),
            Cell::Json(json) if json.starts_with('"') => {
                serde_json::from_str::<String>(json).map_or(json.into(), Cow::Owned)
            }
            Cell::Text(text) | Cell::Param(text) | Cell::Json(text) => text.into(),
        }
    }

    pub fn write_json(self, out: &mut Vec<u8>) -> io::Result<()> {
        match self {
            Cell::Empty => out.write_all(b"null"),
            Cell::Param(text) if is_json_number(text) => out.write_all(text.as_bytes()),
            Cell::Text(text) | Cell::Param(text) => Ok(serde_json::to_writer(out, text)?),
            Cell::Json(json) => out.write_all(json.as_bytes()),
        }
    }

    pub fn write_csv(self, out: &mut csv::Writer<impl Write>) -> csv::Result<()> {
        match self {
            Cell::Empty | Cell::Json("null") => out.write_field(""),
            Cell::Text(text) | Cell::Param(text) => out.write_field(os_text::decode(&as_text(text)).as_bytes()),
            Cell::Json(json) if json.starts_with('"') => {
                // Half of a surrogate pair has no UTF-8, so such a string stays JSON.
                let text = serde_json::from_str::<String>(json).unwrap_or_else(|_| json.into());
                Cell::Text(&text).write_csv(out)
            }
            Cell::Json(json) => out.write_field(json),
        }
    }
}

/// Puts an apostrophe before what a spreadsheet would run as a formula.
fn as_text(text: &str) -> Cow<'_, str> {
    let is_formula = text.starts_with(['\t', '\r']) || text.trim_start().starts_with(FORMULA_STARTS);
    if is_formula && !is_number(text) { format!("'{text}").into() } else { text.into() }
}

/// Whether a spreadsheet reads the text as a number. Rust's own parser also takes `-inf` and `+nan`.
fn is_number(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte)) && text.parse::<f64>().is_ok()
}

/// Whether JSON reads the text as a number, with no zeros that a reader would lose. `007` and `3.10` are not.
fn is_json_number(text: &str) -> bool {
    let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
    let is_padded = fraction.len() > 1 && fraction.ends_with('0') && !fraction.contains(['e', 'E']);
    !is_padded && is_number(text) && serde_json::from_str::<f64>(text).is_ok()
}

#[test]
fn formulas_become_text_and_numbers_stay() {
    for formula in ["=1+1", "+A1", "-2+3", "@SUM(1)", " =1", "\n=1", "\tx", "\rx", "-inf", "--flag", "-", "＝1", "-1e"]
    {
        assert_eq!(as_text(formula), format!("'{formula}"));
    }
    for plain in ["-1", "+2e-3", "-.5", "1-2", "a=b", "007", "", "'quoted"] {
        assert_eq!(as_text(plain), plain);
    }
}

#[test]
fn a_parameter_is_a_number_unless_that_would_change_it() {
    for number in ["0", "-1", "100", "0.1", "1.0", "1e-3", "2.5e10", "123456789012345678901234567890"] {
        assert!(is_json_number(number), "{number}");
    }
    for text in ["007", "3.10", "+1", ".5", "1.", "1e999", " 1", "true", "null", "NaN", ""] {
        assert!(!is_json_number(text), "{text}");
    }
}
