//! How a program is found and started, and what it is given.

use std::os::unix::process::CommandExt;

use crate::support::{Folder, Running};

#[test]
fn programs_are_found_as_xargs_finds_them() {
    let folder = Folder::new();
    folder.sh(r#"mkdir -p locked broken good folder/tool
        echo 'echo locked' >locked/tool; echo '#!/no/such/shell' >broken/tool
        echo 'echo good "$@"' >good/tool; echo 'echo here "$@"' >tool; chmod +x broken/tool good/tool tool"#);
    for path in ["folder:locked:broken:good", "locked::good", "locked:", "./good", ""] {
        let with = |runner: &str, rest: &str| folder.sh(&format!("p=$(command -v {runner}); PATH={path} $p {rest}"));
        assert_eq!(with("anagrammer", "run -- tool a"), with("xargs", "tool a"), "PATH={path}");
    }
    for (line, saying) in [("locked/tool", "not executable"), ("broken/tool", "#! line"), ("./good", "is a folder")] {
        folder.write("list", line);
        folder.run("run --each-line list -- {}").exits(1, saying);
    }
}

#[test]
fn each_member_looks_its_program_up_afresh() {
    let folder = Folder::new();
    let script = r#"mkdir a b; echo 'echo old; echo echo new >a/tool; chmod +x a/tool' >b/tool; chmod +x b/tool
        PATH=$PWD/a:$PWD/b:$PATH anagrammer run --capacity 1 --array 1-2 -- tool"#;
    assert_eq!(folder.sh(script), "old\nnew\n");
}

#[test]
fn a_scripts_first_line_is_read_as_linux_reads_it() {
    let folder = Folder::new();
    for line in ["#!/bin/sh\t-e", "#! /bin/sh  -e ", "#!/usr/bin/env -S sh -e", "#!\nset -e"] {
        folder.write("script", format!("{line}\necho ran; false; echo on"));
        assert_eq!(folder.run("run --script script").exits(1, "").out, "ran\n", "{line}");
    }
}

#[test]
fn arguments_that_grow_too_long_fail_only_their_member() {
    let folder = Folder::new();
    folder.write("list", format!("{}\nb\n", "a".repeat(70_000)));
    assert_eq!(folder.run("run --each-line list -- echo {}{}").exits(1, "list too long").out, "bb\n");
}

#[test]
fn a_line_stays_text_in_a_shells_text() {
    let folder = Folder::new();
    let line = r#"a';touch OOPS;" $(touch OOPS)"#;
    folder.write("list", line);
    folder.write(line, "1\n2\n");
    folder.run(r#"run --each-line list -- timeout 60 sh -ec 'wc -l <{} >"{}.n"'"#).ok();
    assert_eq!(folder.read(&format!("{line}.n")), "2\n");
    assert!(!folder.path("OOPS").exists());
    folder.run("run --each-line list -- sh -c 'echo `cat {}`'").exits(2, "backquotes");
}

#[test]
fn names_and_variables_may_be_any_bytes() {
    let folder = Folder::new();
    let script = r#"u=$(printf '\374'); mkdir "d$u" "t$u"; cd "d$u"; echo "line$u" >"list$u"
        echo 'echo "$1" "$2" "$ANAGRAMMER_ITEM" "$V" "$W" "${PWD##*/}"' >"tool$u"; chmod +x "tool$u"
        export TMPDIR="$PWD/../t$u"
        V=v$u anagrammer run --env "W=w$u" --each-line "list$u" -- "./tool$u" "a$u" {} | tr '\374' '?'"#;
    assert_eq!(folder.sh(script), "a? line? line? v? w? d?\n");
}

#[test]
fn a_closed_or_full_stream_is_an_error() {
    let folder = Folder::new();
    for command in ["run -- echo a >&-", "run --each-line - -- echo <&-", "job-kinds >&-", "--help >/dev/full"] {
        let said = folder.sh(&format!("! anagrammer 2>&1 {command}"));
        assert!(said.contains("Bad file descriptor") || said.contains("No space"), "{command}: {said}");
    }
    folder.sh("anagrammer run -- touch made <&- >&- 2>&-; [ -e made ]");
}

/// Makes these system calls fail, as on an old kernel or in a strict container.
fn without_calls(folder: &Folder, calls: [libc::c_long; 2], arguments: &str) -> Running {
    let step = |code: u32, jt, k| libc::sock_filter { code: code as u16, jt, jf: 0, k };
    let mut filter = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ, 2, calls[0] as u32),
        step(libc::BPF_JMP | libc::BPF_JEQ, 1, calls[1] as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
    ];
    let hook = move || {
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        rustix::thread::set_no_new_privs(true)?;
        // SAFETY: the program outlives the call.
        let set = unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) };
        if set == 0 { Ok(()) } else { Err(std::io::Error::last_os_error()) }
    };
    let mut command = folder.command(arguments);
    // SAFETY: the hook makes two system calls and allocates nothing.
    Running::start(unsafe { command.pre_exec(hook) })
}

#[test]
fn members_run_without_pidfd_open_or_unshare() {
    let folder = Folder::new();
    let run = |arguments| without_calls(&folder, [libc::SYS_pidfd_open, libc::SYS_unshare], arguments).finish();
    assert_eq!(run("run --array 1-3 -- echo {}").ok().out, "1\n2\n3\n");
    // Neither of these ends when its pipes do.
    assert_eq!(run("run -- sh -c 'sleep 600 & echo left'").ok().out, "left\n");
    run("run -- sh -c 'exec >&- 2>&-; sleep 0.1; exit 7'").exits(1, "7");
    run("run --timeout 0.1 -- sleep 600").exits(1, "timed out");

    let mut server = without_calls(&folder, [libc::SYS_pidfd_open, libc::SYS_unshare], "serve --port 0");
    server.await_line("Listening");
    assert_eq!(folder.sh("umask 037; anagrammer run --submit -- sh -c umask"), "0037\n");
}
