//! What tells a job's members apart. An item is worked out from its member's index, so an array or a product of millions
//! takes no more memory than its description.

mod array;
mod grid;
mod layout;
mod list;
mod params;

use compact_str::CompactString;

pub use self::array::Array;
pub use self::grid::Grid;
pub use self::layout::Layout;
pub use self::list::List;
pub use self::params::{param_names, param_variable};
use crate::units::IndexRange;

/// Each member's item: a [row](anagrammer_proto::row) of values.
#[derive(Clone, Debug)]
pub enum Items {
    /// A job of one member, which has no item.
    None,
    /// Evenly spaced numbers.
    Range {
        /// The first member's number.
        first: i64,
        /// The difference between neighbours.
        step: i64,
        /// How many there are.
        count: u32,
        /// Zeros pad each index to this many digits.
        width: u8,
    },
    /// Several ranges, or numbers in batches.
    Array(Box<Array>),
    /// Any strings. A store keeps the list apart from the job.
    List(List),
    /// Each of some items, with each combination of parameters' values.
    Product(Box<Product>),
}

/// Each item of `base` with each point of `grid`, which varies faster.
#[derive(Clone, Debug)]
pub struct Product {
    /// Never a product itself.
    pub base: Items,
    /// The values that follow the base's.
    pub grid: Grid,
}

impl Items {
    /// The number of members.
    pub fn count(&self) -> u32 {
        match self {
            Items::None => 1,
            Items::Range { count, .. } => *count,
            Items::Array(array) => array.count(),
            Items::List(list) => list.len(),
            Items::Product(product) => product.base.count() * product.grid.count(),
        }
    }

    /// The item of the member at `index`, if it has one.
    pub fn get(&self, index: u32) -> Option<CompactString> {
        match self {
            Items::None => None,
            &Items::Range { first, step, count, width } => Some(IndexRange { first, step, count, width }.item(index)),
            Items::Array(array) => Some(array.item(index)),
            Items::List(list) => list.get(index).map(CompactString::from),
            Items::Product(product) => {
                let points = product.grid.count();
                Some(product.grid.item(product.base.get(index / points), index % points))
            }
        }
    }

    /// Every item, in order.
    pub fn iter(&self) -> impl Iterator<Item = CompactString> {
        (0..self.count()).filter_map(|index| self.get(index))
    }

    /// The part that a store keeps apart from the job.
    pub fn list(&self) -> Option<&List> {
        match self {
            Items::List(list) => Some(list),
            Items::Product(product) => product.base.list(),
            _ => None,
        }
    }

    /// The same, for a store to fill.
    pub fn list_mut(&mut self) -> Option<&mut List> {
        match self {
            Items::List(list) => Some(list),
            Items::Product(product) => product.base.list_mut(),
            _ => None,
        }
    }

    /// The base and the grid. Items that are no product have a grid of one empty point.
    pub fn into_factors(self) -> Product {
        match self {
            Items::Product(product) => *product,
            base => Product { base, grid: Grid::default() },
        }
    }

    /// Items that between them have every value, but for an array's numbers, which are all alike. They are few enough to
    /// check: a product gives the sum of its factors' sizes.
    pub fn samples(&self) -> Box<dyn Iterator<Item = CompactString> + '_> {
        match self {
            Items::List(_) => Box::new(self.iter()),
            Items::Product(product) => {
                let Product { base, grid } = &**product;
                let of_base = base.samples().map(|item| grid.item(Some(item), 0));
                Box::new(of_base.chain(grid.samples().map(|point| grid.item(base.get(0), point))))
            }
            _ => Box::new(self.iter().take(1)),
        }
    }
}

impl<S: AsRef<str>> FromIterator<S> for Items {
    fn from_iter<I: IntoIterator<Item = S>>(items: I) -> Items {
        Items::List(List::from_iter(items))
    }
}
