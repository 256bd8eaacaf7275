//! The numbers of `--array 1,3,5-9`.

use anagrammer_proto::row;
use compact_str::CompactString;

use crate::units::{IndexRange, MAX_MEMBERS, MAX_TEXT_BYTES, parse_range};

/// The numbers of some ranges, in the order written. Each member has `batch` of them, and the last one the rest.
#[derive(Clone, Debug)]
pub struct Array {
    ranges: Vec<IndexRange>,
    /// For each range, how many numbers it and those before it have.
    ends: Vec<u32>,
    batch: u32,
}

impl Array {
    /// The ranges must have at most [`MAX_MEMBERS`] numbers in all.
    pub fn new(ranges: Vec<IndexRange>, batch: u32) -> Array {
        let ends = ranges.iter().scan(0, |total, range| {
            *total += range.count;
            Some(*total)
        });
        Array { ends: ends.collect(), ranges, batch: batch.max(1) }
    }

    /// Reads ranges and single numbers, with commas between.
    pub fn parse(text: &str, batch: u32) -> Result<Array, String> {
        if text.len() > MAX_TEXT_BYTES {
            return Err("the array is too long: the limit is 128 KiB. Give so many numbers as lines".into());
        }
        let ranges = text.split(',').map(parse_range).collect::<Result<Vec<_>, _>>()?;
        let numbers: u64 = ranges.iter().map(|range| u64::from(range.count)).sum();
        if numbers > MAX_MEMBERS.into() {
            return Err(format!("the array {text} has more than {MAX_MEMBERS} members"));
        }
        let digits = ranges.iter().map(|range| range.item(range.count - 1).len()).max().unwrap_or(0);
        if numbers.min(batch.into()) * (digits as u64 + 1) > MAX_TEXT_BYTES as u64 {
            return Err(format!("batch: {batch} of these numbers are too long together: the limit is 128 KiB"));
        }
        Ok(Array::new(ranges, batch))
    }

    /// The ranges, in the order written.
    pub fn ranges(&self) -> &[IndexRange] {
        &self.ranges
    }

    /// How many numbers each member has.
    pub fn batch(&self) -> u32 {
        self.batch
    }

    /// The number of members.
    pub fn count(&self) -> u32 {
        self.numbers().div_ceil(self.batch)
    }

    /// The item of the member at `index`.
    pub fn item(&self, index: u32) -> CompactString {
        let places = (index.saturating_mul(self.batch)..self.numbers()).take(self.batch as usize);
        row::join(places.map(|place| self.number(place))).into()
    }

    /// The members that have this item, in order. There are several if ranges overlap.
    pub fn positions(&self, item: &str) -> Vec<u32> {
        let first = row::Row::new(item, &[]).plain()[0];
        let Ok(number) = first.parse() else { return Vec::new() };
        let places = self
            .ranges
            .iter()
            .zip(&self.ends)
            .filter_map(|(range, end)| Some(end - range.count + range.place_of(number)?));
        let starts = places.filter(|place| place % self.batch == 0);
        starts.map(|place| place / self.batch).filter(|index| self.item(*index) == item).collect()
    }

    fn numbers(&self) -> u32 {
        self.ends.last().copied().unwrap_or(0)
    }

    fn number(&self, place: u32) -> CompactString {
        let at = self.ends.partition_point(|end| *end <= place);
        let range = self.ranges[at];
        range.item(place - (self.ends[at] - range.count))
    }
}
