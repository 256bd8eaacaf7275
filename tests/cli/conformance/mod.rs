//! What must hold on every offer source. Each check runs once for each source that its workload has.

use crate::support::{Cluster, Folder, Running, Server, await_that, list};

/// Two cpus in all: on this machine, on two workers, or on two Mesos agents.
pub struct Source {
    pub folder: Folder,
    server: Option<Server>,
    workers: Option<Vec<Running>>,
    cluster: Option<Cluster>,
    has_lost_tasks: bool,
}

macro_rules! on_sources {
    ($sources:tt: $($check:ident),* $(,)?) => { $(on_sources!(@check $check $sources);)* };
    (@check $check:ident [$($source:ident),*]) => {
        mod $check {
            $(#[test]
            fn $source() {
                let mut source = super::Source::$source();
                super::$check(&mut source);
                source.finish();
            })*
        }
    };
}

mod crawl;
mod files;
mod hosts;
mod jobs;
mod kinds;
mod output;
mod passing;
mod python;
mod queueing;
mod workflows;
mod workloads;

impl Source {
    fn local() -> Source {
        Source { folder: Folder::new(), server: None, workers: None, cluster: None, has_lost_tasks: false }
    }

    fn workers() -> Source {
        Source { workers: Some(Vec::new()), ..Source::local() }
    }

    fn mesos() -> Source {
        Source { cluster: Some(Cluster::start("--agents 2 --resources 'cpus:1;mem:1024'")), ..Source::local() }
    }

    fn master(&self) -> &str {
        self.cluster.as_ref().map_or("local", |cluster| &cluster.master)
    }

    fn is_local(&self) -> bool {
        self.workers.is_none() && self.cluster.is_none()
    }

    /// Starts the server, after killing any that runs. On Mesos it gets a new port each time.
    fn serve_with(&mut self, options: &str) -> &Folder {
        let port = self
            .server
            .take()
            .filter(|_| self.workers.is_some())
            .map_or("0".into(), |server| server.port().to_string());
        let capacity = if self.is_local() { 2 } else { 0 };
        let is_first = !self.folder.state().exists();
        let server = Server::start(
            &self.folder,
            &format!("--port {port} --capacity {capacity} --master {} {options}", self.master()),
        );
        if let Some(workers) = self.workers.as_mut().filter(|_| is_first) {
            workers.extend([(); 2].map(|()| server.worker(&self.folder, "--capacity 1")));
            await_that("both workers have offered", || list(&self.folder.ask("agents")).len() == 2);
        }
        self.server = Some(server);
        &self.folder
    }

    fn serve(&mut self) -> &Folder {
        self.serve_with("")
    }

    /// `run` has no workers of its own, so there it goes through the server.
    fn run_options(&mut self) -> String {
        if self.workers.is_some() {
            self.serve_with("--output-limit 0");
            return "--submit".into();
        }
        format!("--master {}", self.master())
    }

    /// The cluster has mounts of its own, so its agents then share no files with the submitter.
    fn hide_folder(&mut self) {
        let hide = format!("mount -t tmpfs -o ro none {}", self.folder.path("").display());
        self.cluster.as_mut().map(|cluster| cluster.sh(&hide));
    }

    fn finish(self) {
        if let (Some(cluster), None, false) = (&self.cluster, &self.server, self.has_lost_tasks) {
            cluster.assert_left_clean();
        }
    }
}
