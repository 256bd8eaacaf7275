//! The shapes of slot. Ready queues whose requests differ only in who asks have one shape, and can use each other's leases.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::id_map::IdMap;
use crate::core::ResourceRequest;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ShapeId(pub u64);

pub struct Shape {
    request: Arc<ResourceRequest>,
    ready_queues: usize,
    /// How many of its ready queues await their turns.
    pub waiting: usize,
    pub leases: usize,
}

impl Shape {
    /// Whether a lease of this shape may be due to another ready queue than its own.
    pub fn is_contested(&self) -> bool {
        self.ready_queues > 1 && self.waiting > 0
    }
}

#[derive(Default)]
pub struct Shapes {
    by_id: IdMap<ShapeId, Shape>,
    by_request: FxHashMap<Arc<ResourceRequest>, ShapeId>,
    next_id: u64,
}

impl Index<ShapeId> for Shapes {
    type Output = Shape;

    fn index(&self, id: ShapeId) -> &Shape {
        &self.by_id[id]
    }
}

impl IndexMut<ShapeId> for Shapes {
    fn index_mut(&mut self, id: ShapeId) -> &mut Shape {
        &mut self.by_id[id]
    }
}

impl Shapes {
    /// Counts a ready queue in. Its shape lasts at least until the matching [`Self::leave`].
    pub fn join(&mut self, request: &ResourceRequest) -> ShapeId {
        let id = *self.by_request.entry(Arc::new(request.shape())).or_insert_with_key(|request| {
            self.next_id += 1;
            let shape = Shape { request: request.clone(), ready_queues: 0, waiting: 0, leases: 0 };
            self.by_id.insert(ShapeId(self.next_id), shape);
            ShapeId(self.next_id)
        });
        self.by_id[id].ready_queues += 1;
        id
    }

    pub fn leave(&mut self, id: ShapeId) {
        self.by_id[id].ready_queues -= 1;
        if self.by_id[id].ready_queues == 0 {
            self.by_request.remove(&self.by_id.remove(id).request);
        }
    }
}
