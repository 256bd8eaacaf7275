//! `s3:` URIs, against a real S3 server. What must hold on every offer source is in `conformance/hosts.rs`.

use std::sync::{Arc, Mutex};

use crate::support::s3::{KEY_ID, S3, SECRET_KEY};
use crate::support::{Folder, Ran, Running, Server, await_that, web};

/// Runs a command whose own environment has the credentials.
fn run(folder: &Folder, s3: &S3, arguments: &str) -> Ran {
    Running::start(folder.command(arguments).envs(s3.variables())).finish()
}

#[test]
fn keys_are_taken_as_they_are_written() {
    let s3 = S3::start();
    let folder = Folder::new();
    let names = ["a b.txt", "a+b", "100%25", "#1?x=y&z", "é猫", "<'&amp;\">", " edge "];
    names.iter().for_each(|name| s3.disk.write(&format!("data/in/{name}"), name));
    s3.disk.write("data/in/below/empty", "");
    folder.write("list", names.join("\n"));
    run(&folder, &s3, "run --each-line list --in s3://data/in/{} --out s3://data/one/{}.2 -- cp {} {}.2").ok();
    run(&folder, &s3, "run --include s3://data/in/ --out s3://data/all/copy -- cp -r in copy").ok();
    for name in names {
        assert_eq!(s3.disk.read(&format!("data/one/{name}.2")), name);
    }
    s3.disk.sh("diff -r data/in data/all/copy");
}

#[test]
fn a_folder_is_listed_past_its_first_page() {
    let s3 = S3::start();
    s3.disk.sh("mkdir data/many data/many-more; touch data/many-more/x; cd data/many; seq 1010 | xargs touch");
    assert_eq!(
        run(&Folder::new(), &s3, "run --in s3://data/many/ --out none* -- sh -c 'ls -A . many | wc -l'").ok().out,
        "1014\n"
    );
}

#[test]
fn archives_come_and_go() {
    let s3 = S3::start();
    let folder = Folder::new();
    run(&folder, &s3, "run --out jar:s3://data/a.zip!/d -- sh -c 'mkdir d; echo zipped >d/f'").ok();
    assert_eq!(run(&folder, &s3, "run --in jar:s3://data/a.zip!/ -- cat d/f").ok().out, "zipped\n");
}

#[test]
fn a_large_file_moves_in_parts_and_a_changed_one_is_fetched_again() {
    let s3 = S3::start();
    let folder = Folder::new();
    folder.sh("head -c 17000000 /dev/urandom >large");
    run(&folder, &s3, "run --in large --out s3://data/up -- cp large up").ok();
    assert!(s3.disk.sh("cat .*.json").contains("-2"), "the ETag of an upload in parts ends in their number");
    run(&folder, &s3, "run --in s3://data/up --in large -- cmp up large").ok();
    for content in ["first", "other", "other"] {
        s3.disk.write("data/note", content);
        assert_eq!(run(&folder, &s3, "run --include s3://data/note -- cat note").ok().out, content);
    }
    // The cache has it, but not for those who may not read it.
    run(&folder, &s3, "run --env AWS_SECRET_ACCESS_KEY=wrong --include s3://data/note -- cat note")
        .exits(1, "is wrong");
}

#[test]
fn an_error_names_its_cause_and_no_secret() {
    let s3 = S3::start();
    let folder = Folder::new();
    s3.disk.write("data/here", "");
    for (options, status, saying) in [
        ("--in s3://data/absent", 1, "cannot fetch s3://data/absent: there is no such object"),
        ("--in s3://data/absent/", 1, "no object with that prefix"),
        ("--in s3://absent/x/", 1, "there is no such bucket"),
        ("--in s3://data/here --env AWS_SECRET_ACCESS_KEY=x", 1, "AWS_SECRET_ACCESS_KEY is wrong"),
        ("--in s3://data/here --env AWS_ACCESS_KEY_ID=x", 1, "AWS_ACCESS_KEY_ID"),
        ("--in s3://data/here --env AWS_ENDPOINT_URL=127.0.0.1:1", 1, "must be a URL"),
        ("--in s3://data/../here", 2, "has .. in its key"),
        ("--out s3://", 2, "needs a bucket"),
    ] {
        let said = run(&folder, &s3, &format!("run -vv {options} -- true")).exits(status, saying).err;
        assert!(!said.contains(KEY_ID) && !said.contains(SECRET_KEY), "{said}");
    }
    run(&folder, &s3, "run --out s3://data/links/ -- ln -s nowhere link").exits(1, "S3 has no links");
}

#[test]
fn without_credentials_the_error_says_what_to_set() {
    let folder = Folder::new();
    let script = "ip link set lo up; mkdir -p disk/data; touch disk/data/x
        s3s-fs --host 127.0.0.1 --port 9000 --access-key a --secret-key b disk >/dev/null &
        until curl -s --noproxy '*' 127.0.0.1:9000 >/dev/null; do sleep 0.01; done
        env -i PATH=$PATH HOME=$PWD TMPDIR=$TMPDIR AWS_ENDPOINT_URL=http://127.0.0.1:9000 anagrammer run --in s3://data/x -- true";
    folder.write("script", script);
    let alone = "exec unshare --map-root-user --net --pid --fork --mount-proc --kill-child sh -e script";
    folder.start_shell(alone).finish().exits(1, "neither the job nor this host has any");
}

#[test]
fn a_host_lends_its_credentials_to_transfers_alone() {
    let s3 = S3::start();
    let folder = Folder::new();
    s3.disk.write("data/in/a", "one\n");
    let mut server = Running::start(folder.command("serve --port 0 --capacity 1").envs(s3.variables()));
    server.await_line("Listening");
    let hook = "--on-end 'env >@HERE/draft; mv @HERE/draft @HERE/hook'";
    folder
        .run(&format!("submit --wait --fresh {hook} --in s3://data/in/a --out s3://data/env -- sh -c 'env >env'"))
        .ok();
    folder.run("mapreduce --submit --fresh --map env --reduce cat --output s3://data/mapped s3://data/in/").ok();
    folder.await_file("hook");
    for shown in [folder.read("hook"), s3.disk.read("data/env"), s3.disk.read("data/mapped/part-00000")] {
        assert!(shown.contains("PATH=") && !shown.contains(KEY_ID) && !shown.contains(SECRET_KEY), "{shown}");
    }
}

#[test]
fn a_cancelled_upload_is_never_completed_and_its_parts_are_removed() {
    let heard = Arc::<Mutex<Vec<String>>>::default();
    let lines = heard.clone();
    let endpoint = web::serve(move |request| {
        lines.lock().unwrap().push(request.line.clone());
        let begun = "<InitiateMultipartUploadResult xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">\
                     <UploadId>u1</UploadId></InitiateMultipartUploadResult>";
        match request.line.split(' ').next() {
            Some("POST") => web::reply(200, "", begun),
            Some("PUT") => web::reply(503, "Retry-After: 300\r\n", ""),
            _ => web::reply(204, "", ""),
        }
    });
    let count = |method: &str| heard.lock().unwrap().iter().filter(|line| line.starts_with(method)).count();
    let folder = Folder::new();
    let _server = Server::start(&folder, "--port 0");
    let access = format!("--env AWS_ENDPOINT_URL={endpoint} --env AWS_ACCESS_KEY_ID=a --env AWS_SECRET_ACCESS_KEY=b");
    folder.run(&format!("submit {access} --out s3://data/large -- truncate -s 17M large")).ok();
    await_that("both parts have been tried", || count("PUT") == 2);
    folder.run("cancel 1").ok();
    await_that("the upload is aborted", || count("DELETE") == 1);
    assert_eq!(count("POST"), 1);
}
