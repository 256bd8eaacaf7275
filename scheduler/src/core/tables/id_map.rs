//! A map for ids that are given out in sequence.
//!
//! Rows with neighbouring ids lie side by side in pages. Walking through a queue of millions of jobs then reads memory
//! in order, and a row costs little more than its own size.

use std::fmt::Debug;
use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

use anagrammer_proto::job::JobId;
use anagrammer_proto::lease::{ExecutorId, LeaseId};
use rustc_hash::FxHashMap;

use super::named_queue::{NamedQueueId, ShareId};
use super::{ReadyQueueId, ShapeId};

const ROWS_PER_PAGE: usize = 16;

pub trait Id: Copy + Debug {
    fn number(self) -> u64;
    fn from_number(number: u64) -> Self;
}

macro_rules! impl_id {
    ($($id:ident),*) => {$(
        impl Id for $id {
            fn number(self) -> u64 {
                self.0
            }

            fn from_number(number: u64) -> $id {
                $id(number)
            }
        }
    )*};
}

impl_id!(JobId, LeaseId, ExecutorId, ReadyQueueId, NamedQueueId, ShareId, ShapeId);

struct Page<V> {
    len: usize,
    rows: Box<[Option<V>; ROWS_PER_PAGE]>,
}

pub struct IdMap<K, V> {
    pages: FxHashMap<u64, Page<V>>,
    len: usize,
    key: PhantomData<K>,
}

impl<K, V> Default for IdMap<K, V> {
    fn default() -> Self {
        IdMap { pages: FxHashMap::default(), len: 0, key: PhantomData }
    }
}

fn page_of(id: impl Id) -> u64 {
    id.number() / ROWS_PER_PAGE as u64
}

fn row_of(id: impl Id) -> usize {
    (id.number() % ROWS_PER_PAGE as u64) as usize
}

#[cold]
fn missing(id: impl Id) -> ! {
    panic!("{id:?} is not in its table")
}

impl<K: Id, V> IdMap<K, V> {
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn get(&self, id: K) -> Option<&V> {
        self.pages.get(&page_of(id))?.rows[row_of(id)].as_ref()
    }

    #[inline]
    pub fn get_mut(&mut self, id: K) -> Option<&mut V> {
        self.pages.get_mut(&page_of(id))?.rows[row_of(id)].as_mut()
    }

    /// Panics if the id is taken.
    pub fn insert(&mut self, id: K, row: V) {
        let empty_page = || Page { len: 0, rows: Box::new([const { None }; ROWS_PER_PAGE]) };
        let page = self.pages.entry(page_of(id)).or_insert_with(empty_page);
        let former = page.rows[row_of(id)].replace(row);
        assert!(former.is_none(), "{id:?} is already in its table");
        page.len += 1;
        self.len += 1;
    }

    /// Panics if there is no such row.
    pub fn remove(&mut self, id: K) -> V {
        let Some(page) = self.pages.get_mut(&page_of(id)) else { missing(id) };
        let Some(row) = page.rows[row_of(id)].take() else { missing(id) };
        self.len -= 1;
        page.len -= 1;
        if page.len == 0 {
            self.pages.remove(&page_of(id));
        }
        row
    }

    /// The rows, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (K, &V)> {
        self.pages.iter().flat_map(|(number, page)| {
            let ids = (number * ROWS_PER_PAGE as u64..).map(K::from_number);
            ids.zip(page.rows.iter()).filter_map(|(id, row)| Some((id, row.as_ref()?)))
        })
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.pages.values_mut().flat_map(|page| page.rows.iter_mut().flatten())
    }
}

impl<K: Id, V> Index<K> for IdMap<K, V> {
    type Output = V;

    #[inline]
    fn index(&self, id: K) -> &V {
        self.get(id).unwrap_or_else(|| missing(id))
    }
}

impl<K: Id, V> IndexMut<K> for IdMap<K, V> {
    #[inline]
    fn index_mut(&mut self, id: K) -> &mut V {
        self.get_mut(id).unwrap_or_else(|| missing(id))
    }
}
