//! Starts a member's process.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anagrammer_proto::command::CommandSpec;
use anagrammer_transfer::Cache;
use anyhow::{Context, ensure};

use super::kind::{self, Step};
use super::workspace::{INPUT_FILE, Workspace};
use crate::lease_loop::Work;

/// For a job that brings no PATH, so that its environment is the same on every host.
pub const STOCK_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Nothing here may need a `pre_exec` hook or a PATH search by the standard library. Either would make it
/// fork in place of `posix_spawn`, which costs more than all the rest of a short job.
pub fn start(
    work: &Work,
    spec: &CommandSpec,
    folder: &Path,
    workspace: &mut Workspace,
    cache: &Cache,
) -> anyhow::Result<Child> {
    let (name, mut command) = match &spec.kind {
        Some(kind) => {
            (kind.name.clone(), kind::Launch::record(work, spec, kind, folder, workspace, cache)?.command(Step::Run))
        }
        None => program(work, spec, folder, workspace)?,
    };
    command.current_dir(folder).process_group(0);
    command.env("ANAGRAMMER_JOB", work.member.0.to_string()).env("ANAGRAMMER_RESULT", workspace.result_file());
    if spec.has_items {
        command.env("ANAGRAMMER_ITEM", &work.item);
    }
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    if let Some(input) = &spec.input {
        let file = workspace.file(INPUT_FILE);
        fs::write(&file, input.text())?;
        command.stdin(File::open(&file)?).env("ANAGRAMMER_INPUT", file);
    }
    let child = command.spawn();
    ensure!(child.is_ok() || folder.is_dir(), "there is no folder {}", folder.display());
    child.inspect_err(|_| workspace.last_program = None).with_context(|| format!("cannot start {name}"))
}

fn program(
    work: &Work,
    spec: &CommandSpec,
    folder: &Path,
    workspace: &mut Workspace,
) -> anyhow::Result<(String, Command)> {
    let mut arguments = Vec::new();
    if let Some(script) = &spec.script {
        fs::write(workspace.file("script"), script)?;
        let interpreter = script.lines().next().and_then(|line| line.strip_prefix("#!")).unwrap_or("/bin/sh");
        arguments.extend(interpreter.trim().splitn(2, ' ').map(|part| part.trim().to_string()));
        arguments.push(workspace.file("script").to_string_lossy().into());
    }
    arguments.extend(spec.arguments.iter().map(|text| spec.for_item(text, &work.item)));
    let name = &arguments[0];
    let program = match workspace.last_program.take().filter(|(known, _)| known == name) {
        Some((_, program)) => program,
        None => find(name, spec, folder)?,
    };
    let mut command = Command::new(&program);
    command.arg0(name).args(&arguments[1..]).env_clear().env("PATH", STOCK_PATH).envs(&spec.env);
    workspace.last_program = Some((name.clone(), program));
    Ok((name.clone(), command))
}

/// Looks on the job's PATH, or else on this host's.
fn find(name: &str, spec: &CommandSpec, folder: &Path) -> anyhow::Result<PathBuf> {
    if name.contains('/') {
        return Ok(folder.join(name));
    }
    let path = spec
        .env
        .get("PATH")
        .cloned()
        .unwrap_or_else(|| format!("{}:{STOCK_PATH}", std::env::var("PATH").unwrap_or_default()));
    which::which_in(name, Some(path), folder).ok().with_context(|| format!("there is no program {name} on the PATH"))
}
