//! A real Slurm or a real sshd, in a network that has nothing but loopback.
//!
//! The thread that starts one joins that network, and so does all that it starts from then on.

use std::fs::File;
use std::os::fd::AsFd;
use std::process::Command;

use rustix::thread::move_into_link_name_space;

use super::shell::ClusterShell;
use super::{Folder, await_that};

/// By default Slurm gathers requests for three seconds.
const QUICK_SCHEDULING: &str = "SchedulerParameters=batch_sched_delay=0,sched_interval=1";

pub struct Site {
    pub is_slurm: bool,
    shell: ClusterShell,
    former_network: File,
}

impl Site {
    /// Two nodes of two cpus. `settings` are further lines for slurm.conf.
    pub fn slurm(settings: &str) -> Site {
        let mut cluster = ClusterShell::command("slurm");
        cluster.env("SLURM_CLUSTER_SETTINGS", format!("{QUICK_SCHEDULING}\n{settings}"));
        Site::start(cluster, true)
    }

    pub fn ssh() -> Site {
        Site::start(ClusterShell::command("ssh"), false)
    }

    fn start(mut cluster: Command, is_slurm: bool) -> Site {
        let mut shell = ClusterShell::start(&mut cluster);
        shell.sh("cd $SLURM_CLUSTER_DIR$SSH_CLUSTER_DIR");
        // The script's one child is `unshare`.
        let children = Command::new("pgrep").args(["-P", &shell.process.id().to_string()]).output().unwrap().stdout;
        let network = File::open(format!("/proc/{}/ns/net", String::from_utf8(children).unwrap().trim())).unwrap();
        let former_network = File::open("/proc/thread-self/ns/net").unwrap();
        move_into_link_name_space(network.as_fd(), None).unwrap();
        Site { is_slurm, shell, former_network }
    }

    /// A folder whose commands find this cluster.
    pub fn folder(&mut self) -> Folder {
        let mut folder = Folder::new();
        for name in ["PATH", "SLURM_CONF"] {
            folder.variables.insert(name, self.sh(&format!("echo \"${name}\"")));
        }
        folder
    }

    /// Runs among the cluster's processes, in the folder that has its configuration and logs.
    #[track_caller]
    pub fn sh(&mut self, script: &str) -> String {
        self.shell.sh(script)
    }

    #[track_caller]
    pub fn await_sh(&mut self, script: &str, output: &str) {
        await_that(&format!("`{script}` prints {output:?}"), || self.sh(&format!("{script}; true")) == output);
    }

    /// No worker runs, and none has been asked for.
    #[track_caller]
    pub fn assert_left_clean(&mut self) {
        if self.is_slurm {
            assert_eq!(self.sh("squeue --noheader --states PENDING,RUNNING"), "");
        }
        self.await_sh("pgrep -af 'run-pilot|anagrammer executor'", "");
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        move_into_link_name_space(self.former_network.as_fd(), None).unwrap();
    }
}
