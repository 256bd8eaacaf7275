//! A real Mesos cluster on loopback, with a shell inside its PID namespace.

use serde_json::Value;

use super::shell::ClusterShell;
use super::{await_that, http, list};

/// By default it takes 75 s for an agent or a lone master to be missed.
pub const QUICK_PINGS: &str = "--master-flag agent_ping_timeout=1secs --master-flag max_agent_ping_timeouts=3";

pub struct Cluster {
    /// As a user would name it.
    pub master: String,
    /// Each master's own address.
    pub addresses: Vec<String>,
    shell: ClusterShell,
}

impl Cluster {
    /// `options` are those of `tools/mesos/cluster`.
    pub fn start(options: &str) -> Cluster {
        let mut shell = ClusterShell::start(ClusterShell::command("mesos").args(shlex::split(options).unwrap()));
        let master = shell.sh("cd $MESOS_CLUSTER_DIR && echo $MESOS_MASTER");
        let addresses = shell.sh("echo $MESOS_MASTERS").split(',').map(String::from).collect();
        Cluster { master, addresses, shell }
    }

    /// Runs in the folder that has each daemon's NAME.pid and NAME.start.
    #[track_caller]
    pub fn sh(&mut self, script: &str) -> String {
        self.shell.sh(script)
    }

    pub fn kill_executors(&mut self, name: &str) {
        // The files end without a line break.
        self.sh(&format!("awk 1 agent*/meta/slaves/latest/frameworks/*/executors/{name}*/runs/latest/pids/forked.pid | xargs kill -9 2>/dev/null; true"));
    }

    pub fn signal(&mut self, daemon: &str, signal: &str) {
        self.sh(&format!("kill -{signal} $(cat {daemon}.pid)"));
    }

    pub fn kill(&mut self, daemon: &str) {
        self.sh(&format!(
            "kill -9 $(cat {daemon}.pid); while kill -0 $(cat {daemon}.pid) 2>/dev/null; do sleep 0.01; done"
        ));
    }

    pub fn restart(&mut self, daemon: &str) {
        self.kill(daemon);
        self.sh(&format!("./{daemon}.start"));
    }

    /// The others answer with a redirect.
    pub fn leader(&self) -> Option<usize> {
        self.addresses
            .iter()
            .position(|address| http(address, "GET /frameworks", "", "").is_some_and(|reply| reply.0 == 200))
    }

    pub fn kill_leader(&mut self) {
        self.kill(&format!("master{}", self.leader().unwrap()));
    }

    pub fn get(&self, path: &str) -> Value {
        let mut replies = self.addresses.iter().filter_map(|address| http(address, &format!("GET {path}"), "", ""));
        replies.find_map(|(_, body)| serde_json::from_str(&body).ok()).unwrap_or_default()
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: &str) {
        let reply =
            http(&self.addresses[0], &format!("POST {path}"), "Content-Type: application/json\r\n", body).unwrap();
        assert!(reply.0 < 300, "{reply:?}");
    }

    pub fn frameworks(&self) -> Vec<Value> {
        list(&self.get("/frameworks")["frameworks"]).to_vec()
    }

    pub fn tasks(&self) -> Vec<Value> {
        list(&self.get("/tasks?limit=100000")["tasks"]).to_vec()
    }

    pub fn await_running(&self, name: &str) {
        let running =
            |task: &Value| task["state"] == "TASK_RUNNING" && task["name"].as_str().unwrap().starts_with(name);
        await_that(&format!("a {name} task runs"), || self.tasks().iter().any(running));
    }

    #[track_caller]
    pub fn assert_left_clean(&self) {
        await_that("the framework is gone", || self.frameworks().is_empty());
        let unfinished: Vec<_> = self.tasks().into_iter().filter(|task| task["state"] != "TASK_FINISHED").collect();
        assert!(unfinished.is_empty(), "{unfinished:#?}");
    }
}
