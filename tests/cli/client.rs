//! The Rust client, against a real server.

use std::io::{Read, copy};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::spawn;

use anagrammer_client::{Client, ErrorCode, JobId, Locator, ResultLine, ResultsQuery};

use crate::support::{Folder, Running, Server, free_port};

#[test]
fn results_come_once_each_across_a_restart() {
    for query in [ResultsQuery::default(), ResultsQuery { from: Some(0), ..ResultsQuery::default() }] {
        let folder = Folder::new();
        let server = Server::start(&folder, "--capacity 1");
        folder.write("1", "");
        folder.run("submit --array 1-3 -- sh -c 'until [ -e @HERE/{} ]; do sleep 0.02; done'").ok();
        let client = Client::new(Locator { state: Some(folder.state()), ..Locator::default() }).unwrap();
        let mut seen = client.results(JobId(1), query).filter_map(|line| match line.unwrap() {
            ResultLine::Progress(_) | ResultLine::Running(_) => None,
            ResultLine::Finished(finished) => finished.member.item,
            ResultLine::Result(result) => result.item,
            ResultLine::Member(member) => member.item,
            ResultLine::End(job) => Some(job.state.to_string()),
        });
        assert_eq!(seen.next().unwrap(), "1");

        drop(server);
        let _at_another_port = Server::start(&folder, "--capacity 1");
        folder.write("2", "");
        assert_eq!(seen.next().unwrap(), "2");
        folder.write("3", "");
        assert_eq!(Vec::from_iter(seen), ["3", "succeeded"]);

        let missing = client.results(JobId(9), query).next().unwrap().unwrap_err();
        assert_eq!(missing.code(), Some(ErrorCode::NotFound));
    }
}

#[test]
fn a_server_behind_tls_is_trusted_only_with_its_certificate() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    folder.sh("openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=server \
               -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE");
    let port = free_port();
    let listen = format!("OPENSSL-LISTEN:{port},bind=127.0.0.1,fork,reuseaddr,verify=0,cert=cert.pem,key=key.pem");
    let mut proxy = folder.start_shell(&format!("exec socat -d -d {listen} TCP:{}", server.address));
    proxy.await_line("listening");

    let mut jobs = folder.command("jobs");
    jobs.env("ANAGRAMMER_URL", format!("https://127.0.0.1:{port}"));
    Running::start(&mut jobs).finish().exits(1, "certificate");
    Running::start(jobs.env("SSL_CERT_FILE", folder.path("cert.pem"))).finish().ok();
}

#[test]
fn a_download_that_breaks_off_starts_again() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    folder.run("submit --wait --fresh -- sh -c 'seq 200000 >numbers'").ok();

    // The first connection to carry this much is cut.
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", proxy.local_addr().unwrap());
    let address = server.address.clone();
    static HAS_CUT: AtomicBool = AtomicBool::new(false);
    spawn(move || {
        for near in proxy.incoming().flatten() {
            let far = TcpStream::connect(&address).unwrap();
            let mut requests = near.try_clone().unwrap();
            let mut to_server = far.try_clone().unwrap();
            spawn(move || copy(&mut requests, &mut to_server));
            spawn(move || {
                let limit = if HAS_CUT.load(SeqCst) { u64::MAX } else { 100_000 };
                if copy(&mut far.take(limit), &mut &near).is_ok_and(|bytes| bytes == limit) {
                    HAS_CUT.store(true, SeqCst);
                }
                near.shutdown(Shutdown::Both)
            });
        }
    });
    Running::start(folder.command("fetch 1").env("ANAGRAMMER_URL", url)).finish().ok();
    assert!(HAS_CUT.load(SeqCst), "nothing was cut");
    folder.sh("seq 200000 | cmp - numbers");
}

#[test]
fn a_password_in_the_servers_url_is_not_printed() {
    let folder = Folder::new();
    let url = format!("http://me:hunter2@127.0.0.1:{}", free_port());
    let without_token = folder.run(&format!("worker {url}")).exits(1, "no token for http://127.0.0.1:");
    let mut jobs = folder.command("jobs");
    jobs.env("ANAGRAMMER_URL", url).env("ANAGRAMMER_TOKEN", "token");
    let unreachable = Running::start(&mut jobs).finish().exits(1, "at http://127.0.0.1:");
    assert!(!(without_token.err + &unreachable.err).contains("hunter2"));
}
