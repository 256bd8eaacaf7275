//! The core's state, in tables that each keep their own indexes right.
//!
//! A table lends its rows out only to be read, and every change goes through one of its methods. `table[id]` is for
//! a row that must exist, and panics if it does not. `get` is for ids that come from outside.

mod agents;
mod assignments;
mod executors;
mod homes;
mod id_map;
mod jobs;
mod lease;
mod leases;
mod link_index;
mod links;
mod member_queue;
mod members;
mod named_queue;
mod named_queues;
mod need_counts;
mod ready_queues;
mod recent_use;
mod shapes;
mod tally;
mod timers;
mod turns;

pub use self::agents::{Agent, Agents};
pub use self::executors::{Executors, IDLE_LIMIT};
pub use self::homes::Homes;
pub use self::jobs::Jobs;
pub use self::lease::{Lease, Phase};
pub use self::leases::Leases;
pub use self::links::{Effect, Links};
pub use self::member_queue::QueueKey;
pub use self::members::MemberState;
pub use self::named_queue::Rule;
pub use self::ready_queues::{ReadyQueueId, ReadyQueues};
pub use self::shapes::ShapeId;
pub use self::timers::Timers;
