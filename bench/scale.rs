//! The core's speed and the master's load, on a model of a large cluster. Arguments: AGENTS MEMBERS, for one case.

#[path = "../tests/scheduling/cluster_model.rs"]
mod cluster_model;

use cluster_model::{Model, SLOTS};

/// The same as the program's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let given = Vec::from_iter(std::env::args().skip(1).map(|number| number.parse::<u32>().expect("a number")));
    let usual = vec![
        (8, 20, 100),
        (100, 1000, 1000),
        (1000, 10_000, 1000),
        (10_000, 3000, 1000),
        (10_000, 10_000, 1000),
        (10_000, 10_000_000, 1),
    ];
    let cases = if let [agents, members] = given[..] { vec![(agents as usize, 1, members)] } else { usual };
    for (agents, jobs, members) in cases {
        let figures = Model::new(agents, jobs, members).run_until((jobs * u64::from(members)).min(3_000_000));
        let rate = figures.placed as f64 / figures.in_core.as_secs_f64();
        let busy = 100 * figures.finished as usize / (figures.seconds * agents * SLOTS);
        let verdict = if rate >= 500_000.0 && figures.most_calls_in_a_second <= 2000 { "met" } else { "MISSED" };
        println!(
            "{agents:>6} agents, {jobs:>8} jobs of {members:>4}: {rate:>8.0} placements/s, slots {busy}% busy, \
             calls/s {} on average and {} at most; \
             targets 500000 and 2000: {verdict}",
            figures.calls / figures.seconds,
            figures.most_calls_in_a_second
        );
    }
}
