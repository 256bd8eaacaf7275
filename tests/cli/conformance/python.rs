//! Runs the Python package's tests, which are in `tests/python`.

use std::process::Command;

use serde_json::{Value, json};

use super::Source;
use crate::support::Folder;

on_sources!([workers] + long [local, mesos, slurm, ssh]: calls_through_a_server);
on_sources!([local, mesos] + long [slurm, ssh]: calls_on_a_pool_of_its_own);

fn calls_through_a_server(source: &mut Source) {
    let folder = source.serve();
    pytest(folder, "test_anywhere.py", &json!({"server": folder.state()}));
}

fn calls_on_a_pool_of_its_own(source: &mut Source) {
    let arguments = match (&source.cluster, &source.site) {
        (Some(cluster), _) => json!({"master": cluster.master}),
        (_, Some(site)) if site.is_slurm => json!({"slurm": "-c 1", "max_workers": 2}),
        (_, Some(_)) => json!({"ssh": "1/node1,1/node2"}),
        _ => json!({"max_workers": 2}),
    };
    pytest(&source.folder, "test_anywhere.py", &arguments);
}

#[test]
fn a_private_pool() {
    pytest(&Folder::new(), "test_private.py", &json!({}));
}

#[test]
fn servers_and_the_client() {
    pytest(&Folder::new(), "test_server.py", &json!({}));
}

fn pytest(folder: &Folder, file: &str, pool_arguments: &Value) {
    let mut command = Command::new("python");
    command.args(["-m", "pytest", "-q", "--timeout=120", "-p", "no:cacheprovider", "--basetemp"]);
    command.arg(folder.path("pytest")).arg(format!("{}/tests/python/{file}", env!("CARGO_MANIFEST_DIR")));
    command.env("ANAGRAMMER_PROGRAM", env!("CARGO_BIN_EXE_anagrammer"));
    command.env("POOL_ARGUMENTS", pool_arguments.to_string());
    command.env("XDG_STATE_HOME", folder.path("home")).envs(&folder.variables);
    let ran = command.current_dir(folder.path("")).output().unwrap();
    assert!(ran.status.success(), "{}{}", String::from_utf8_lossy(&ran.stdout), String::from_utf8_lossy(&ran.stderr));
}
