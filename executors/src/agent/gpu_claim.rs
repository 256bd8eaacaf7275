//! Chooses a task's gpus. Mesos says only how many it has, and sees to it that the agent has enough.
//!
//! Without the `gpu/nvidia` isolator, every task can reach every card. So the agent's executors each lock the lowest
//! numbers that are free, whichever scheduler they belong to. A lock is the name of an abstract socket, as that works
//! from inside an image, and ends with its process.

use std::io::{self, ErrorKind};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use anagrammer_proto::mesos::TaskInfo;
use rustix::fs::{Access, access};

use crate::gpus;

/// One task's gpus, which are free again when this is dropped.
#[derive(Default)]
pub struct GpuClaim {
    /// As `CUDA_VISIBLE_DEVICES` takes them.
    pub names: Vec<String>,
    locks: Vec<UnixDatagram>,
}

impl GpuClaim {
    /// `agent` tells the agent from others on the same machine.
    pub fn take(task: &TaskInfo, agent: &str) -> io::Result<GpuClaim> {
        let gpus = task.resources.iter().filter(|resource| resource.name == "gpus");
        let wanted: usize = gpus.filter_map(|resource| Some(resource.scalar?.value as usize)).sum();
        let mut claim = GpuClaim::default();
        if wanted == 0 {
            return Ok(claim);
        }
        // The isolator has barred all other cards, and CUDA counts those that are left from 0.
        if reachable_cards() == wanted {
            claim.names.extend((0..wanted).map(|number| number.to_string()));
            return Ok(claim);
        }
        let visible = gpus::visible().unwrap_or_default();
        let mut number = 0;
        while claim.names.len() < wanted {
            let name = SocketAddr::from_abstract_name(format!("anagrammer/{agent}/gpu/{number}"))?;
            match UnixDatagram::bind_addr(&name) {
                Ok(lock) => {
                    claim.locks.push(lock);
                    claim.names.push(visible.get(number).cloned().unwrap_or_else(|| number.to_string()));
                }
                Err(error) if error.kind() == ErrorKind::AddrInUse => {}
                Err(error) => return Err(error),
            }
            number += 1;
        }
        Ok(claim)
    }
}

/// How many cards' device files this process is allowed to open.
fn reachable_cards() -> usize {
    let is_card = |name: &str| name.strip_prefix("nvidia").is_some_and(|number| number.parse::<u32>().is_ok());
    let devices = std::fs::read_dir("/dev").into_iter().flatten().flatten();
    let cards = devices.filter(|device| device.file_name().to_str().is_some_and(is_card));
    cards.filter(|card| access(card.path(), Access::READ_OK | Access::WRITE_OK).is_ok()).count()
}
