//! Every combination of parameters' values.

use anagrammer_proto::job::VALUE_SEPARATOR;
use anagrammer_proto::row::Row;
use compact_str::CompactString;

use crate::units::MAX_MEMBERS;

/// The product of some axes, of which the last varies fastest. An axis is one parameter's values, or a table's rows.
#[derive(Clone, Debug)]
pub struct Grid {
    axes: Vec<Vec<String>>,
    count: u32,
}

/// How a text that a user has written names one entry of an axis.
struct Mention {
    /// The text is one `NAME=VALUE` of the entry's.
    is_all: bool,
    /// The text has all of them.
    is_part: bool,
}

impl Default for Grid {
    /// One point, which has no values.
    fn default() -> Grid {
        Grid::new(Vec::new())
    }
}

impl Grid {
    /// No axis may be empty.
    pub fn new(axes: Vec<Vec<String>>) -> Grid {
        let count = axes.iter().fold(1, |count: usize, axis| count.saturating_mul(axis.len()));
        Grid { axes, count: count.min(MAX_MEMBERS as usize + 1) as u32 }
    }

    /// The axes, in order.
    pub fn axes(&self) -> &[Vec<String>] {
        &self.axes
    }

    /// How many values each entry of this axis has.
    pub fn width_of(axis: &[String]) -> usize {
        axis[0].split(VALUE_SEPARATOR).count()
    }

    /// The number of points. A grid that is too large for a job has one more than [`MAX_MEMBERS`].
    pub fn count(&self) -> u32 {
        self.count
    }

    /// The values of `base`, if any, and then those of the point at this index.
    pub fn item(&self, base: Option<CompactString>, point: u32) -> CompactString {
        let mut has_values = base.is_some();
        let mut item = base.unwrap_or_default();
        for (axis, stride) in self.strides() {
            if has_values {
                item.push(VALUE_SEPARATOR);
            }
            item += &axis[(point / stride) as usize % axis.len()];
            has_values = true;
        }
        item
    }

    /// A quick test that rules out nearly all points whose members a user does not mean by `text`, unless it is for the
    /// values of their base: see [`Row::is_called`]. `names` are those of the grid's values.
    pub fn sieve(&self, mut names: &[String], text: &str) -> impl Fn(u32) -> bool + use<> {
        let mut axes = Vec::new();
        for (axis, stride) in self.strides() {
            let own = names.split_off(..Grid::width_of(axis)).unwrap_or_default();
            let mention = |entry: &String| {
                let pairs =
                    Vec::from_iter(Row::new(entry, own).params().map(|(name, value)| format!("{name}={value}")));
                Mention { is_all: pairs.iter().any(|pair| pair == text), is_part: text.contains(&pairs.join(" ")) }
            };
            axes.push((Vec::from_iter(axis.iter().map(mention)), stride));
        }
        let is_one_pair = axes.iter().flat_map(|(entries, _)| entries).any(|mention| mention.is_all);
        move |point| {
            let mentions = || axes.iter().map(|(entries, stride)| &entries[(point / stride) as usize % entries.len()]);
            mentions().all(|mention| mention.is_part) || (is_one_pair && mentions().any(|mention| mention.is_all))
        }
    }

    /// Points that between them have every value.
    pub(super) fn samples(&self) -> impl Iterator<Item = u32> {
        let longest = self.axes.iter().map(|axis| axis.len() as u32).max().unwrap_or(0);
        (0..longest).map(|step| self.strides().map(|(axis, stride)| step % axis.len() as u32 * stride).sum())
    }

    /// Each axis, with the distance between two points that are neighbours along it.
    fn strides(&self) -> impl Iterator<Item = (&Vec<String>, u32)> {
        self.axes.iter().scan(self.count, |stride, axis| {
            *stride /= axis.len() as u32;
            Some((axis, *stride))
        })
    }
}
