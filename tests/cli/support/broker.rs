//! A real message broker on loopback, in a PID namespace of its own. Kafka is librdkafka's mock.

use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use super::await_that;

pub struct Broker {
    /// As in Baleen's class names.
    pub name: &'static str,
    pub ports: [u16; 3],
    folder: tempfile::TempDir,
    process: Option<Child>,
}

/// Below the range that the kernel hands out, so that no connection takes it while its server restarts.
pub fn free_port() -> u16 {
    std::iter::repeat_with(|| rand::random_range(12_000..32_000))
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

impl Broker {
    pub fn start(name: &'static str) -> Broker {
        Broker::start_with(name, &[])
    }

    /// With these files in its folder.
    pub fn start_with(name: &'static str, files: &[(&str, &str)]) -> Broker {
        let mut broker =
            Broker { name, ports: [(); 3].map(|()| free_port()), folder: tempfile::tempdir().unwrap(), process: None };
        files.iter().for_each(|(name, text)| std::fs::write(broker.folder.path().join(name), text).unwrap());
        broker.launch();
        broker
    }

    fn launch(&mut self) {
        let mut command = Command::new("unshare");
        command.args([
            "--pid",
            "--fork",
            "--mount-proc",
            "--kill-child",
            concat!(env!("CARGO_MANIFEST_DIR"), "/tools/broker"),
        ]);
        command.arg(self.name.to_lowercase()).arg(self.folder.path()).args(self.ports.map(|port| port.to_string()));
        let process = self
            .process
            .insert(command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap());
        let mut log = BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok);
        if self.name == "Kafka" {
            let announced =
                log.find_map(|line| line.rsplit_once("127.0.0.1:")?.1.parse().ok().filter(|port| *port > 1));
            self.ports[0] = announced.expect("kcat did not start; use tools/test, which installs it");
        }
        std::thread::spawn(move || log.for_each(|line| eprintln!("{line}")));
        await_that(&format!("{} listens", self.name), || self.listens());
    }

    fn listens(&self) -> bool {
        TcpStream::connect(("127.0.0.1", self.ports[0])).is_ok()
    }

    /// It keeps its connections, and answers nothing.
    pub fn freeze(&self) {
        let unshare = self.process.as_ref().unwrap().id().to_string();
        assert!(Command::new("pkill").args(["-STOP", "--parent", &unshare]).status().unwrap().success());
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            _ = process.kill();
            _ = process.wait();
        }
    }

    /// As after a crash.
    pub fn restart(&mut self) {
        self.kill();
        await_that("the broker is gone", || !self.listens());
        self.launch();
    }

    /// The global keys that lead to it.
    pub fn keys(&self) -> String {
        format!("{}: {{host: 127.0.0.1, port: {}}}\n", self.name.to_lowercase(), self.ports[0])
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.kill();
    }
}
