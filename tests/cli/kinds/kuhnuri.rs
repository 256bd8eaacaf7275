//! `serve --kuhnuri` against a mock of Kuhnuri's queue, written from a description of its protocol.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::dita::stand_in_toolkit;
use crate::support::s3::S3;
use crate::support::{Folder, Running, await_that, list, web};

#[derive(Default)]
struct Mock {
    waiting: VecDeque<Value>,
    results: Vec<Value>,
    logins: u32,
    token: Option<String>,
    transtypes: Value,
    refuses_results: bool,
    refusals: u32,
    body_limit: Option<usize>,
}

impl Mock {
    fn answer(&mut self, request: web::Request) -> Vec<u8> {
        let body: Value = serde_json::from_slice(&request.body).unwrap();
        match request.line.as_str() {
            "POST /api/v1/login"
                if body["id"] == "worker" && body["password"] == "sésame" && body["uri"].is_string() =>
            {
                self.logins += 1;
                web::reply(200, &format!("X-Auth-Token: {}\r\n", self.token.insert(format!("t{}", self.logins))), "")
            }
            _ if self.token.is_none() || request.headers.get("x-auth-token") != self.token.as_ref() => {
                web::reply(401, "", "")
            }
            "POST /api/v1/work" => {
                self.transtypes = body;
                self.waiting.pop_front().map_or(web::reply(204, "", ""), |task| web::reply(200, "", task.to_string()))
            }
            "PUT /api/v1/work" if request.body.len() > self.body_limit.unwrap_or(102_400) => web::reply(413, "", ""),
            "PUT /api/v1/work" if body["task"]["id"] == "unwanted" => web::reply(422, "", ""),
            "PUT /api/v1/work" if self.refuses_results => (self.refusals += 1, web::reply(503, "", "")).1,
            "PUT /api/v1/work" => (self.results.push(body), web::reply(200, "", "{}")).1,
            _ => web::reply(200, "", ""),
        }
    }
}

struct Rig {
    folder: Folder,
    mock: Arc<Mutex<Mock>>,
}

impl Rig {
    fn new() -> Rig {
        let folder = Folder::new();
        let mock = Arc::<Mutex<Mock>>::default();
        let served = mock.clone();
        let url = web::serve(move |request| served.lock().unwrap().answer(request));
        stand_in_toolkit(&folder);
        folder.sh("mkdir root; cp -r $EXAMPLES/guide root/guide");
        let worker = "transtypes = [copy, slow, xhtml]\r\n idle = 50ms\r\n roots = [root], temp = temp, data = data, log = logs, id = ${?WORKER_ID}";
        folder.write(
            "worker.conf",
            format!("\u{feff}queue {{ url = \"{url}/\", username = worker }}\r\nqueue.url = ${{?QUEUE_URL}}\r\nworker {{\r\n{worker} }}\r\n"),
        );
        Rig { folder, mock }
    }

    fn serve(&self) -> Running {
        self.serve_with("", &[])
    }

    fn serve_with(&self, options: &str, variables: &[(&str, &str)]) -> Running {
        let mut command =
            self.folder.command(&format!("serve --port 0 --capacity 1 {options} --config worker.conf --kuhnuri"));
        command.envs(variables.iter().copied());
        // The queue is at an http: URL, for which this proxy is not meant.
        command.env("https_proxy", "http://127.0.0.1:1").env_remove("no_proxy").env_remove("NO_PROXY");
        let mut server =
            Running::start(command.env("QUEUE_PASSWORD", "sésame").env("DITA_HOME", self.folder.path("toolkit")));
        server.await_line("Listening");
        server
    }

    fn post(&self, id: &str, changes: Value) {
        let mut task = json!({"id": id, "job": "j", "input": "file:@/guide/guide.ditamap", "output": "file:@/out/", "transtype": "copy", "params": {}, "status": "process", "worker": "worker"});
        task.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let task = task.to_string().replace('@', self.folder.path("root").to_str().unwrap());
        self.mock.lock().unwrap().waiting.push_back(serde_json::from_str(&task).unwrap());
    }

    fn result(&self, id: &str) -> Value {
        let find = || self.mock.lock().unwrap().results.iter().find(|result| result["task"]["id"] == id).cloned();
        await_that(&format!("{id} has a result"), || find().is_some());
        find().unwrap()
    }
}

#[test]
fn a_chain_gives_a_zip_for_each_step() {
    let rig = Rig::new();
    let _server = rig.serve();
    rig.post("first", json!({"output": null}));
    let first = rig.result("first");
    assert_eq!(first["task"]["status"], "done", "{first}");
    rig.mock.lock().unwrap().token = None;
    rig.post("second", json!({"input": first["task"]["output"], "transtype": "xhtml"}));
    let second = rig.result("second");
    assert!(
        second["task"]["status"] == "done" && list(&second["log"]).contains(&json!("BUILD SUCCESSFUL")),
        "{second}"
    );
    assert!(rig.folder.sh("unzip -p root/out/second.zip topics/idea.html").contains("is an anagram of"));
    assert!(rig.folder.path("temp/chains/first.zip").exists() && rig.folder.read("logs/second.log").contains("BUILD"));
    let mock = rig.mock.lock().unwrap();
    assert_eq!((mock.logins, &mock.transtypes), (2, &json!(["copy", "slow", "xhtml"])));
}

#[test]
fn it_takes_what_it_has_room_for_and_loses_nothing() {
    let rig = Rig::new();
    rig.post("slow", json!({"transtype": "slow"}));
    rig.post("next", json!({"output": "file:@/named"}));
    let server = rig.serve();
    let is_running = || rig.folder.ask("jobs")[0]["state"] == "running";
    await_that("the task runs", is_running);
    drop(server);
    let server = rig.serve();
    await_that("the task runs again", is_running);
    assert_eq!(rig.mock.lock().unwrap().waiting.len(), 1);
    rig.mock.lock().unwrap().refuses_results = true;
    rig.folder.run("cancel slow").ok();
    await_that("a result has been refused often", || rig.mock.lock().unwrap().refusals > 3);
    drop(server);
    rig.mock.lock().unwrap().refuses_results = false;
    let _server = rig.serve();
    assert_eq!([&rig.result("slow")["task"]["status"], &rig.result("next")["task"]["status"]], ["error", "done"]);
    assert!(rig.folder.sh("unzip -l root/named").contains("guide.ditamap"));
    assert_eq!(list(&rig.folder.ask("jobs")).len(), 2);
}

#[test]
fn a_task_reaches_nothing_outside_the_roots() {
    let rig = Rig::new();
    let _server = rig.serve();
    rig.folder.write("secret.dita", "<topic/>");
    rig.folder.write("root/up.ditamap", r#"<map><topicref href="../secret.dita"/></map>"#);
    let secret = rig.folder.path("secret.dita");
    rig.folder.write(
        "root/entity.ditamap",
        format!("<!DOCTYPE map [<!ENTITY s SYSTEM '{}'>]><map>&s;</map>", secret.display()),
    );
    rig.folder.write("absolute.ditamap", format!("<map><topicref href='file:{}'/></map>", secret.display()));
    rig.folder.sh("ln -s .. root/link; zip -q root/a.zip absolute.ditamap");
    let tasks = [
        (json!({"input": "file:@/../secret.dita"}), "outside this worker's roots"),
        (json!({"input": "file:@/link/secret.dita"}), "outside this worker's roots"),
        (json!({"output": "jar:file:@/link/x.zip!/"}), "outside this worker's roots"),
        (json!({"input": "http://localhost/a.ditamap"}), "outside this worker's roots"),
        (json!({"input": "file:@/up.ditamap"}), "outside the allowed folders"),
        (json!({"input": "jar:file:@/a.zip!/absolute.ditamap"}), "outside the allowed folders"),
        (json!({"input": "file:@/entity.ditamap"}), "its own DTD or entities"),
        (json!({"params": {"args.hdr": secret}}), "outside the allowed folders"),
        (json!({"params": {"args.xsl": "@/a.xsl"}}), "args.xsl is not allowed"),
        (json!({"input": "ftp://127.0.0.1/key"}), "the scheme ftp:"),
    ];
    for (number, (changes, saying)) in tasks.into_iter().enumerate() {
        rig.post(&format!("t{number}"), changes);
        let result = rig.result(&format!("t{number}"));
        assert!(result["task"]["status"] == "error" && result["log"].to_string().contains(saying), "{result}");
    }
    assert!(!rig.folder.path("root/out").exists());
}

#[test]
fn a_task_reads_and_writes_s3_below_its_roots() {
    let rig = Rig::new();
    let s3 = S3::start();
    s3.disk.sh("mkdir data/docs; cp -r $EXAMPLES/guide data/docs/guide; echo '<topic/>' >data/secret.dita");
    s3.disk.write("data/docs/up.ditamap", r#"<map><topicref href="../secret.dita"/></map>"#);
    let _server = rig.serve_with("--kuhnuri-root s3://data/docs", &s3.variables());
    for (id, input) in [("map", "s3://data/docs/guide/guide.ditamap"), ("folder", "s3://data/docs/guide/")] {
        rig.post(id, json!({"input": input, "output": "s3://data/docs/out/"}));
        assert_eq!(rig.result(id)["task"]["status"], "done", "{}", rig.result(id));
        assert!(s3.disk.sh(&format!("unzip -l data/docs/out/{id}.zip")).contains("idea.dita"));
    }
    let refused = [
        (json!({"input": "s3://data/docs-of-others/a.ditamap"}), "outside this worker's roots"),
        (json!({"output": "jar:s3://data/a.zip!/"}), "outside this worker's roots"),
        (json!({"input": "s3://data/docs/../secret.dita"}), "has .. in its key"),
        (json!({"input": "s3://data/docs/up.ditamap"}), "outside the map's folder"),
    ];
    for (number, (changes, saying)) in refused.into_iter().enumerate() {
        rig.post(&format!("t{number}"), changes);
        let result = rig.result(&format!("t{number}"));
        assert!(result["task"]["status"] == "error" && result["log"].to_string().contains(saying), "{result}");
    }
}

#[test]
fn an_unknown_transtype_stops_the_start() {
    let folder = Folder::new();
    folder.write("worker.properties", "worker.transtypes=xhtml, html9\nqueue.username=a\nqueue.password=b");
    folder
        .run("serve --port 0 --config worker.properties --kuhnuri http://127.0.0.1:1/")
        .exits(2, "no transtype \"html9\"");
}

#[test]
fn a_long_log_is_shortened_until_the_queue_takes_it_and_a_refusal_is_final() {
    let rig = Rig::new();
    rig.folder.sh("echo 'seq -f \"a \\\"quoted\\\" line of the log, number %g\" 9000' >>toolkit/bin/dita");
    let _server = rig.serve();
    for (id, limit, least_lines) in [("usual", None, 2000), ("proxied", Some(10_000), 100)] {
        rig.mock.lock().unwrap().body_limit = limit;
        rig.post(id, json!({}));
        let result = rig.result(id);
        let log = list(&result["log"]);
        assert!(result["task"]["status"] == "done" && log.len() > least_lines, "{result}");
        assert_eq!(log[0], "[The start of the log is left out.]");
        assert_eq!(log[log.len() - 1], "a \"quoted\" line of the log, number 9000");
    }
    rig.post("unwanted", json!({}));
    await_that("the result is set aside", || rig.folder.sh("ls data").contains(".refused"));
    assert!(!rig.folder.sh("ls data").contains(".task"));
}
