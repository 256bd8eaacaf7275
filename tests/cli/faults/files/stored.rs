//! The server's content store.

use crate::support::{Folder, Server, await_that, http};

fn stored_files(folder: &Folder) -> usize {
    folder.state().join("blobs").read_dir().unwrap().count()
}

#[test]
fn a_content_is_kept_once_and_goes_with_the_last_job_that_has_it() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "--keep 1s");
    folder.run("queue later --pause").ok();
    let jobs = "- {name: a, fresh: true, script: seq 99999 >same; seq 88888 >own}\n\
                - {name: b, fresh: true, script: seq 99999 >same}\n\
                - {after: b, queue: later, fresh: true, in: [same], command: [cp, same, HERE]}\n";
    folder.write("jobs.yml", jobs.replace("HERE", folder.path("copy").to_str().unwrap()));
    folder.run("submit --file jobs.yml").ok();
    await_that("the first job is gone", || folder.run("show a").status == 2);
    await_that("only the shared file is left", || stored_files(&folder) == 1);
    folder.run("queue later --resume").ok();
    await_that("no file is left", || stored_files(&folder) == 0);
    folder.sh("seq 99999 | cmp - copy");
}

#[test]
fn a_job_gives_only_the_files_that_it_has_returned() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    folder.run("submit --wait --fresh -- sh -c 'echo private >file'").ok();
    folder.run("submit --wait --fresh -- true").ok();
    let blob = blake3::hash(b"private\n");
    assert_eq!(server.text(&format!("GET /api/v1/jobs/1/files/{blob}"), ""), (200, "private\n".into()));
    assert_eq!(server.text(&format!("GET /api/v1/jobs/2/files/{blob}"), "").0, 404);
    assert_eq!(server.text("POST /api/v1/blobs", "[").0, 400);
    assert_eq!(server.text("PUT /api/v1/blobs", "cut short").0, 400);
    assert_eq!(http(&server.address, &format!("GET /executor/jobs/1/blobs/{blob}"), "", "").unwrap().0, 401);
}

#[test]
fn a_file_is_uploaded_if_the_server_sees_another_at_its_path() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    folder.sh("mkdir data; seq 200000 >data/file");
    let submit = "seq 100000 >data/file; anagrammer submit --wait --fresh --in data/file -- wc -l data/file";
    folder.sh(&format!("unshare --map-root-user --mount sh -c 'mount -t tmpfs none data; {submit}'"));
    assert_eq!(folder.run("logs last").ok().out, "100000 data/file\n");

    let content = folder.read("data/file");
    let copy = |content: &str| {
        let request = format!("POST /api/v1/blobs/{}", blake3::hash(content.as_bytes()));
        server.text(&request, &format!("{:?}", folder.path("data/file"))).0
    };
    assert_eq!([copy("other"), copy(&content)], [400, 200]);
}
