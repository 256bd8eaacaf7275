//! Starts a member's process.
//!
//! The usual start must use no `pre_exec` hook and no PATH search by the standard library. Either would make it
//! fork in place of `posix_spawn`, which costs more than all the rest of a short job.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anagrammer_proto::command::CommandSpec;
use anagrammer_proto::row::Row;
use anagrammer_spec::command::{interpreter, item_variables, member_arguments};
use anagrammer_spec::placeholders::Placeholders;
use anagrammer_unix::os_text::{self, decode};
use anagrammer_unix::{inherited, program, umask};
use anyhow::{Context, anyhow};

use super::context::MemberContext;
use super::environment::{RESULT_VARIABLE, STOCK_PATH, variables};
use super::inputs::Folder;
use super::kind::{self, Step};
use super::long_command;
use super::simple_command::{SimpleCommand, without_shell};
use super::workspace::{INPUT_FILE, Workspace};
use crate::lease_loop::Work;

/// A member whose files are written, so that it only remains to start it.
pub struct Launch<'a> {
    work: &'a Work,
    spec: &'a CommandSpec,
    folder: &'a Path,
    target: Target,
    input_file: Option<PathBuf>,
    /// For an interpreter: its end of its socket.
    stdin: Option<OwnedFd>,
    result_file: PathBuf,
    own_variables: BTreeMap<String, String>,
    /// Whether `{in}` stands for more than a program can be given.
    may_be_too_long: bool,
}

enum Target {
    Kind(kind::Launch),
    Program { name: String, arguments: Vec<String> },
}

impl<'a> Launch<'a> {
    /// Writes the member's script and input, and works out its arguments.
    pub fn prepare(
        member: MemberContext<'a>,
        folder: &'a Folder,
        workspace: &mut Workspace,
    ) -> anyhow::Result<Launch<'a>> {
        let MemberContext { work, spec, cache, .. } = member;
        let Folder { path: folder, given, .. } = folder;
        let mut may_be_too_long = false;
        let target = match &spec.kind {
            Some(kind) => Target::Kind(kind::Launch::record(work, spec, kind, folder, workspace, cache)?),
            None => {
                let mut words = Vec::new();
                if let Some(script) = &spec.script {
                    words.extend(interpreter(script).map(String::from));
                    words.push(os_text::encode(write(workspace, "script", decode(script).as_encoded_bytes())?));
                }
                words.extend(member_arguments(spec, &work.item, given).map_err(anyhow::Error::msg)?);
                may_be_too_long = !spec.listed_inputs.is_empty() && long_command::may_be_too_long(&words);
                long_command::move_texts_to_files(&mut words, |name, text| {
                    write(workspace, name, decode(text).as_encoded_bytes()).map(os_text::encode)
                })?;
                let mut words = words.into_iter();
                Target::Program { name: words.next().context("the command is empty")?, arguments: words.collect() }
            }
        };
        let input = spec.input.as_ref().map(|input| write(workspace, INPUT_FILE, input.text().as_bytes()));
        Ok(Launch {
            work,
            spec,
            folder,
            target,
            input_file: input.transpose()?,
            stdin: None,
            result_file: workspace.result_file(),
            own_variables: member.own_variables(),
            may_be_too_long,
        })
    }

    pub fn with_stdin(self, stdin: OwnedFd) -> Launch<'a> {
        Launch { stdin: Some(stdin), ..self }
    }

    pub fn start(&self) -> anyhow::Result<Child> {
        let (name, started) = match &self.target {
            Target::Kind(launch) => {
                let mut command = launch.command(Step::Run);
                let configured = self.configure(command.current_dir(self.folder));
                (&launch.kind, configured.and_then(|()| inherited::spawn(&mut command)))
            }
            Target::Program { name, arguments } => {
                if let Some(child) = self.start_without_shell(arguments) {
                    return Ok(child);
                }
                let prepare = |command: &mut Command| {
                    command.args(arguments.iter().map(|argument| decode(argument)));
                    self.configure_program(command)
                };
                (name, program::start(&decode(name), &self.search_path(), self.folder, prepare))
            }
        };
        started.map_err(|error| self.explain(name, error))
    }

    /// Starts the program that the job's shell would, if that is all that its text says. If this fails, the shell
    /// is left to say why, and to give the usual status.
    fn start_without_shell(&self, shell_arguments: &[String]) -> Option<Child> {
        let env = &self.spec.env;
        let shell = self.spec.shell.as_ref().filter(|_| !self.own_variables.contains_key("PATH"))?;
        let SimpleCommand { mut command, needs_variables } =
            without_shell(shell, shell_arguments.last()?, env, self.folder)?;
        if needs_variables { self.configure_program(&mut command) } else { self.configure(command.env_clear()) }
            .ok()?;
        // A shell keeps PWD only if that is some name of the folder.
        let is_folder =
            |path: PathBuf| path == self.folder || path.canonicalize().is_ok_and(|real| real == self.folder);
        if !env.get("PWD").is_some_and(|named| is_folder(os_text::path(named))) {
            command.env("PWD", self.folder);
        }
        inherited::spawn(&mut command).ok()
    }

    /// What may help if the process has exited with this code. A shell that cannot start a program gives 126 or 127.
    pub fn advice(&self, exit_code: Option<i32>) -> Option<String> {
        (self.may_be_too_long && matches!(exit_code, Some(126 | 127))).then(|| long_command::ADVICE.into())
    }

    /// Says why the program `name` did not start.
    fn explain(&self, name: &str, error: io::Error) -> anyhow::Error {
        match error.kind() {
            _ if !self.folder.is_dir() => anyhow!("there is no folder {}", self.folder.display()),
            _ if rustix::fs::access(self.folder, rustix::fs::Access::EXEC_OK).is_err() => {
                anyhow!("the folder {} may not be entered", self.folder.display())
            }
            ErrorKind::NotFound if self.spec.cwd.is_none() && name.starts_with("./") => {
                anyhow!("{error} in the job's fresh folder; bring it with --include")
            }
            ErrorKind::ArgumentListTooLong if !self.spec.listed_inputs.is_empty() => {
                anyhow::Error::new(error).context(long_command::ADVICE)
            }
            // These name the program themselves.
            ErrorKind::NotFound | ErrorKind::PermissionDenied if error.raw_os_error().is_none() => error.into(),
            _ => anyhow::Error::new(error).context(format!("cannot start {name}")),
        }
    }

    /// Whether another host could do better. Not if the fault lies in this member's own item or arguments.
    pub fn may_start_elsewhere(&self, error: &anyhow::Error) -> bool {
        let CommandSpec { script, arguments, .. } = self.spec;
        let item_names_program =
            script.is_none() && arguments.first().is_some_and(|name| Placeholders::of(self.spec).are_in(name));
        let kind = error.downcast_ref().map(io::Error::kind);
        !item_names_program && !matches!(kind, Some(ErrorKind::ArgumentListTooLong | ErrorKind::InvalidInput))
    }

    fn configure_program(&self, command: &mut Command) -> io::Result<()> {
        self.configure(command.env_clear().env("PATH", STOCK_PATH).envs(variables(&self.spec.env)))
    }

    /// Adds what commands and kinds get alike.
    fn configure(&self, command: &mut Command) -> io::Result<()> {
        command.process_group(0).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.env("ANAGRAMMER_JOB", self.work.member.job.to_string()).env(RESULT_VARIABLE, &self.result_file);
        command.envs(variables(&self.own_variables));
        if self.spec.has_items {
            for (name, value) in item_variables(&Row::new(&self.work.item, &self.spec.columns)) {
                command.env(decode(&name), decode(&value));
            }
        }
        if let Some(file) = &self.input_file {
            command.stdin(File::open(file)?).env("ANAGRAMMER_INPUT", file);
        }
        if self.spec.pipe {
            command.stdin(Stdio::piped());
        }
        if let Some(stdin) = &self.stdin {
            command.stdin(stdin.try_clone()?);
        }
        if let Some(mask) = self.spec.umask {
            umask::set_for_command(command, mask);
        }
        Ok(())
    }

    /// The job's PATH, or else this host's.
    fn search_path(&self) -> Cow<'_, OsStr> {
        self.spec.env.get("PATH").map(|path| decode(path)).unwrap_or_else(|| {
            let own = std::env::var_os("PATH").filter(|path| !path.is_empty());
            let parts: Vec<OsString> = own.into_iter().chain([STOCK_PATH.into()]).collect();
            Cow::Owned(parts.join(OsStr::new(":")))
        })
    }
}

fn write(workspace: &mut Workspace, name: &str, content: &[u8]) -> anyhow::Result<PathBuf> {
    workspace.mark_dirty();
    let file = workspace.file(name);
    fs::write(&file, content).with_context(|| format!("cannot write {}", file.display()))?;
    Ok(file)
}
