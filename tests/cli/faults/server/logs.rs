//! `logs`: each attempt's own output, whole or else said to be cut.

use anagrammer_client::{Channel, Client, JobId, Locator, gap_line};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::{Folder, Server};

#[test]
fn output_over_the_limit_is_whole_for_run_and_an_error_for_logs() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    assert_eq!(folder.run("run --submit -- head -c 70000000 /dev/zero").ok().bytes.len(), 70_000_000);
    folder.run("submit --wait -- head -c 70000000 /dev/zero").ok();
    folder.run("logs last").exits(1, &format!("{} bytes were left out", 70_000_000 - (64 << 20)));
}

#[test]
fn following_goes_on_past_the_limit() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "--output-limit 2K");
    let steps =
        "for step in 1 2 3 4 5 6; do printf \"%0700d\\n\" $step; until [ -e @HERE/$step ]; do sleep 0.02; done; done";
    folder.run(&format!("submit -- sh -c '{steps}'")).ok();
    let mut follower = folder.start("logs -f 1");
    for step in 1..=6 {
        assert_eq!(follower.read_stdout_line(), format!("{step:0700}\n"));
        folder.write(&step.to_string(), "");
    }
    assert_eq!(follower.finish().ok().out, "");
    folder.run("logs 1").exits(1, "left out");
}

#[test]
fn any_offset_into_a_cut_log_gives_the_rest_of_it() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "--output-limit 1K");
    folder.run("submit --wait -- seq 1000").ok();
    let all: String = (1..=1000).map(|number| format!("{number}\n")).collect();
    let kept = format!("{}{}{}", &all[..512], gap_line(all.len() as u64 - 1024), &all[all.len() - 512..]);
    let client = Client::new(Locator { state: Some(folder.state()), ..Locator::default() }).unwrap();
    let mut random = StdRng::seed_from_u64(1);
    let edges = [0, 511, 512, 513, kept.len() - 513, kept.len() - 512, kept.len(), kept.len() + 1];
    for offset in edges.into_iter().chain((0..50).map(|_| random.random_range(0..kept.len()))) {
        let log = client.log(JobId(1), 0, Channel::Stdout, &format!("offset={offset}"));
        assert_eq!(std::io::read_to_string(log.unwrap()).unwrap(), kept.get(offset..).unwrap_or_default(), "{offset}");
    }
}

#[test]
fn a_lost_attempt_keeps_its_own_log() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    let script = "if [ -e @HERE/go ]; then echo the second attempt; exit; fi; echo first; \
                  until [ -e @HERE/go ]; do sleep 0.02; done; kill -9 $PPID; sleep 1000";
    folder.run(&format!("submit -- sh -c '{script}'")).ok();
    let mut follower = folder.start("logs -f 1");
    assert_eq!(follower.read_stdout_line(), "first\n");
    assert_eq!(folder.run("logs 1 --attempt 1").ok().out, "first\n");
    folder.write("go", "");
    assert_eq!(follower.finish().ok().out, "the second attempt\n");

    let lost = &folder.ask("show 1")["members"][0]["attempts"][0];
    assert_eq!((&lost["outcome"], &lost["stdout"]["bytes"]), (&"lost".into(), &6.into()));
    assert_eq!(folder.run("logs 1 --attempt 1").ok().out, "first\n");
    assert_eq!(folder.run("logs 1").ok().out, "the second attempt\n");
    for number in [0, 3] {
        folder.run(&format!("logs 1 --attempt {number}")).exits(2, &format!("no attempt {number}"));
    }
}

#[test]
fn a_follower_does_not_splice_the_attempts_on_either_side_of_a_restart() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    let script = "if [ -e @HERE/again ]; then echo the second attempt; exit; fi; \
                  echo $PPID $$ >@HERE/pids; echo first; exec sleep 1000";
    folder.run(&format!("submit -- sh -c '{script}'")).ok();
    let mut follower = folder.start("logs -f 1");
    assert_eq!(follower.read_stdout_line(), "first\n");
    drop(server);
    // As in a reboot, the member goes down with the server.
    folder.sh("kill -9 $(cat pids)");
    folder.write("again", "");
    let _server = Server::start(&folder, "");
    assert_eq!(follower.finish().ok().out, "the second attempt\n");
    assert_eq!(folder.run("logs 1 --attempt 1").ok().out, "first\n");
}

#[test]
fn a_log_that_does_not_fit_fails_its_member_and_gives_the_room_back() {
    let folder = Folder::new();
    folder.sh("mkdir $ANAGRAMMER_STATE && mount -t tmpfs -o size=24m none $ANAGRAMMER_STATE");
    let server = Server::start(&folder, "");
    folder.run("submit --wait -- head -c 30000000 /dev/zero").exits(1, "has no space");
    folder.run("submit --wait -- head -c 5000000 /dev/zero").ok();
    drop(server);
    folder.sh("umount -l $ANAGRAMMER_STATE");
}
