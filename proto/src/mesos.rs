//! Our subset of Mesos's v1 API, generated from `proto/mesos`.

#![allow(missing_docs, reason = "the generated items have Mesos's own names and meanings")]

include!(concat!(env!("OUT_DIR"), "/mesos.v1.rs"));

/// The calls and events between a scheduler and the master.
pub mod scheduler {
    include!(concat!(env!("OUT_DIR"), "/mesos.v1.scheduler.rs"));
}

/// The calls and events between an executor and its agent.
pub mod executor {
    include!(concat!(env!("OUT_DIR"), "/mesos.v1.executor.rs"));
}
