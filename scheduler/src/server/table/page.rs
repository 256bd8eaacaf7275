//! One page of a table, filtered and sorted. It goes through the members, and keeps only the rows that may be on the page.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::ops::{ControlFlow, Range};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Table;
use crate::store::{Error, Reader};

/// A longer cell is cut, and ends in an ellipsis.
const CELL_LETTERS: usize = 500;
const MOST_COLUMNS: usize = 200;

/// Which rows to give.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RowQuery {
    /// Conditions with spaces between, which must all hold. Each is a column, one of `= != < <= > >=` and a value, or else
    /// text in any cell. Quotes keep spaces together.
    pub filter: String,
    /// The column to sort by. Numbers come before text, and empty cells last.
    pub sort: Option<String>,
    /// Sort from the highest.
    pub descending: bool,
    /// Shuffle the rows, always in the same way, so that a page is a fair sample.
    pub shuffle: bool,
    /// How many rows to pass over.
    pub offset: u32,
    /// 50 by default, and 2000 at most.
    pub limit: Option<u32>,
}

impl RowQuery {
    pub fn limit(&self) -> u32 {
        self.limit.unwrap_or(50).clamp(1, 2000)
    }

    /// Whether the page cannot be found without looking at every member.
    pub fn needs_scan(&self) -> bool {
        !self.filter.trim().is_empty() || self.sort.is_some() || self.shuffle
    }
}

/// Some rows of a job's table.
#[derive(Serialize, JsonSchema)]
pub struct RowPage {
    /// The job's own columns, and the fields that these rows have.
    pub columns: Vec<String>,
    /// In the order asked for.
    pub rows: Vec<PageRow>,
    /// How many rows pass the filter.
    pub count: u32,
}

/// One member's row.
#[derive(Serialize, JsonSchema)]
pub struct PageRow {
    /// The member's index.
    pub index: u32,
    /// One for each column. All are text, so that no number loses digits.
    pub cells: Vec<String>,
}

/// What a cell counts as when it is compared.
#[derive(PartialEq, PartialOrd)]
enum Key<'a> {
    /// The whole part is there too, as two long integers may be the same float.
    Number(f64, i128),
    Text(Cow<'a, str>),
    Empty,
}

impl Key<'_> {
    fn of(text: &str) -> Key<'_> {
        match text.parse::<f64>() {
            Ok(number) if number.is_finite() => Key::Number(number, text.parse().unwrap_or(number as i128)),
            _ if text.is_empty() => Key::Empty,
            _ => Key::Text(text.into()),
        }
    }

    /// It is cut as a cell is, since thousands are kept at once.
    fn into_owned(self) -> Key<'static> {
        match self {
            Key::Number(number, whole) => Key::Number(number, whole),
            Key::Text(text) => Key::Text(shortened(&text).into()),
            Key::Empty => Key::Empty,
        }
    }
}

/// A row's cells, each after its column's name.
type Cells<'a> = [(Cow<'a, str>, Cow<'a, str>)];

fn cell<'a>(cells: &'a Cells, column: &str) -> &'a str {
    cells.iter().find(|(name, _)| name == column).map_or("", |(_, text)| text)
}

/// Each sign with the orderings for which it holds. One that starts another comes after that.
const SIGNS: [(&str, &[Ordering]); 7] = [
    ("<=", &[Ordering::Less, Ordering::Equal]),
    (">=", &[Ordering::Greater, Ordering::Equal]),
    ("!=", &[Ordering::Less, Ordering::Greater]),
    ("==", &[Ordering::Equal]),
    ("<", &[Ordering::Less]),
    (">", &[Ordering::Greater]),
    ("=", &[Ordering::Equal]),
];

/// Cuts a filter into its conditions. Spaces around a sign do not end one.
fn split_filter(filter: &str) -> Vec<String> {
    let is_sign = |letter| "<>=!".contains(letter);
    let words = shlex::split(filter).unwrap_or_else(|| filter.split_whitespace().map(String::from).collect());
    let mut conditions = Vec::<String>::new();
    for word in words {
        match conditions.last_mut() {
            Some(last) if last.ends_with(is_sign) || word.starts_with(is_sign) => last.push_str(&word),
            _ => conditions.push(word),
        }
    }
    conditions
}

enum Condition<'a> {
    Compares(&'a str, &'static [Ordering], Key<'a>),
    /// In lower case.
    Contains(String),
}

impl Condition<'_> {
    fn parse(text: &str) -> Condition<'_> {
        let found = SIGNS.into_iter().filter_map(|(sign, orderings)| Some((text.find(sign)?, sign, orderings)));
        match found.min_by_key(|(at, ..)| *at) {
            Some((at, sign, orderings)) => {
                Condition::Compares(&text[..at], orderings, Key::of(&text[at + sign.len()..]))
            }
            None => Condition::Contains(text.to_lowercase()),
        }
    }

    fn column(&self) -> Option<&str> {
        if let Condition::Compares(column, ..) = self { Some(column) } else { None }
    }

    fn holds(&self, cells: &Cells) -> bool {
        match self {
            Condition::Compares(column, orderings, value) => {
                let own = Key::of(cell(cells, column));
                // A number is neither less nor more than a text, but it does differ.
                let are_alike = std::mem::discriminant(&own) == std::mem::discriminant(value);
                let ordering = own.partial_cmp(value).filter(|_| are_alike || *orderings == SIGNS[2].1);
                ordering.is_some_and(|ordering| orderings.contains(&ordering))
            }
            Condition::Contains(word) => cells.iter().any(|(_, text)| {
                let has_capitals = text.chars().any(char::is_uppercase);
                if has_capitals { text.to_lowercase().contains(word) } else { text.contains(word) }
            }),
        }
    }
}

/// The first members in the order asked for, among those that have been looked at.
#[derive(Default)]
pub struct Leaders {
    members: Vec<(Key<'static>, u32)>,
    /// How many have passed the filter.
    pub count: u32,
    /// The filter's columns that none of them has. It is `None` before the first is looked at.
    pub unknown: Option<Vec<String>>,
}

impl Leaders {
    pub fn merge(&mut self, other: Leaders, query: &RowQuery) {
        self.members.extend(other.members);
        self.count += other.count;
        if let Some(theirs) = other.unknown {
            self.unknown.get_or_insert_with(|| theirs.clone()).retain(|column| theirs.contains(column));
        }
        self.members.sort_by(|(a, first), (b, second)| {
            let ordering = a.partial_cmp(b).unwrap_or(Ordering::Equal);
            let is_reversed = query.descending && std::mem::discriminant(a) == std::mem::discriminant(b);
            if is_reversed { ordering.reverse() } else { ordering }.then(first.cmp(second))
        });
        self.members.truncate((query.offset + query.limit()) as usize);
    }

    /// Those that are on the page.
    pub fn indexes(&self, query: &RowQuery) -> Vec<u32> {
        self.members.iter().skip(query.offset as usize).map(|(_, index)| *index).collect()
    }
}

impl Table {
    /// Those of these members that pass the filter.
    pub fn candidates(&self, reader: &Reader, query: &RowQuery, members: Range<u32>) -> Result<Leaders, Error> {
        let texts = split_filter(&query.filter);
        let conditions = Vec::from_iter(texts.iter().map(|text| Condition::parse(text)));
        let mut unknown = Vec::from_iter(conditions.iter().filter_map(Condition::column).map(String::from));
        let mut found = Leaders::default();
        self.each_row(reader, members, |index, cells| {
            unknown.retain(|column| cells.iter().all(|(name, _)| name != column));
            if conditions.iter().all(|condition| condition.holds(cells)) {
                let key = match &query.sort {
                    _ if query.shuffle => Key::Number(f64::from(shuffled(index)), 0),
                    Some(column) => Key::of(cell(cells, column)).into_owned(),
                    None => Key::Empty,
                };
                found.members.push((key, index));
                found.count += 1;
            }
        })?;
        found.unknown = Some(unknown);
        let mut leaders = Leaders::default();
        leaders.merge(found, query);
        Ok(leaders)
    }

    /// The page that has these members.
    pub fn page(&self, reader: &Reader, indexes: &[u32], count: u32) -> Result<RowPage, Error> {
        let mut columns = indexmap::IndexSet::<String>::from_iter(self.columns.names.iter().cloned());
        let mut rows = IndexMap::<u32, Vec<String>>::from_iter(indexes.iter().map(|index| (*index, Vec::new())));
        let mut in_order = indexes.to_vec();
        in_order.sort_unstable();
        // Members that are close together are read together.
        for near in in_order.chunk_by(|a, b| b - a < 16) {
            self.each_row(reader, near[0]..near[near.len() - 1] + 1, |index, cells| {
                let Some(row) = rows.get_mut(&index) else { return };
                for (name, text) in cells {
                    let (at, _) = columns.insert_full(name.to_string());
                    columns.truncate(MOST_COLUMNS);
                    row.resize(columns.len(), String::new());
                    row.get_mut(at).into_iter().for_each(|cell| *cell = shortened(text));
                }
            })?;
        }
        let row = |(index, mut cells): (u32, Vec<String>)| {
            cells.resize(columns.len(), String::new());
            PageRow { index, cells }
        };
        Ok(RowPage { rows: rows.into_iter().map(row).collect(), columns: columns.into_iter().collect(), count })
    }

    fn each_row(&self, reader: &Reader, members: Range<u32>, mut visit: impl FnMut(u32, &Cells)) -> Result<(), Error> {
        reader.each_summary(&self.snapshot, members, |member| {
            self.with_row(&member, |cells, fields| {
                let own = self.columns.names.iter().map(Cow::from).zip(cells.map(|cell| cell.text()));
                let of_value = fields
                    .iter()
                    .map(|field| (self.columns.of_field(&field.name), super::Cell::Json(field.json.get()).text()));
                visit(member.index, &Vec::from_iter(own.chain(of_value)));
            })?;
            Ok(ControlFlow::Continue(()))
        })
    }
}

/// A hash, which no regular grid of parameters lines up with.
fn shuffled(index: u32) -> u32 {
    crc32fast::hash(&index.wrapping_mul(0x9e37_79b9).to_le_bytes())
}

fn shortened(text: &str) -> String {
    text.char_indices().nth(CELL_LETTERS).map_or(text.into(), |(end, _)| format!("{}…", &text[..end]))
}

#[test]
fn a_filter_is_read_as_people_type_it() {
    let cells =
        [("loss", "0.05"), ("Sample ID", "a b"), ("note", "x=1")].map(|(name, text)| (name.into(), text.into()));
    let holds = |filter| split_filter(filter).iter().all(|text| Condition::parse(text).holds(&cells));
    for filter in ["loss<=0.05", "loss >= 5e-2", "loss!=1 loss!=none", "'Sample ID' = \"a b\"", "note=x=1", "'A B'"] {
        assert!(holds(filter), "{filter}");
    }
    for filter in ["loss<0.05", "loss != 0.050", "loss<text", "note=x", "loss=0.05 other", "it's"] {
        assert!(!holds(filter), "{filter}");
    }
}
