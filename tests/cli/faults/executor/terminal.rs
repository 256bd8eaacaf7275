//! A run under an interactive shell, on a terminal of its own.

use std::io::Write;
use std::process::{Child, Command, Stdio};

use rustix::process::{Signal, kill_process};

use super::{AWAIT_GO, await_stopped, process_in};
use crate::support::Folder;

struct Terminal(Child);

impl Terminal {
    fn open(folder: &Folder) -> Terminal {
        let program = folder.command("");
        let mut script = Command::new("script");
        script.args(["-qc", "exec env --default-signal bash --norc --noediting -i", "/dev/null"]);
        script.envs(program.get_envs().filter_map(|(name, value)| Some((name, value?))));
        script.env("A", program.get_program()).env("HISTFILE", "/dev/null").env("SHELL", "/bin/sh");
        Terminal(script.current_dir(folder.path("")).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap())
    }

    fn press(&mut self, keys: &str) {
        self.0.stdin.as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[test]
fn ctrl_z_stops_the_jobs_too_and_fg_finishes_the_run() {
    let folder = Folder::new();
    let mut terminal = Terminal::open(&folder);
    // It starts no process while it waits, as a shell that is starting one cannot stop.
    terminal.press("mkfifo gate; $A run -- sh -c 'echo $$ >pid; read word <gate; echo $word' >out\n");
    let job = process_in(&folder, "pid");
    terminal.press("\x1a");
    await_stopped(job, true);
    terminal.press("fg; echo $? >status\n");
    await_stopped(job, false);
    folder.write("gate", "done\n");
    folder.await_file("status");
    assert_eq!(folder.read("status"), "0\n");
    assert_eq!(folder.read("out"), "done\n");
}

#[test]
fn ctrl_backslash_ends_the_run_and_its_jobs() {
    let folder = Folder::new();
    let mut terminal = Terminal::open(&folder);
    terminal.press(&format!("ulimit -c 0; $A run -- sh -c 'echo $$ >pid; {AWAIT_GO}'; echo $? >status\n"));
    folder.await_file("pid");
    terminal.press("\x1c");
    folder.await_file("status");
    assert_eq!(folder.read("status"), "131\n");
    folder.await_death("pid");
}

#[test]
fn jobs_take_turns_to_ask_on_the_terminal() {
    let folder = Folder::new();
    let mut terminal = Terminal::open(&folder);
    terminal.press("$A run --capacity 2 --array 1-2 -- sh -c 'echo >up; head -1 /dev/tty' >out; echo $? >status\n");
    folder.await_file("up");
    terminal.press("yes\nyes\n");
    folder.await_file("status");
    assert_eq!(folder.read("out"), "yes\nyes\n");
}

#[test]
fn keys_at_a_prompt_reach_the_whole_run() {
    let folder = Folder::new();
    let mut terminal = Terminal::open(&folder);
    folder.write("job", "exec </dev/tty; read a; echo $$ >pid; read a; echo >again; read a");
    folder.write("steps", "$A run -- sh job\necho >next-step\n");
    terminal.press("bash steps\nfirst\n");
    let job = process_in(&folder, "pid");
    terminal.press("\x1a");
    await_stopped(job, true);
    // The shell reads this only once it has the terminal back.
    terminal.press("echo >back; fg\n");
    folder.await_file("back");
    terminal.press("second\n");
    folder.await_file("again");
    terminal.press("\x03");
    folder.await_death("pid");
    terminal.press("echo >over\n");
    folder.await_file("over");
    assert!(!folder.path("next-step").exists());
}

#[test]
fn the_jobs_of_a_killed_executor_do_not_outlive_it() {
    let folder = Folder::new();
    let mut terminal = Terminal::open(&folder);
    folder.write("job", format!("[ -e pid ] && exit; echo $$ >pid; echo $PPID >executor; {AWAIT_GO}"));
    terminal.press("$A run -- sh job; echo $? >status\n");
    kill_process(process_in(&folder, "executor"), Signal::KILL).unwrap();
    folder.await_death("pid");
    folder.await_file("status");
    assert_eq!(folder.read("status"), "0\n");
}
