//! What a pilot learns of the allocation that it runs in.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, anyhow};

use super::commands::time_left;

/// A pilot stops its members this long before the limit, so that Slurm's signals find none.
const MARGIN: Duration = Duration::from_secs(2);
/// How often the controller is asked for the time limit, with a second in between.
const ATTEMPTS: u32 = 5;

/// The variables of a batch script that members get too.
pub const MEMBER_VARIABLES: [&str; 3] = ["SLURM_JOB_ID", "SLURM_JOB_PARTITION", "SLURMD_NODENAME"];

/// What Slurm has granted on this node.
pub struct Allocation {
    /// Its name as a pilot.
    pub pilot: String,
    /// The node's name in Slurm.
    pub node: String,
    /// Its cpus.
    pub cpus: f64,
    /// Its memory, if Slurm hands that out.
    pub mebibytes: Option<f64>,
    /// Whether it has any gpus. `CUDA_VISIBLE_DEVICES` then names them.
    pub has_gpus: bool,
    /// When members must stop.
    pub ends: Option<Instant>,
}

impl Allocation {
    /// Reads the variables that Slurm gives a batch script.
    pub async fn current() -> anyhow::Result<Allocation> {
        let text =
            |name| std::env::var(name).with_context(|| format!("this is no Slurm allocation: {name} is not set"));
        let id = text("SLURM_JOB_ID")?;
        let cpus = number("SLURM_CPUS_ON_NODE").context("SLURM_CPUS_ON_NODE is not set")?;
        let by_cpu = number("SLURM_MEM_PER_CPU").map(|each| each * cpus);
        let by_gpu = number("SLURM_MEM_PER_GPU").zip(number("SLURM_GPUS_ON_NODE")).map(|(each, gpus)| each * gpus);
        Ok(Allocation {
            node: text("SLURMD_NODENAME")?,
            cpus,
            mebibytes: number("SLURM_MEM_PER_NODE").or(by_cpu).or(by_gpu),
            has_gpus: number("SLURM_GPUS_ON_NODE").is_some() || text("SLURM_JOB_GPUS").is_ok(),
            ends: remaining(&id).await?.map(|left| Instant::now() + left.saturating_sub(MARGIN)),
            pilot: super::pilot_name(id),
        })
    }
}

/// Zero is Slurm's word for all there is.
fn number(variable: &str) -> Option<f64> {
    std::env::var(variable).ok()?.parse().ok().filter(|number| *number > 0.0)
}

async fn remaining(id: &str) -> anyhow::Result<Option<Duration>> {
    // Slurm has set this since 23.02.
    if let Some(seconds) = number("SLURM_JOB_END_TIME") {
        return Ok(Some(Duration::from_secs(seconds as u64).saturating_sub(SystemTime::UNIX_EPOCH.elapsed()?)));
    }
    let mut attempts = 0;
    loop {
        attempts += 1;
        match time_left(id).await {
            Err(_) if attempts < ATTEMPTS => tokio::time::sleep(Duration::from_secs(1)).await,
            found => return found.map_err(|complaint| anyhow!("cannot tell when the allocation ends: {complaint}")),
        }
    }
}
