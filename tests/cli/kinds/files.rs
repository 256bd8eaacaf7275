//! What can go wrong with a URI.

use std::sync::atomic::{AtomicU32, Ordering};

use crate::support::{Folder, web};

#[test]
fn a_download_is_retried_checked_and_kept_fresh() {
    static SENT: AtomicU32 = AtomicU32::new(0);
    let folder = Folder::new();
    let file = folder.path("served");
    let mut faults = vec![web::reply(503, "", ""), b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut".to_vec()];
    let url = web::serve(move |request| {
        let content = std::fs::read_to_string(&file).unwrap();
        match faults.pop() {
            Some(fault) => fault,
            None if request.line != "GET /a" => web::reply(404, "", ""),
            None if request.headers.get("if-none-match") == Some(&content) => web::reply(304, "", ""),
            None => (SENT.fetch_add(1, Ordering::SeqCst), web::reply(200, &format!("ETag: {content}\r\n"), &content)).1,
        }
    });
    for (content, sent) in [("one", 1), ("one", 1), ("two", 2)] {
        folder.write("served", content);
        assert_eq!(folder.run(&format!("run --in {url}/a -- cat a")).ok().out, content);
        assert_eq!(SENT.load(Ordering::SeqCst), sent);
    }
    folder.run(&format!("run --in {url}/a#sha256={} -- true", &folder.sh("sha256sum served")[..64])).ok();
    folder.run(&format!("run --in {url}/a#sha256=00 -- true")).exits(1, "another hash");
    folder.run(&format!("run --in {url}/b -- true")).exits(1, "/b: http status: 404");
    folder.run("run --in ftp://localhost/a -- true").exits(2, "the scheme ftp:");
    folder.run("run --out ftp://127.0.0.1/a -- true").exits(2, "the scheme ftp:");
}

#[test]
fn an_archive_stays_in_its_folder_and_under_its_limit() {
    let folder = Folder::new();
    folder.sh("mkdir -p a/b && echo x >escapes && ln -s /tmp a/link && cd a && zip -qy ../link.zip link && zip -q ../up.zip ../escapes && cd .. && rm escapes
        head -c 100000 /dev/zero >zeros && zip -q whole.zip zeros && head -c 100 whole.zip >cut.zip && cp zeros more && zip -q two.zip zeros more");
    let stating = |name: &str, size: u32| {
        let mut zip = std::fs::read(folder.path("two.zip")).unwrap();
        for at in Vec::from_iter((0..zip.len()).filter(|at| zip[*at..].starts_with(b"PK\x01\x02"))) {
            zip[at + 24..at + 28].copy_from_slice(&size.to_le_bytes());
        }
        folder.write(name, zip);
    };
    stating("large.zip", 3 << 30);
    stating("liar.zip", 10);
    for (zip, saying) in [
        ("up", "leads outside"),
        ("link", "is a link"),
        ("cut", "damaged"),
        ("large", "the limit is 4096 MiB"),
        ("liar", "its entry zeros"),
    ] {
        let ran = folder.run(&format!("run --in jar:file:@HERE/{zip}.zip!/ -- true")).exits(1, saying);
        assert!(ran.err.contains(&format!("{zip}.zip")), "{}", ran.err);
    }
    folder.run("run --in jar:file:@HERE/whole.zip!/other -- true").exits(1, "whole.zip!/other");
}

#[test]
fn a_failed_member_delivers_nothing() {
    let folder = Folder::new();
    folder.write("kept", "old");
    folder.run("run --out file:@HERE/kept -- sh -c 'echo new >kept; false'").exits(1, "exit code 1");
    assert_eq!(folder.read("kept"), "old");
}
