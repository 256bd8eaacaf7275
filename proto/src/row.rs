//! An item is a row of values: first its plain ones, then one for each of its job's parameters.
//!
//! The plain values are a line or an index, several of them in a batch, or none in a sweep of parameters alone.

use crate::api::Params;
use crate::job::VALUE_SEPARATOR;

/// An item, taken apart.
pub struct Row<'a> {
    names: &'a [String],
    values: Vec<&'a str>,
}

impl<'a> Row<'a> {
    /// `names` are the job's parameters, which name the item's last values.
    pub fn new(item: &'a str, names: &'a [String]) -> Row<'a> {
        Row { names, values: item.split(VALUE_SEPARATOR).collect() }
    }

    /// The values that have no name.
    pub fn plain(&self) -> &[&'a str] {
        &self.values[..self.values.len().saturating_sub(self.names.len())]
    }

    /// The parameters' values, in the order of their names.
    pub fn named(&self) -> &[&'a str] {
        &self.values[self.plain().len()..]
    }

    /// Each parameter's name and value.
    pub fn params(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.names.iter().map(String::as_str).zip(self.named().iter().copied())
    }

    /// For people to read: the plain values with spaces between, or without any, each `NAME=VALUE`.
    pub fn item(&self) -> String {
        if self.plain().is_empty() { label(&[], self.params()) } else { self.plain().join(" ") }
    }

    /// Whether a user who writes `text` means this member. That is its label, its item as the API shows it, one of its
    /// plain values, or one `NAME=VALUE`.
    pub fn is_called(&self, text: &str) -> bool {
        let is_param = |(name, value): (&str, &str)| {
            text.split_at_checked(name.len())
                .is_some_and(|(start, rest)| start == name && rest.strip_prefix('=') == Some(value))
        };
        if self.plain().contains(&text) || self.params().any(is_param) {
            return true;
        }
        // Most rows are ruled out before any text is put together.
        let may_be_whole = text.contains(' ') && self.plain().iter().all(|value| text.contains(value));
        let has_params = || self.named().iter().all(|value| text.contains(value));
        may_be_whole && (self.plain().join(" ") == text || (has_params() && label(self.plain(), self.params()) == text))
    }
}

/// An item as the API shows it: the fields of the same names in [`crate::api::MemberView`].
#[derive(Default)]
pub struct ItemView {
    /// For people to read.
    pub item: Option<String>,
    /// The plain values, unless there is exactly one.
    pub items: Option<Vec<String>>,
    /// The other values, by name.
    pub params: Params,
}

impl ItemView {
    /// `names` are the job's parameters.
    pub fn new(item: Option<String>, names: &[String]) -> ItemView {
        let Some(whole) = item.as_deref().filter(|item| !names.is_empty() || item.contains(VALUE_SEPARATOR)) else {
            return ItemView { item, ..ItemView::default() };
        };
        let row = Row::new(whole, names);
        let plain = row.plain();
        ItemView {
            item: Some(row.item()),
            items: (plain.len() != 1).then(|| plain.iter().map(|value| value.to_string()).collect()),
            params: row.params().map(|(name, value)| (name.into(), value.into())).collect(),
        }
    }
}

/// The plain values that the API's `item` and `items` stand for.
pub(crate) fn plain_values<'a>(item: &'a Option<String>, items: &'a Option<Vec<String>>) -> Vec<&'a str> {
    items.as_deref().unwrap_or(item.as_slice()).iter().map(String::as_str).collect()
}

/// The plain values and then each `NAME=VALUE`, with spaces between.
pub(crate) fn label<'a>(plain: &[&str], params: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let mut label = String::with_capacity(64);
    plain.iter().for_each(|value| label.extend([value, " "]));
    params.for_each(|(name, value)| label.extend([name, "=", value, " "]));
    label.pop();
    label
}

/// Makes an item of values.
pub fn join<S: AsRef<str>>(values: impl IntoIterator<Item = S>) -> String {
    let mut item = String::new();
    for value in values {
        item += value.as_ref();
        item.push(VALUE_SEPARATOR);
    }
    item.pop();
    item
}
