//! Workloads make jobs and read their results. None of them knows where its jobs run.

pub mod crawl;
