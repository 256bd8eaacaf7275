//! How much this process may use, by its own limits and by those of its container.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::process::{Resource, getrlimit, getuid};

use crate::processes;

/// A user's limit above this is too far off to be worth counting their threads.
const AMPLE_TASKS: u64 = 16_384;

/// The bytes of memory that this process's control group may use, if that is limited.
pub fn container_memory() -> Option<u64> {
    Cgroups::own().memory()
}

/// How many cpus the machine has, whichever of them this process may use.
pub fn machine_cpus() -> u64 {
    // SAFETY: it has no preconditions.
    unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.max(1) as u64
}

/// How many more processes and threads can be started, if that is limited.
pub fn free_tasks() -> Option<u64> {
    let user = getuid();
    let limit = getrlimit(Resource::Nproc).current.filter(|limit| *limit <= AMPLE_TASKS && !user.is_root());
    let of_user = limit.map(|limit| {
        let folders = processes::ids().filter_map(|id| std::fs::metadata(format!("/proc/{id}/task")).ok());
        // A folder has two links, and one more for each thread.
        let threads = folders.filter(|folder| folder.uid() == user.as_raw()).map(|own| own.nlink().saturating_sub(2));
        limit.saturating_sub(threads.sum())
    });
    of_user.into_iter().chain(Cgroups::own().free_tasks()).min()
}

/// The bytes that this process may map, if that is limited.
pub fn address_space() -> Option<u64> {
    [Resource::As, Resource::Data].into_iter().filter_map(|resource| getrlimit(resource).current).min()
}

struct Cgroups {
    root: PathBuf,
    /// Lines of `ID:CONTROLLERS:PATH`. Version 2's names no controllers.
    membership: String,
}

impl Cgroups {
    fn own() -> Cgroups {
        let membership = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        Cgroups { root: "/sys/fs/cgroup".into(), membership }
    }

    fn memory(&self) -> Option<u64> {
        let limit = |group: &PathBuf| number(group, "memory.max").or_else(|| number(group, "memory.limit_in_bytes"));
        self.groups("memory").iter().filter_map(limit).min()
    }

    fn free_tasks(&self) -> Option<u64> {
        let free = |group: &PathBuf| Some(number(group, "pids.max")?.saturating_sub(number(group, "pids.current")?));
        self.groups("pids").iter().filter_map(free).min()
    }

    /// The process's group and all above it. A container may see its own group as the root, whatever the path says.
    fn groups(&self, controller: &str) -> Vec<PathBuf> {
        let mut groups = Vec::new();
        for line in self.membership.lines() {
            let Some((controllers, path)) = line.split_once(':').and_then(|(_, rest)| rest.split_once(':')) else {
                continue;
            };
            if controllers.is_empty() || controllers.split(',').any(|name| name == controller) {
                let path = Path::new(path.trim_start_matches('/'));
                groups.extend(path.ancestors().map(|group| self.root.join(controllers).join(group)));
            }
        }
        groups
    }
}

/// `None` also for `max`, which means no limit.
fn number(group: &Path, file: &str) -> Option<u64> {
    std::fs::read_to_string(group.join(file)).ok()?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with<T>(membership: &str, files: &[(&str, &str)], read: fn(&Cgroups) -> T) -> T {
        let root = tempfile::tempdir().unwrap();
        for (name, content) in files {
            let file = root.path().join(name);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, format!("{content}\n")).unwrap();
        }
        read(&Cgroups { root: root.path().into(), membership: membership.into() })
    }

    #[test]
    fn the_tightest_group_above_the_process_counts() {
        let files = [("a/memory.max", "300"), ("a/b/memory.max", "max"), ("other/memory.max", "1")];
        assert_eq!(with("0::/a/b\n", &files, Cgroups::memory), Some(300));
        assert_eq!(with("0::/\n", &files, Cgroups::memory), None);
        let files = [("a/pids.max", "50"), ("a/pids.current", "45"), ("a/b/pids.max", "9"), ("a/b/pids.current", "1")];
        assert_eq!(with("0::/a/b\n", &files, Cgroups::free_tasks), Some(5));
    }

    #[test]
    fn a_version_1_container_sees_its_group_as_the_root() {
        let membership = "5:cpu,cpuacct:/docker/1f\n4:memory:/docker/1f\n0::/\n";
        assert_eq!(with(membership, &[("memory/memory.limit_in_bytes", "700")], Cgroups::memory), Some(700));
    }
}
