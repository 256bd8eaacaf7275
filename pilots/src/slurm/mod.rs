//! Pilots on Slurm. Each is one allocation on one node, whose batch script runs a worker.
//!
//! A server has a folder that the nodes share, with the pilots' token and their logs. It is also each allocation's working
//! folder, which is how a restarted server knows its own in `squeue`.

mod allocation;
mod commands;
mod options;
mod queue;

use std::fmt::Display;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::time::Duration;

use anagrammer_scheduler::pilots::{News, Order, Policy, Provider, ProviderChannels, Refusal, Rendezvous};
use anagrammer_transfer::Scratch;
use anagrammer_transfer::files::write_private;
use anyhow::Context;

pub use self::allocation::{Allocation, MEMBER_VARIABLES};
pub use self::options::SbatchOptions;
use self::queue::Queue;

const PREFIX: &str = "slurm:";
const TOKEN_FILE: &str = "token";

/// The provider that asks `sbatch` for pilots.
pub struct Slurm {
    options: SbatchOptions,
    policy: Policy,
    /// Where the server's folder goes.
    home: PathBuf,
    program: PathBuf,
}

impl Slurm {
    /// `home` is a folder that the nodes have too. Fails if this machine has no Slurm.
    pub fn new(
        options: SbatchOptions,
        max_workers: usize,
        idle_limit: Duration,
        home: PathBuf,
    ) -> anyhow::Result<Slurm> {
        for program in ["sbatch", "squeue", "scancel"] {
            let advice = "run this on the cluster's login node";
            which::which(program)
                .ok()
                .with_context(|| format!("--slurm needs {program}, which is not on PATH; {advice}"))?;
        }
        let policy = Policy { name: "Slurm".into(), max_workers, idle_limit: Some(idle_limit) };
        Ok(Slurm { options, policy, home: std::path::absolute(home)?, program: std::env::current_exe()? })
    }

    /// Makes the server's folder. A command's goes when the second value is dropped.
    fn make_folder(&self, rendezvous: &Rendezvous) -> anyhow::Result<(PathBuf, Option<Scratch>)> {
        let mut private = DirBuilder::new();
        private.recursive(true).mode(0o700).create(&self.home)?;
        let scratch = (!rendezvous.is_persistent).then(|| Scratch::new(&self.home)).transpose()?;
        let kept = self.home.join(format!("slurm-{}", rendezvous.name));
        let folder = scratch.as_ref().map_or(kept, |scratch| scratch.path().into());
        private.create(&folder)?;
        write_private(&folder.join(TOKEN_FILE), rendezvous.token.as_bytes())?;
        Ok((folder, scratch))
    }

    /// Whoever can see the job may read its script, so that names the token's file and not the token.
    fn script(&self, folder: &Path, rendezvous: &Rendezvous) -> anyhow::Result<String> {
        let token_file = folder.join(TOKEN_FILE);
        let [program, token_file] = [&self.program, &token_file].map(|path| path.to_string_lossy());
        let patience = crate::patience(rendezvous).as_secs().to_string();
        let words = [&*program, crate::COMMAND, "slurm", "--token-file", &token_file, "--patience", &patience];
        let urls = rendezvous.urls.iter().map(String::as_str);
        Ok(format!("#!/bin/sh\nexec {}\n", shlex::try_join(words.into_iter().chain(urls))?))
    }

    async fn serve(self, ProviderChannels { mut orders, news, rendezvous }: ProviderChannels) {
        let prepared = self.make_folder(&rendezvous).and_then(|(folder, scratch)| {
            let script = self.script(&folder, &rendezvous)?;
            Ok((folder, scratch, script))
        });
        let (folder, _scratch, script) = match prepared {
            Ok(prepared) => prepared,
            Err(error) => {
                let reason = format!("cannot keep Slurm's files in {}: {error:#}", self.home.display());
                _ = news.send(News::Ready);
                while orders.recv().await.is_some() {
                    _ = news.send(News::Refused(Refusal::Outright(reason.clone())));
                }
                return;
            }
        };
        let mut queue = Queue::new(folder, news, rendezvous.is_persistent);
        loop {
            tokio::select! {
                order = orders.recv() => match order {
                    Some(Order::Start(size)) => queue.submit(&self.options, size, &script).await,
                    Some(Order::Stop(names)) => queue.cancel(names.iter().filter_map(|name| job_id(name))).await,
                    None => break,
                },
                () = tokio::time::sleep_until(queue.next_look), if queue.is_worth_a_look() => queue.look().await,
            }
        }
        if !rendezvous.is_persistent {
            queue.cancel_all().await;
        }
    }
}

impl Provider for Slurm {
    fn policy(&self) -> Policy {
        self.policy.clone()
    }

    fn needs_network(&self) -> bool {
        true
    }

    fn run(self: Box<Self>, channels: ProviderChannels) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        Box::pin(self.serve(channels))
    }
}

fn pilot_name(id: impl Display) -> String {
    format!("{PREFIX}{id}")
}

fn job_id(pilot: &str) -> Option<u64> {
    pilot.strip_prefix(PREFIX)?.parse().ok()
}
