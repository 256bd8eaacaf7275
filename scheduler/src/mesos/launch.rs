//! Describes executors and tasks to Mesos.

use anagrammer_proto::job::ExecutorKind;
use anagrammer_proto::mesos::{
    self, CommandInfo, ContainerInfo, ExecutorInfo, Image, Resource, command_info, container_info, executor_info, image,
};
use anagrammer_proto::resources::Resources;
use axum::Router;
use axum::routing::get;
use bytes::Bytes;

use crate::core::ExecutorId;

/// The least that Mesos wants an executor to have. It comes out of the leases' own resources if it must.
pub const EXECUTOR_SHARE: Resources = Resources::new(0.01, 32.0, 0.0);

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
    ExecutorInfo {
        executor_id: mesos::ExecutorId { value: format!("{}.{}", executor_name(kind), id.0) },
        name: Some(executor_name(kind).into()),
        r#type: Some(executor_info::Type::Custom.into()),
        resources,
        container: image.map(container),
        command: Some(CommandInfo {
            uris: program.downloads.iter().map(uri).collect(),
            shell: Some(false),
            value: program.arguments.first().cloned(),
            arguments: program.arguments.clone(),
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
    // The fetcher never checks its cache again, so the path holds the content's hash.
    let path = format!("/files/{}/{name}", &blake3::hash(&bytes).to_hex()[..32]);
    *routes = std::mem::take(routes).route(&path, get(async move || bytes));
    Download { location: Location::Served(path), name, executable }
}
