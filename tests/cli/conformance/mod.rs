//! What must hold on every offer source. Each check runs once for each source that its workload has.

use crate::support::{Cluster, Folder, Running, Server, Site, await_that, list};

/// Two cpus in all: on this machine, or on two workers, Mesos agents, Slurm allocations or ssh hosts.
pub struct Source {
    pub folder: Folder,
    server: Option<Server>,
    workers: Option<Vec<Running>>,
    cluster: Option<Cluster>,
    site: Option<Site>,
    has_lost_tasks: bool,
}

/// Makes a test of each check on each source. Those on the sources after `long` are left to the long run.
macro_rules! on_sources {
    ($usual:tt: $($check:ident),* $(,)?) => { on_sources!($usual + long []: $($check),*); };
    ($usual:tt + long $long:tt: $($check:ident),* $(,)?) => { $(on_sources!(@check $check $usual $long);)* };
    (@check $check:ident [$($usual:ident),*] [$($long:ident),*]) => {
        mod $check {
            fn check(mut source: super::Source) {
                super::$check(&mut source);
                source.finish();
            }

            $(#[test]
            fn $usual() {
                check(super::Source::$usual());
            })*

            $(#[test]
            #[ignore = "long"]
            fn $long() {
                check(super::Source::$long());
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
        Source { folder: Folder::new(), server: None, workers: None, cluster: None, site: None, has_lost_tasks: false }
    }

    fn workers() -> Source {
        Source { workers: Some(Vec::new()), ..Source::local() }
    }

    fn mesos() -> Source {
        Source { cluster: Some(Cluster::start("--agents 2 --resources 'cpus:1;mem:1024'")), ..Source::local() }
    }

    fn slurm() -> Source {
        Source::on(Site::slurm(""))
    }

    fn ssh() -> Source {
        Source::on(Site::ssh())
    }

    fn on(mut site: Site) -> Source {
        Source { folder: site.folder(), site: Some(site), ..Source::local() }
    }

    /// What sends a command's work there.
    fn options(&self) -> String {
        match &self.site {
            Some(site) if site.is_slurm => "--slurm='-c 1 --mem 1G' --max-workers 2".into(),
            Some(_) => "--ssh 1/node1,1/node2".into(),
            None => format!("--master {}", self.master()),
        }
    }

    fn master(&self) -> &str {
        self.cluster.as_ref().map_or("local", |cluster| &cluster.master)
    }

    fn is_local(&self) -> bool {
        self.workers.is_none() && self.cluster.is_none() && self.site.is_none()
    }

    fn is_slurm(&self) -> bool {
        self.site.as_ref().is_some_and(|site| site.is_slurm)
    }

    /// Whether jobs run in the submitter's folder by default.
    fn is_here(&self) -> bool {
        self.is_local() || self.is_slurm()
    }

    /// Starts the server, after killing any that runs. It keeps its port only where workers need that.
    fn serve_with(&mut self, options: &str) -> &Folder {
        let keeps_port = self.workers.is_some() || self.is_slurm();
        let port = self.server.take().filter(|_| keeps_port).map_or("0".into(), |server| server.port().to_string());
        let capacity = if self.is_local() { 2 } else { 0 };
        let is_first = !self.folder.state().exists();
        let server =
            Server::start(&self.folder, &format!("--port {port} --capacity {capacity} {} {options}", self.options()));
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
        self.options()
    }

    /// The cluster has mounts of its own, so its agents then share no files with the submitter.
    fn hide_folder(&mut self) {
        let hide = format!("mount -t tmpfs -o ro none {}", self.folder.path("").display());
        self.cluster.as_mut().map(|cluster| cluster.sh(&hide));
        self.site.as_mut().filter(|site| !site.is_slurm).map(|site| site.sh(&hide));
    }

    fn finish(mut self) {
        if let (Some(cluster), None, false) = (&self.cluster, &self.server, self.has_lost_tasks) {
            cluster.assert_left_clean();
        }
        if let (Some(site), None) = (&mut self.site, &self.server) {
            site.assert_left_clean();
        }
    }
}
