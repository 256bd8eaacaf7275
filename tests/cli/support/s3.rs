//! A real S3 server on loopback: `s3s-fs`, which checks signatures, and keeps each object as a file.

use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use super::{Folder, await_that, free_port};

pub const KEY_ID: &str = "AKIDOFTHETESTS";
pub const SECRET_KEY: &str = "secret/of+the=tests";

pub struct S3 {
    /// Each folder in it is a bucket. There is one, named `data`.
    pub disk: Folder,
    pub endpoint: String,
    process: Child,
}

impl S3 {
    pub fn start() -> S3 {
        let disk = Folder::new();
        disk.sh("mkdir data");
        let port = free_port();
        let mut command = Command::new("s3s-fs");
        command.args(["--host", "127.0.0.1", "--port", &port.to_string()]);
        command.args(["--access-key", KEY_ID, "--secret-key", SECRET_KEY]).arg(disk.path(""));
        let process = command.stdout(Stdio::null()).spawn().expect("tools/test installs s3s-fs");
        await_that("S3 listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        S3 { disk, endpoint: format!("http://127.0.0.1:{port}"), process }
    }

    pub fn variables(&self) -> [(&str, &str); 3] {
        [("AWS_ENDPOINT_URL", &self.endpoint), ("AWS_ACCESS_KEY_ID", KEY_ID), ("AWS_SECRET_ACCESS_KEY", SECRET_KEY)]
    }

    /// The same, as a job's options.
    pub fn options(&self) -> String {
        self.variables().map(|(name, value)| format!("--env {name}={value}")).join(" ")
    }
}

impl Drop for S3 {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
