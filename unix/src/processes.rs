//! The processes of this machine, as /proc lists them.

use rustix::process::{Pid, RawPid, WaitId, WaitIdOptions, WaitIdStatus, waitid};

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
    crate::folders::entries("/proc".as_ref()).filter_map(|entry| parse_id(entry.file_name().to_str()?))
}

fn parse_id(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok().filter(|id: &RawPid| *id > 0)?)
}

impl Process {
    /// Reads the process with this id, or gives `None` if it has gone.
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
