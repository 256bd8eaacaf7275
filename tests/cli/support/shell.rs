//! A shell inside the namespaces of one of the clusters in `tools/`. The cluster lasts for as long as it does.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

pub struct ClusterShell {
    pub process: Child,
    replies: BufReader<ChildStdout>,
}

impl ClusterShell {
    /// The command that starts `tools/NAME/cluster`, so far without arguments.
    pub fn command(name: &str) -> Command {
        Command::new(format!("{}/tools/{name}/cluster", env!("CARGO_MANIFEST_DIR")))
    }

    pub fn start(cluster: &mut Command) -> ClusterShell {
        let mut process = cluster.args(["--", "sh"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        ClusterShell { replies: BufReader::new(process.stdout.take().unwrap()), process }
    }

    /// Gives the script's output. It must succeed.
    #[track_caller]
    pub fn sh(&mut self, script: &str) -> String {
        writeln!(self.process.stdin.as_ref().unwrap(), "{script}\necho \"@done $?\"").unwrap();
        let mut output = String::new();
        while !output.contains("@done") {
            let count = self.replies.read_line(&mut output).unwrap();
            assert!(count > 0, "the cluster did not start; use tools/test, which installs it");
        }
        output.strip_suffix("@done 0\n").unwrap_or_else(|| panic!("{script}: {output}")).trim().into()
    }
}

impl Drop for ClusterShell {
    /// The end of its input ends the shell, and with it the namespace.
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        _ = self.process.wait();
    }
}
