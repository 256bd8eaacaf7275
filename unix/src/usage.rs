//! How much cpu time and memory processes use, and how much memory the machine has left.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus};
use std::time::Duration;

use rustix::process::Pid;

/// What the kernel has counted for a process, and for the descendants that were waited for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rusage {
    /// User and system time together.
    pub cpu: Duration,
    /// The highest resident size of any one of them, with mapped files. It is never below that of the process which
    /// started the first, as `exec` carries that over.
    pub max_resident_kib: u64,
    /// One page for each page fault.
    pub faulted_kib: u64,
}

/// Waits for a child, as [`Child::wait`] does, and also says what it has used.
pub fn reap(child: Child) -> io::Result<(ExitStatus, Rusage)> {
    let mut status = 0;
    // SAFETY: the struct has only numbers.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: both pointers are to live values of the right types.
    while unsafe { libc::wait4(child.id() as libc::pid_t, &mut status, 0, &mut usage) } == -1 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    // SAFETY: it only reads a setting.
    let page_kib = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64 >> 10;
    let duration = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    let rusage = Rusage {
        cpu: duration(usage.ru_utime) + duration(usage.ru_stime),
        max_resident_kib: usage.ru_maxrss as u64,
        faulted_kib: (usage.ru_minflt + usage.ru_majflt) as u64 * page_kib,
    };
    Ok((ExitStatus::from_raw(status), rusage))
}

/// The cpu time that the calling thread has used.
pub fn thread_cpu() -> Duration {
    // SAFETY: the struct has only numbers.
    let mut time: libc::timespec = unsafe { std::mem::zeroed() };
    // SAFETY: the pointer is to a live value of the right type.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// What one process has in memory, in KiB. Pages that it shares with others count in full.
#[derive(Clone, Copy, Debug, Default)]
pub struct Resident {
    /// Its heap and stacks.
    pub anonymous: u64,
    /// Its shared memory.
    pub shared: u64,
    /// Its mapped files, which the kernel can drop.
    pub files: u64,
    /// The size of its address space.
    pub mapped: u64,
}

impl Resident {
    /// This is cheap, whatever the process's size. `None` if it has exited.
    pub fn read(id: Pid) -> Option<Resident> {
        let [anonymous, shared, files, mapped] =
            read_kib(&format!("/proc/{id}/status"), ["RssAnon", "RssShmem", "RssFile", "VmSize"])?;
        Some(Resident { anonymous, shared, files, mapped })
    }
}

/// A process's anonymous and shared memory, with each page divided among those that have it. This takes milliseconds
/// for each GiB. `None` if it has exited or is another user's, and before Linux 5.3.
pub fn proportional_kib(id: Pid) -> Option<u64> {
    let [anonymous, shared] = read_kib(&format!("/proc/{id}/smaps_rollup"), ["Pss_Anon", "Pss_Shmem"])?;
    Some(anonymous + shared)
}

/// The highest resident size that this process has had.
pub fn own_peak_kib() -> Option<u64> {
    read_kib("/proc/self/status", ["VmHWM"]).map(|[peak]| peak)
}

/// The memory of a whole machine, in MiB.
#[derive(Clone, Copy, Debug)]
pub struct MachineMemory {
    /// All that it has.
    pub total: u64,
    /// What programs can still take without swapping.
    pub available: u64,
}

impl MachineMemory {
    /// That of this machine, now.
    pub fn read() -> Option<MachineMemory> {
        let [total, available] = read_kib("/proc/meminfo", ["MemTotal", "MemAvailable"])?;
        Some(MachineMemory { total: total >> 10, available: available >> 10 })
    }
}

/// Reads lines such as `MemTotal:  1024 kB`. `None` unless the file has all of them.
fn read_kib<const N: usize>(path: &str, names: [&str; N]) -> Option<[u64; N]> {
    let bytes = std::fs::read(path).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let mut amounts = [0; N];
    for (amount, name) in amounts.iter_mut().zip(names) {
        let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
        *amount = value.split_whitespace().next()?.parse().ok()?;
    }
    Some(amounts)
}
