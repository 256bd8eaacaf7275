//! The processes of this machine, as /proc lists them.

use std::os::unix::fs::DirEntryExt;
use std::time::Duration;

use rustix::process::{Pid, RawPid, WaitId, WaitIdOptions, WaitIdStatus, waitid};

/// The unit of times in /proc, on every architecture that Linux still supports.
const TICK: Duration = Duration::from_millis(10);

/// A process and its relations. One that lies outside our PID namespace is `None`.
pub struct Process {
    /// Its process id.
    pub id: Pid,
    /// Whether a signal has suspended it. A debugger does not count.
    pub is_stopped: bool,
    /// Its parent's id.
    pub parent: Option<Pid>,
    /// Its process group.
    pub group: Option<Pid>,
    /// Its session.
    pub session: Option<Pid>,
    /// When it started, in ticks since the machine did.
    pub started: u64,
    /// The cpu time that it has used, with that of the children that it has waited for.
    pub cpu: Duration,
}

/// A process in the list of /proc.
#[derive(Clone, Copy, PartialEq)]
pub struct Listed {
    /// Its process id.
    pub id: Pid,
    /// A later process with the same id has another.
    inode: u64,
}

/// Every process that can be seen, without reading any.
pub fn list() -> impl Iterator<Item = Listed> {
    let entries = crate::folders::entries("/proc".as_ref());
    entries.filter_map(|entry| Some(Listed { id: parse_id(entry.file_name().to_str()?)?, inode: entry.ino() }))
}

/// Every process that can be seen.
pub fn all() -> impl Iterator<Item = Process> {
    ids().filter_map(Process::read)
}

/// A child's status, if it is in one of these states, such as `EXITED`. This neither waits for it nor reaps it.
pub fn peek(child: Pid, states: WaitIdOptions) -> rustix::io::Result<Option<WaitIdStatus>> {
    waitid(WaitId::Pid(child), states | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT)
}

pub(crate) fn ids() -> impl Iterator<Item = Pid> {
    list().map(|listed| listed.id)
}

fn parse_id(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok().filter(|id: &RawPid| *id > 0)?)
}

impl Process {
    /// Reads the process with this id, or gives `None` if it has gone.
    pub fn read(id: Pid) -> Option<Process> {
        let stat = std::fs::read(format!("/proc/{id}/stat")).ok()?;
        // The name in brackets may have spaces. After it comes the third field, as proc(5) numbers them.
        let fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
        let fields = Vec::from_iter(fields.split_whitespace());
        let field = |number: usize| fields.get(number - 3).copied();
        let ticks = (14..=17).map(|number| field(number)?.parse::<f64>().ok()).sum::<Option<f64>>()?;
        Some(Process {
            id,
            is_stopped: field(3)? == "T",
            parent: parse_id(field(4)?),
            group: parse_id(field(5)?),
            session: parse_id(field(6)?),
            started: field(22)?.parse().ok()?,
            cpu: TICK.mul_f64(ticks.max(0.0)),
        })
    }

    /// Whether it was started with a variable whose `NAME=VALUE` passes the test.
    pub fn has_variable(&self, test: impl Fn(&[u8]) -> bool) -> bool {
        self.environment().split(|byte| *byte == 0).any(test)
    }

    /// The value of a variable that it was started with.
    pub fn variable(&self, name: &str) -> Option<Vec<u8>> {
        let value = |variable: &[u8]| Some(variable.strip_prefix(name.as_bytes())?.strip_prefix(b"=")?.to_vec());
        self.environment().split(|byte| *byte == 0).find_map(value)
    }

    fn environment(&self) -> Vec<u8> {
        std::fs::read(format!("/proc/{}/environ", self.id)).unwrap_or_default()
    }
}
