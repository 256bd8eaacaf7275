//! Tokens for workers and read-only ones.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::json;

use crate::support::{Folder, Ran, Running, Server, await_that, list};

fn create(folder: &Folder, arguments: &str) -> String {
    folder.run(&format!("token create {arguments}")).ok().out.trim().into()
}

fn start_with(folder: &Folder, server: &Server, token: &str, arguments: &str) -> Running {
    let mut command = folder.command(arguments);
    Running::start(command.env("ANAGRAMMER_URL", format!("http://{}", server.address)).env("ANAGRAMMER_TOKEN", token))
}

/// Sends a request without a body, and gives the reply's status and the rest of it.
fn open(server: &Server, token: &str, request_line: &str) -> (u16, BufReader<TcpStream>) {
    let mut stream = TcpStream::connect(&server.address).unwrap();
    let headers = format!("Host: x\r\nConnection: close\r\nContent-Length: 0\r\nAuthorization: Bearer {token}");
    stream.write_all(format!("{request_line} HTTP/1.1\r\n{headers}\r\n\r\n").as_bytes()).unwrap();
    let mut reply = BufReader::new(stream);
    let mut line = String::new();
    reply.read_line(&mut line).unwrap();
    (line[9..12].parse().unwrap(), reply)
}

fn rest_of(mut reply: impl Read) -> String {
    let mut text = String::new();
    _ = reply.read_to_string(&mut text);
    text
}

#[test]
fn each_route_admits_only_the_role_that_the_document_names() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    let secrets = "--env A=hush --on-end ': hush' --webhook http://me:hush@127.0.0.1:1/hush";
    folder.run(&format!("submit --wait {secrets} -- true")).ok();
    let tokens = ["worker", "read-only"].map(|role| (role, create(&folder, &format!("{role} --{role}"))));
    let (_, document) = server.call("GET /api/v1/openapi.json", "");
    let mut admitted = Vec::new();
    for (path, operations) in document["paths"].as_object().unwrap() {
        let filled = path.replace("{id}", "1").replace("{index}", "0").replace("{channel}", "stdout");
        for (method, operation) in operations.as_object().unwrap() {
            for (role, token) in &tokens {
                let request = format!("{} {}", method.to_uppercase(), filled.replace(['{', '}'], ""));
                let (status, reply) = open(&server, token, &request);
                if !list(&operation["security"]).contains(&json!({"token": [role]})) {
                    assert_eq!(status, 403, "{role}: {request}");
                    continue;
                }
                assert!(![401, 403].contains(&status), "{role}: {request}");
                assert!(path.ends_with("/events") || !rest_of(reply).contains("hush"), "{request}");
                admitted.push(format!("{role} {method} {path}"));
            }
        }
    }
    assert!(admitted.contains(&"read-only get /api/v1/jobs/{id}".into()));
    admitted.retain(|entry| !entry.starts_with("read-only get "));
    admitted.sort();
    assert_eq!(admitted, ["read-only post /api/v1/jobs/{id}/files", "worker get /api/v1/workers"]);

    let others = ["GET /metrics", "GET /cthulhu/jobs", "POST /cthulhu/jobs", "GET /executor/jobs/1/inputs/0"];
    let statuses = tokens.map(|(_, token)| others.map(|request| open(&server, &token, request).0));
    assert_eq!(statuses, [[403, 403, 403, 401], [200, 403, 403, 401]]);
}

#[test]
fn a_read_only_token_follows_jobs_and_changes_nothing() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    let token = create(&folder, "viewer --read-only");
    folder.run("submit --fresh --out made -- sh -c 'echo said; echo kept >made'").ok();
    let run = |arguments: &str| -> Ran { start_with(&folder, &server, &token, arguments).finish() };
    for arguments in ["wait 1", "jobs", "show 1", "results 1", "agents", "queue", "fetch 1"] {
        run(arguments).ok();
    }
    assert_eq!([run("logs -f 1").ok().out, folder.read("made")], ["said\n", "kept\n"]);
    assert_eq!(run("ui").ok().out, format!("http://{}/#token={token}\n", server.address));
    // Beside the state folder too, which has the server's own.
    assert!(folder.sh(&format!("ANAGRAMMER_TOKEN={token} anagrammer ui")).trim().ends_with(&token));
    for arguments in ["submit -- true", "cancel 1", "retry 1", "queue default --pause", "token create mine --worker"] {
        run(arguments).exits(1, "a read-only token does not allow this");
    }
    folder.run("submit --at now --wait --each 'private/*' -- true").exits(1, "private/*");
    let schedules = run("schedules s1").ok().out;
    assert!(schedules.contains("refused") && !schedules.contains("private"), "{schedules}");
    run(&format!("worker http://{}", server.address)).exits(1, "no read-only token");
    Running::start(Folder::new().command("serve --port 0").env("ANAGRAMMER_TOKEN", &token))
        .finish()
        .exits(1, "cannot be a server's own");
}

#[test]
fn tokens_outlive_a_crash_and_revoking_cuts_their_users_off() {
    let folder = Folder::new();
    let server = Server::start(&folder, "--capacity 0");
    let for_worker = create(&folder, "lab/1 --worker");
    let for_reader = create(&folder, "viewer --read-only");
    folder.run("token create viewer --worker").exits(2, "already");
    folder.run("token create neither").exits(2, "--read-only");
    folder.run("token revoke nobody").exits(2, "no token \"nobody\"");
    drop(server);

    let server = Server::start(&folder, "--capacity 0");
    let listed = folder.ask("token");
    let listed =
        Vec::from_iter(list(&listed).iter().map(|token| json!([token["name"], token["role"], token["token"]])));
    assert_eq!(listed, [json!(["lab/1", "worker", null]), json!(["viewer", "read-only", null])]);
    assert_eq!(folder.sh(&format!("grep -rlF {for_worker} \"$ANAGRAMMER_STATE\" || true")), "");

    let worker = start_with(&folder, &server, &for_worker, &format!("worker http://{}", server.address));
    folder.run("submit -- sh -c 'echo $$ >@HERE/member; echo ready; exec sleep 1000'").ok();
    await_that("the member runs", || folder.run("logs 1").out == "ready\n");
    let (status, follower) = open(&server, &for_reader, "GET /api/v1/jobs/1/members/0/stdout?follow=true");
    assert_eq!(status, 200);
    folder.run("token revoke viewer").ok();
    assert!(!rest_of(follower).ends_with("0\r\n\r\n"), "a stream that is cut off has no last chunk");
    folder.run("token revoke lab/1").ok();
    worker.finish().exits(1, "has been revoked");
    folder.await_death("member");

    drop(server);
    let server = Server::start(&folder, "--capacity 0");
    assert_eq!(open(&server, &for_reader, "GET /api/v1/jobs").0, 401);
    assert_eq!(folder.ask("token list"), json!([]));
}
