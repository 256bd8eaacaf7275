//! Finds a host's NVIDIA gpus, and names them as `CUDA_VISIBLE_DEVICES` does.

use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use rustix::process::{Pid, Signal, kill_process_group};

/// Says which gpus a process may use.
pub const VARIABLE: &str = "CUDA_VISIBLE_DEVICES";
/// `nvidia-smi` takes seconds to wake idle cards, and hangs on a broken one.
const LISTING_LIMIT: Duration = Duration::from_secs(10);

/// The gpus that this process may hand out, or `None` if neither the variable nor `nvidia-smi` is there to say.
pub fn find() -> anyhow::Result<Option<Vec<String>>> {
    if let Some(visible) = visible() {
        return Ok(Some(visible));
    }
    Ok(run_nvidia_smi()?.map(|listing| parse_listing(&listing)))
}

/// Those that the variable names, if it is set.
pub(crate) fn visible() -> Option<Vec<String>> {
    Some(parse_variable(&std::env::var_os(VARIABLE)?.to_string_lossy()))
}

/// As for CUDA, the list ends at the first entry that names no device, such as `-1`.
fn parse_variable(list: &str) -> Vec<String> {
    let mut names = Vec::new();
    for entry in list.split(',').map(str::trim) {
        let name = match entry.parse::<u32>() {
            Ok(index) => index.to_string(),
            Err(_) if entry.starts_with("GPU-") || entry.starts_with("MIG-") => entry.into(),
            Err(_) => break,
        };
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

/// What `nvidia-smi -L` prints, or `None` if there is no such program.
fn run_nvidia_smi() -> anyhow::Result<Option<String>> {
    let mut command = Command::new("nvidia-smi");
    command.arg("-L").process_group(0).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let child = match command.spawn() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        child => child.context("cannot start nvidia-smi")?,
    };
    let group = Pid::from_child(&child);
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().spawn(move || sender.send(child.wait_with_output()))?;
    let Ok(output) = receiver.recv_timeout(LISTING_LIMIT) else {
        _ = kill_process_group(group, Signal::KILL);
        bail!("nvidia-smi has not answered in {} s", LISTING_LIMIT.as_secs());
    };
    let output = output?;
    let listing = String::from_utf8_lossy(&output.stdout);
    let errors = String::from_utf8_lossy(&output.stderr);
    let complaint = errors.lines().chain(listing.lines()).next().unwrap_or_default();
    ensure!(output.status.success(), "nvidia-smi has failed ({}): {complaint}", output.status);
    Ok(Some(listing.into()))
}

/// A line of the listing, such as `GPU 0: Tesla T4 (UUID: GPU-5d5b)` or `MIG 1g.5gb Device 0: (UUID: MIG-c6d4)`.
struct Device<'a> {
    /// `None` for a part of the card above it.
    index: Option<u32>,
    model: &'a str,
    uuid: &'a str,
}

impl<'a> Device<'a> {
    fn parse(line: &'a str) -> Option<Device<'a>> {
        let (label, rest) = line.trim().split_once(':')?;
        let index = if label.starts_with("MIG ") { None } else { Some(label.strip_prefix("GPU ")?.parse().ok()?) };
        let (model, uuid) = rest.split_once("(UUID: ").unwrap_or((rest, ""));
        Some(Device { index, model, uuid: uuid.trim_end_matches(')') })
    }
}

/// Cards that are all alike go by index. CUDA orders any others differently than `nvidia-smi`, so those go by UUID.
/// A card that is split by MIG counts as its parts.
fn parse_listing(listing: &str) -> Vec<String> {
    let devices = Vec::from_iter(listing.lines().filter_map(Device::parse));
    let are_alike = devices.iter().all(|device| device.index.is_some() && device.model == devices[0].model);
    let mut names = Vec::new();
    for (at, device) in devices.iter().enumerate() {
        let is_followed_by_part = devices.get(at + 1).is_some_and(|next| next.index.is_none());
        match device.index {
            Some(_) if is_followed_by_part => {}
            Some(index) if are_alike || device.uuid.is_empty() => names.push(index.to_string()),
            _ => names.push(device.uuid.into()),
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_variable_is_read_as_cuda_reads_it() {
        assert_eq!(parse_variable("3, 01,GPU-5d5b,3,MIG-GPU-5d5b/1/0"), ["3", "1", "GPU-5d5b", "MIG-GPU-5d5b/1/0"]);
        assert_eq!(parse_variable("0,2,-1,1"), ["0", "2"]);
        assert!(["", "-1", "NoDevFiles"].into_iter().all(|none| parse_variable(none).is_empty()));
    }

    #[test]
    fn only_whole_cards_of_one_model_go_by_index() {
        let first = "GPU 0: Tesla T4 (UUID: GPU-a)\n";
        assert_eq!(parse_listing(&format!("{first}GPU 1: Tesla T4 (UUID: GPU-b)\n")), ["0", "1"]);
        assert_eq!(parse_listing(&format!("{first}GPU 1: NVIDIA A100 (UUID: GPU-b)\n")), ["GPU-a", "GPU-b"]);
        let parts = "  MIG 3g.20gb Device  0: (UUID: MIG-c)\n  MIG 3g.20gb Device  1: (UUID: MIG-d)\n";
        let split = format!("GPU 0: NVIDIA A100 (UUID: GPU-a)\n{parts}GPU 1: NVIDIA A100 (UUID: GPU-b)\n");
        assert_eq!(parse_listing(&split), ["MIG-c", "MIG-d", "GPU-b"]);
        assert!(parse_listing("No devices were found\n").is_empty());
    }
}
