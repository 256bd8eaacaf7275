//! A running `anagrammer serve`. Dropping it is a kill -9.

use serde_json::Value;

use super::{Folder, Running, http};

pub struct Server {
    pub process: Running,
    pub address: String,
    pub token: String,
}

impl Server {
    pub fn start(folder: &Folder, options: &str) -> Server {
        Server::start_as(folder, &format!("serve --port 0 {options}"))
    }

    pub fn start_as(folder: &Folder, arguments: &str) -> Server {
        let mut process = folder.start(arguments);
        process.await_line("Listening on");
        let read = |name| std::fs::read_to_string(folder.state().join(name)).unwrap().trim().replace("http://", "");
        Server { process, address: read("address"), token: read("token") }
    }

    pub fn await_master(&self, status: &str) {
        super::await_that(&format!("the master is {status}"), || self.call("GET /health", "").1["master"] == status);
    }

    pub fn port(&self) -> &str {
        self.address.rsplit(':').next().unwrap()
    }

    pub fn worker(&self, folder: &Folder, options: &str) -> Running {
        let mut worker = folder.start(&format!("worker http://{} {options}", self.address));
        worker.await_line("connected to the server");
        worker
    }

    pub fn text(&self, request_line: &str, body: &str) -> (u16, String) {
        http(&self.address, request_line, &format!("Authorization: Bearer {}\r\n", self.token), body).unwrap()
    }

    pub fn call(&self, request_line: &str, body: &str) -> (u16, Value) {
        let (status, text) = self.text(request_line, body);
        (status, serde_json::from_str(&text).unwrap_or_else(|_| panic!("{status} {text}")))
    }
}
