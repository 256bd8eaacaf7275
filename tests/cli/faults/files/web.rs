//! Downloads and uploads, against servers that answer in less usual ways.

use std::net::TcpListener;
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use crate::support::{Folder, Running, Server, web};

#[test]
fn only_the_content_itself_becomes_an_input() {
    let folder = Folder::new();
    folder.sh("echo text | gzip >zipped");
    let zipped = std::fs::read(folder.path("zipped")).unwrap();
    let mut is_ready = false;
    let url = web::serve(move |request| match request.line.as_str() {
        "GET /later" if !std::mem::replace(&mut is_ready, true) => web::reply(202, "", "not yet\n"),
        "GET /later" => web::reply(200, "", "ready\n"),
        "GET /moved" => web::reply(302, "Location: later\r\n", ""),
        "GET /part" => web::reply(206, "", "te"),
        "GET /brotli" => web::reply(200, "Content-Encoding: br\r\n", "?"),
        _ => web::reply(200, "Content-Encoding: gzip\r\n", &zipped),
    });
    let inputs = ["later", "moved", "coded", "a.gz"].map(|name| format!("--in {url}/{name}")).join(" ");
    let ran = folder.run(&format!("run {inputs} -- sh -c 'cat later moved coded; gzip -d <a.gz'")).ok();
    assert_eq!(ran.out, "ready\nready\ntext\ntext\n");
    folder.run(&format!("run --in {url}/part -- true")).exits(1, "http status: 206");
    folder.run(&format!("run --in {url}/brotli -- true")).exits(1, "coding \"br\"");
}

#[test]
fn an_upload_follows_a_redirect_whole_or_fails() {
    let folder = Folder::new();
    let (heard, requests) = channel();
    let url = web::serve(move |request| match request.line.split('/').nth(1).unwrap().parse() {
        Ok(status) => web::reply(status, "Location: /new/a\r\n", ""),
        Err(_) => heard.send((request.line, request.body)).map(|()| web::reply(201, "", "")).unwrap(),
    });
    for status in [301, 307, 308] {
        folder.run(&format!("run --out {url}/{status}/a -- sh -c 'echo x >a'")).ok();
        assert_eq!(requests.try_recv().unwrap(), ("PUT /new/a".into(), b"x\n".to_vec()));
    }
    folder.run(&format!("run --out {url}/302/a -- sh -c 'echo x >a'")).exits(1, "http status: 302");
    assert!(requests.try_recv().is_err());
}

#[test]
fn a_server_is_not_asked_again_before_it_has_said() {
    let mut first = None;
    let url = web::serve(move |_| match first.replace(Instant::now()) {
        None => web::reply(429, "Retry-After: 1\r\n", ""),
        Some(then) if then.elapsed() < Duration::from_secs(1) => web::reply(403, "", ""),
        Some(_) => web::reply(200, "", "x"),
    });
    assert_eq!(Folder::new().run(&format!("run --in {url}/a -- cat a")).ok().out, "x");
}

#[test]
fn a_url_goes_through_the_proxy_for_its_scheme() {
    let folder = Folder::new();
    let url = web::serve(|_| web::reply(200, "", "direct"));
    let proxy = web::serve(|_| web::reply(200, "", "proxied"));
    for (variable, expected) in [("https_proxy", "direct"), ("http_proxy", "proxied")] {
        let mut command = folder.command(&format!("run --in {url}/a -- cat a"));
        for name in ["http_proxy", "all_proxy", "no_proxy"] {
            command.env_remove(name).env_remove(name.to_uppercase());
        }
        assert_eq!(Running::start(command.env(variable, &proxy)).finish().ok().out, expected);
    }
}

#[test]
fn a_transfer_to_a_stalled_server_ends_at_the_timeout_and_when_cancelled() {
    let folder = Folder::new();
    let stalled = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/a", stalled.local_addr().unwrap());
    let upload = format!("--out {url} -- truncate -s 30M a");
    let _server = Server::start(&folder, "");
    folder.run(&format!("submit {upload}")).ok();
    let _connection = stalled.accept().unwrap();
    folder.run("cancel last").ok();
    folder.run("wait last").exits(1, "cancelled");

    folder.run(&format!("run --timeout 2s {upload}")).exits(1, "timed out after 2s: cannot write");
    folder.run(&format!("run --timeout 1s --in {url} -- true")).exits(1, "timed out after 1s: cannot fetch");
}
