//! Our subset of Mesos's v1 API, generated from `proto/mesos`.

include!(concat!(env!("OUT_DIR"), "/mesos.v1.rs"));

pub mod scheduler {
    include!(concat!(env!("OUT_DIR"), "/mesos.v1.scheduler.rs"));
}

pub mod executor {
    include!(concat!(env!("OUT_DIR"), "/mesos.v1.executor.rs"));
}
