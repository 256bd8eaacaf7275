//! Describes executors and tasks to Mesos.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use anagrammer_proto::job::ExecutorKind;
use anagrammer_proto::mesos::{
    self, CommandInfo, ContainerInfo, ExecutorInfo, Image, Resource, command_info, container_info, executor_info, image,
};
use anagrammer_proto::resources::Resources;
use axum::Router;
use axum::routing::get;
use bytes::Bytes;
use ring::digest::{SHA256, digest};

use crate::core::ExecutorId;

/// The least that Mesos wants an executor to have. It comes out of the leases' own resources if it must.
pub const EXECUTOR_SHARE: Resources = Resources::new(0.01, 32.0, 0.0);

/// The fetcher checks nothing, so the executor's command does. The hashes are in the command, which comes by the master.
const CHECK_SCRIPT: &str = include_str!("check.sh");

/// How an agent starts one kind of executor.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// The program's path in the sandbox, then its arguments.
    pub arguments: Vec<String>,
    /// What the fetcher must put into the sandbox first.
    pub downloads: Vec<Download>,
}

/// A file for the Mesos fetcher.
#[derive(Clone, Debug)]
pub struct Download {
    /// Where it is fetched from.
    pub location: Location,
    /// Its name in the sandbox.
    pub name: &'static str,
    /// Whether it is a program.
    pub executable: bool,
    /// The SHA-256 hash, in hex, that it must have before anything runs. Without one it is not checked.
    pub sha256: Option<String>,
}

impl Program {
    /// The command line, which first checks the downloads that have a hash.
    fn command_line(&self) -> Vec<String> {
        let with_hash = |download: &Download| Some([download.name.to_string(), download.sha256.clone()?]);
        let checks = Vec::from_iter(self.downloads.iter().filter_map(with_hash).flatten());
        if checks.is_empty() {
            return self.arguments.clone();
        }
        let shell = ["/bin/sh", "-c", CHECK_SCRIPT, "anagrammer"].map(String::from);
        shell.into_iter().chain(checks).chain(["--".into()]).chain(self.arguments.clone()).collect()
    }
}

/// Why the check before an executor failed, if this is its wait status.
pub fn failed_check(wait_status: i32) -> Option<&'static str> {
    match ExitStatus::from_raw(wait_status).code()? {
        65 => Some(
            "what the agent has fetched does not have the right hash, so it was changed on the way or in the cache",
        ),
        69 => Some("the agent, or the image, has neither sha256sum nor openssl with which to check it"),
        _ => None,
    }
}

/// Where the fetcher finds a file.
#[derive(Clone, Debug)]
pub enum Location {
    /// A path on our file server. It changes with the content, so agents may cache it.
    Served(String),
    /// Any URI that the fetcher takes.
    Elsewhere(String),
}

fn executor_name(kind: ExecutorKind) -> &'static str {
    match kind {
        ExecutorKind::Finder => "anagram-finder",
        ExecutorKind::Definer => "definer-executor",
        ExecutorKind::Generic => "generic-executor",
    }
}

/// Our number in an id such as `generic-executor.7`.
pub fn parse_executor_id(id: &mesos::ExecutorId) -> Option<ExecutorId> {
    let (_, number) = id.value.rsplit_once('.')?;
    number.parse().ok().map(ExecutorId)
}

/// `server` is the URL at which the agent reaches us.
pub fn executor_info(
    id: ExecutorId,
    kind: ExecutorKind,
    program: &Program,
    image: Option<&str>,
    server: &str,
    resources: Vec<Resource>,
) -> ExecutorInfo {
    let uri = |download: &Download| command_info::Uri {
        value: match &download.location {
            Location::Served(path) => format!("{server}{path}"),
            Location::Elsewhere(uri) => uri.clone(),
        },
        executable: Some(download.executable),
        extract: Some(false),
        cache: Some(matches!(download.location, Location::Served(_))),
        output_file: Some(download.name.into()),
    };
    let arguments = program.command_line();
    ExecutorInfo {
        executor_id: mesos::ExecutorId { value: format!("{}.{}", executor_name(kind), id.0) },
        name: Some(executor_name(kind).into()),
        r#type: Some(executor_info::Type::Custom.into()),
        resources,
        container: image.map(container),
        command: Some(CommandInfo {
            uris: program.downloads.iter().map(uri).collect(),
            shell: Some(false),
            value: arguments.first().cloned(),
            arguments,
        }),
    }
}

/// The Mesos containerizer pulls Docker images itself, so agents need no Docker daemon.
fn container(name: &str) -> ContainerInfo {
    let image = Image { r#type: image::Type::Docker.into(), docker: Some(image::Docker { name: name.into() }) };
    ContainerInfo {
        r#type: container_info::Type::Mesos.into(),
        mesos: Some(container_info::MesosInfo { image: Some(image) }),
    }
}

/// Adds a file for the Mesos fetcher. It needs no login and its URL is public, so it must not be secret.
pub fn publish(routes: &mut Router, name: &'static str, bytes: Bytes, executable: bool) -> Download {
    let sha256 = String::from_iter(digest(&SHA256, &bytes).as_ref().iter().map(|byte| format!("{byte:02x}")));
    // The fetcher never checks its cache again, so the path holds the content's hash.
    let path = format!("/files/{sha256:.32}/{name}");
    *routes = std::mem::take(routes).route(&path, get(async move || bytes));
    Download { location: Location::Served(path), name, executable, sha256: Some(sha256) }
}
