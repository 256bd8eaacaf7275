//! Finds which member of a resumed run's job has the same values as an earlier one.
//!
//! A product is never listed. Each of its factors is searched by itself, and the places found are combined.

use std::collections::HashMap;
use std::sync::Arc;

use anagrammer_proto::api::{JobRequest, MemberView};
use anagrammer_proto::job::{JobId, VALUE_SEPARATOR};
use anagrammer_spec::items::{Array, Grid, Items, Product, param_names};
use anagrammer_spec::units::IndexRange;

/// The new job's members that have no result yet. A repeated item counts each time.
pub struct Unmatched {
    /// The parameters' names.
    names: Vec<String>,
    /// `None` if members have no values but the axes'.
    base: Option<Base>,
    axes: Vec<Axis>,
    /// How many members with the same item have been matched, by the index of the first.
    matched: HashMap<u32, u32>,
    /// For repeated items: the job from which each result was taken. An earlier run may have copied it into another.
    taken_from: HashMap<Attempt, JobId>,
    is_cleared: bool,
}

/// Tells one result from another.
#[derive(PartialEq, Eq, Hash)]
struct Attempt {
    /// The new job's first member with its item.
    first: u32,
    ended: String,
}

/// The factor that varies slowest.
enum Base {
    Array(Array),
    List(Index),
}

/// One parameter's values, or a table's rows.
struct Axis {
    index: Index,
    len: u32,
    /// How many values each entry has.
    width: usize,
}

/// The places at which a list has each entry.
type Index = HashMap<Box<str>, Arc<Vec<u32>>>;

/// Where one of the factors has its part of an item.
pub struct Places {
    places: Arc<Vec<u32>>,
    /// The distance between two members that are neighbours in this factor.
    stride: u32,
}

impl Unmatched {
    pub fn all_of(job: &JobRequest) -> Result<Unmatched, String> {
        let Product { base, grid } = Items::of(job)?.into_factors();
        let base = match base {
            Items::None | Items::Product(_) => None,
            Items::Range { first, step, count, width } => {
                Some(Base::Array(Array::new(vec![IndexRange { first, step, count, width }], 1)))
            }
            Items::Array(array) => Some(Base::Array(*array)),
            Items::List(list) => Some(Base::List(index(list.iter()))),
        };
        let axes = grid.axes().iter().map(|entries| Axis {
            index: index(entries.iter().map(String::as_str)),
            len: entries.len() as u32,
            width: Grid::width_of(entries),
        });
        Ok(Unmatched {
            names: param_names(job),
            base,
            axes: axes.collect(),
            matched: HashMap::new(),
            taken_from: HashMap::new(),
            is_cleared: false,
        })
    }

    /// Where the new job has this member's item, matched or not. `None` if it has no such item.
    pub fn places_of(&self, member: &MemberView) -> Option<Vec<Places>> {
        if self.is_cleared {
            return None;
        }
        let item = if member.item.is_some() { Some(member.row(&self.names)?) } else { None };
        let mut rest = item.as_deref();
        let mut found = Vec::new();
        let mut stride = 1;
        for axis in self.axes.iter().rev() {
            let values = rest?;
            let separator = values.rmatch_indices(VALUE_SEPARATOR).nth(axis.width - 1).map(|(at, _)| at);
            let entry = &values[separator.map_or(0, |at| at + 1)..];
            found.push(Places { places: axis.index.get(entry)?.clone(), stride });
            rest = separator.map(|at| &values[..at]);
            stride *= axis.len;
        }
        let places = match (&self.base, rest) {
            (None, None) => return Some(found),
            (Some(Base::Array(array)), Some(item)) => Arc::new(array.positions(item)),
            (Some(Base::List(index)), Some(item)) => index.get(item)?.clone(),
            _ => return None,
        };
        let is_listed = !places.is_empty();
        found.push(Places { places, stride });
        is_listed.then_some(found)
    }

    /// Gives the result of this member of `job` to the first unmatched one at these places, and returns its index.
    pub fn take(&mut self, places: &[Places], job: JobId, member: &MemberView) -> Option<u32> {
        let first = nth_member(places, 0)?;
        if nth_member(places, 1).is_some() {
            let attempt = Attempt { first, ended: member.attempts.last()?.ended.clone() };
            if *self.taken_from.entry(attempt).or_insert(job) != job {
                return None;
            }
        }
        let matched = self.matched.entry(first).or_default();
        nth_member(places, *matched).inspect(|_| *matched += 1)
    }

    /// Leaves no member to be matched.
    pub fn clear(&mut self) {
        self.is_cleared = true;
    }
}

/// Counts through the combinations of places, as through the digits of a number.
fn nth_member(factors: &[Places], mut number: u32) -> Option<u32> {
    let mut index = 0;
    for Places { places, stride } in factors {
        index += places[number as usize % places.len()] * stride;
        number /= places.len() as u32;
    }
    (number == 0).then_some(index)
}

fn index<'a>(entries: impl Iterator<Item = &'a str>) -> Index {
    let mut index = Index::new();
    for (place, entry) in (0..).zip(entries) {
        Arc::make_mut(index.entry(entry.into()).or_default()).push(place);
    }
    index
}
