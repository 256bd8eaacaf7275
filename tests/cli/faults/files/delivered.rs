//! What goes to a `file:` URI, from this machine and through the server, and what the server has no room for.

use super::mode;
use crate::support::{Folder, Server};

/// Runs the check with the command that runs a job on this machine, and with one that runs it on a worker.
fn here_and_on_a_worker(check: impl Fn(&Folder, &str)) {
    check(&Folder::new(), "anagrammer run --capacity 8");
    let folder = Folder::new();
    let server = Server::start(&folder, "--capacity 0");
    let _worker = server.worker(&folder, "--capacity 8");
    check(&folder, "anagrammer run --submit");
}

#[test]
fn members_deliver_into_one_new_folder_at_once() {
    here_and_on_a_worker(|folder, run| {
        let job = "touch $0/at{}; until [ $(ls $0/at* | wc -l) = 8 ]; do sleep 0.01; done; echo {} | tee out{} >same";
        folder.sh(&format!("{run} --array 1-8 --out file:$PWD/new/deep/ -- sh -c '{job}' $PWD"));
        assert_eq!(folder.sh("cat new/deep/out* | xargs"), "1 2 3 4 5 6 7 8\n");
        assert_eq!(folder.sh("sort new/deep/same* | xargs"), "1 2 3 4 5 6 7 8\n");
    });
}

#[test]
fn a_delivery_replaces_only_what_it_names_or_was_given() {
    here_and_on_a_worker(|folder, run| {
        folder.sh(&format!(
            "mkdir to; for f in other given named; do echo old $f >to/$f; done
            {run} --in file:$PWD/to/given --out file:$PWD/to/ -- sh -c 'echo new | tee other >given'
            {run} --out file:$PWD/to/named -- sh -c 'echo new >named'"
        ));
        assert_eq!(folder.sh("cd to; grep . *"), "given:new\nnamed:new\nother:new\nother.~1~:old other\n");
    });
}

#[test]
fn a_delivered_folder_has_its_links_modes_and_odd_names() {
    here_and_on_a_worker(|folder, run| {
        folder.write("precious/f", "mine\n");
        folder.write(
            "job.sh",
            r#"umask 0; cd site; mkdir empty real; echo x | tee real/f 'a\b' key >"$(printf '\351')"; chmod 600 key
            ln -s real link; ln -s "$1" host"#,
        );
        folder.sh(&format!(
            "umask 027; mkdir site; echo given >site/kept
            {run} --in site --out file:$PWD/to/site --script job.sh -- $PWD/precious
            {run} --out file:$PWD/to/site -- sh -c 'mkdir -p site/host; echo theirs >site/host/f'
            {run} --out file:$PWD/to/key -- sh -c 'echo x >key; chmod 600 key'"
        ));
        let seen = folder.sh(r#"cd to/site; readlink link; cat kept 'a\b' "$(printf '\351')" host/f ../../precious/f"#);
        assert_eq!(seen, "real\ngiven\nx\nx\ntheirs\nmine\n");
        let names = ["to", "to/key", "to/site/empty", "to/site/real", "to/site/real/f", "to/site/key"];
        assert_eq!(names.map(|name| mode(folder, name)), [0o750, 0o600, 0o750, 0o750, 0o640, 0o600]);
    });
}

#[test]
fn a_large_file_that_is_refused_ends_with_the_servers_reason() {
    let folder = Folder::new();
    // Mounted in the server's own namespace, so that it goes with the server.
    let serve = "mkdir $ANAGRAMMER_STATE; mount -t tmpfs -o size=16m none $ANAGRAMMER_STATE
        anagrammer serve --port 0 2>log & trap 'kill $!' EXIT
        until anagrammer jobs 2>/dev/null >&2; do sleep 0.05; done
        head -c 20000000 /dev/zero >large
        anagrammer run --submit --fresh -- cp $PWD/large . 2>&1 || echo status $?
        anagrammer submit --fresh --in large -- true 2>&1 || echo status $?
        head -c 9000000 large | tee half >$ANAGRAMMER_STATE/filler
        anagrammer run --submit --fresh -- cp $PWD/half . 2>&1 || echo status $?
        anagrammer submit --wait -- true";
    folder.write("serve.sh", serve);
    let said = folder.sh("unshare --map-root-user --mount sh -e serve.sh");
    let [output, input, later, _] = said.split("status ").collect::<Vec<_>>()[..] else { panic!("{said}") };
    assert!(output.contains("cannot send large: the server has no space"), "{output}");
    assert!(input.starts_with('1') && input.contains("the server has no space"), "{input}");
    assert!(later.contains("cannot send half: the server has no space"), "{later}");
}
