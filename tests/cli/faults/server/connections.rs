//! Clients that come in crowds, stay silent or leave.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use crate::support::{Folder, Running, Server, await_that};

/// Sends a request, and gives the reply's status and the rest of it.
fn open(server: &Server, path: &str) -> (u16, BufReader<TcpStream>) {
    let mut stream = TcpStream::connect(&server.address).unwrap();
    write!(stream, "GET /api/v1{path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {}\r\n\r\n", server.token).unwrap();
    let mut reply = BufReader::new(stream);
    let mut line = String::new();
    reply.read_line(&mut line).unwrap();
    (line[9..12].parse().unwrap(), reply)
}

fn descriptors(server: &Server) -> usize {
    std::fs::read_dir(format!("/proc/{}/fd", server.process.id())).unwrap().count()
}

#[test]
fn followers_and_event_clients_leave_nothing_behind() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    folder.run("submit -- sh -c 'echo ready; sleep 1000'").ok();
    await_that("the job runs", || folder.run("logs 1").out == "ready\n");
    let before = descriptors(&server);
    let crowd = |path: &'static str| {
        std::thread::scope(|scope| {
            let clients = Vec::from_iter((0..100).map(|_| scope.spawn(|| open(&server, path))));
            Vec::from_iter(clients.into_iter().map(|client| client.join().unwrap().1))
        })
    };
    let followers = crowd("/jobs/1/members/0/stdout?follow=true");
    let listeners = crowd("/events");
    folder.run("submit --name news -- true").ok();
    for (clients, text) in [(followers, "ready"), (listeners, "news")] {
        assert!(clients.into_iter().all(|client| client.lines().any(|line| line.unwrap().contains(text))));
    }
    await_that("their descriptors are closed", || descriptors(&server) < before + 20);
}

#[test]
fn a_crowd_does_not_keep_others_out() {
    let folder = Folder::new();
    let mut command = std::process::Command::new("prlimit");
    command.args(["--nofile=256", env!("CARGO_BIN_EXE_anagrammer"), "serve", "--port", "0", "--state"]);
    let mut process = Running::start(command.arg(folder.state()).env("TMPDIR", folder.path("")));
    process.await_line("Listening on");
    let read = |name| std::fs::read_to_string(folder.state().join(name)).unwrap().trim().replace("http://", "");
    let server = Server { process, address: read("address"), token: read("token") };

    let streams = Vec::from_iter((0..100).map(|_| open(&server, "/events")));
    assert_eq!((streams[0].0, streams[99].0), (200, 503));
    let mut run = folder.start("run --submit -- echo late");
    run.await_line("too many streams");
    let _silent = Vec::from_iter((0..200).map(|_| TcpStream::connect(&server.address).unwrap()));
    folder.run("submit --wait -- seq 10000").ok();
    drop(streams);
    assert_eq!(run.finish().ok().out, "late\n");
}
