//! The processes of this machine, as /proc lists them.

use rustix::process::{Pid, RawPid};

/// A process and its relations. One that lies outside our PID namespace is `None`.
pub struct Process {
    pub id: Pid,
    /// By a signal, and not by a debugger.
    pub is_stopped: bool,
    pub parent: Option<Pid>,
    pub group: Option<Pid>,
    pub session: Option<Pid>,
}

/// Every process that can be seen.
pub fn all() -> impl Iterator<Item = Process> {
    ids().filter_map(Process::read)
}

pub(crate) fn ids() -> impl Iterator<Item = Pid> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| parse_id(entry.file_name().to_str()?))
}

fn parse_id(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok().filter(|id: &RawPid| *id > 0)?)
}

impl Process {
    /// `None` if it has gone.
    pub fn read(id: Pid) -> Option<Process> {
        let stat = std::fs::read(format!("/proc/{id}/stat")).ok()?;
        // After the name in brackets come the state, the parent, the group and the session.
        let fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
        let mut fields = fields.split_whitespace();
        let is_stopped = fields.next()? == "T";
        let mut ids = fields.map(parse_id);
        Some(Process { id, is_stopped, parent: ids.next()?, group: ids.next()?, session: ids.next()? })
    }

    /// Whether it was started with a variable whose `NAME=VALUE` passes the test.
    pub fn has_variable(&self, test: impl Fn(&[u8]) -> bool) -> bool {
        let variables = std::fs::read(format!("/proc/{}/environ", self.id)).unwrap_or_default();
        variables.split(|byte| *byte == 0).any(test)
    }
}
