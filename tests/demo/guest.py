"""A stand-in for a virtual machine: a fresh Debian root, booted by its own systemd in namespaces of its own."""

import os
import shlex
import signal
import subprocess
from pathlib import Path

from support import run, until

# Only what a box is sure to have. The provisioning scripts must bring the rest.
BOX_PACKAGES = "systemd-sysv,dbus,iproute2,ca-certificates"
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
POWER_OFF = signal.SIGRTMIN + 4
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def bootstrap(suite, root, packages=BOX_PACKAGES):
    run("debootstrap", "--variant=minbase", f"--include={packages}", suite, root)
    run("chroot", root, "useradd", "--create-home", "--shell=/bin/bash", "vagrant")


def own_control_group():
    mount = run("findmnt", "--noheadings", "--first-only", "--types=cgroup2", "--output=TARGET").strip()
    return Path(mount + Path("/proc/self/cgroup").read_text().split("0::")[1].strip())


class Guest:
    def __init__(self, name, root, shares):
        """`shares` maps folders inside to those outside."""
        self.name, self.root, self.shares = name, root, shares
        self.group = own_control_group() / f"anagrammer-test-{root.parent.name}-{name}"
        self.container = None

    def boot(self):
        (self.root / "etc/hostname").write_text(f"{self.name}\n")
        (self.root / "etc/hosts").write_text(f"127.0.0.1 localhost\n127.0.1.1 {self.name}\n")
        self.group.mkdir()
        # The guest's systemd is shown no control group but this new one.
        unshare = "unshare --cgroup --pid --fork --mount-proc --kill-child"
        enter = f'echo 0 >{shlex.quote(str(self.group))}/cgroup.procs && exec {unshare} sh -ec "$0" - "$@"'
        mount = 'mount -t tmpfs none /run; umount -R /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup; exec "$@"'
        nspawn = ["systemd-nspawn", "--boot", "--quiet", "--console=passive", "--register=no", "--keep-unit"]
        nspawn += ["--private-network", "--link-journal=no", "--resolv-conf=off", f"--machine={self.name}"]
        nspawn += [f"--directory={self.root}", f"--bind-ro={CERTIFICATES}:/etc/host-certificates"]
        nspawn += [f"--bind={outside}:{inside}" for inside, outside in self.shares.items()]
        environment = {"PATH": PATH, "SYSTEMD_NSPAWN_UNIFIED_HIERARCHY": "1"}
        self.container = subprocess.Popen(
            ["sh", "-c", enter, mount, *nspawn], env=environment, stdout=subprocess.DEVNULL
        )
        processes = self.group / "payload/init.scope/cgroup.procs"
        self.init = until("systemd starts", lambda: processes.read_text().split())[0]
        until("it has booted", lambda: self.shell("systemctl is-active basic.target systemd-user-sessions"))

    def halt(self):
        if self.container:
            if self.container.poll() is None:
                os.kill(int(self.init), POWER_OFF)
            self.container.wait(timeout=120)
            self.container = None
            for folder, _, _ in os.walk(self.group, topdown=False):
                os.rmdir(folder)

    def command(self, script, user="root", online=False, env=None):
        """`online` keeps our own network, for installing packages. Services never have it."""
        env = {"PATH": PATH, "HOME": "/root", "LANG": "C.UTF-8", **(env or {})}
        if online:
            env |= {
                name: value for name, value in os.environ.items() if name.lower().endswith(("_proxy", "_index_url"))
            }
            env["PIP_CERT"] = "/etc/host-certificates"
        enter = [
            "nsenter",
            f"--target={self.init}",
            "--mount",
            "--pid",
            "--uts",
            "--ipc",
            *([] if online else ["--net"]),
        ]
        shell = ["bash", "-ec", script] if user == "root" else ["runuser", "--login", user, "-c", f"set -e; {script}"]
        return [*enter, "env", "-i", *(f"{name}={value}" for name, value in env.items()), *shell]

    def shell(self, script, status=0, **how):
        return run(*self.command(script, **how), status=status)


def connect(one, other):
    """Join two guests by a link, which each knows as `hostonly`."""
    ends = f"name hostonly netns {one.init} type veth peer name hostonly netns {other.init}"
    run("unshare", "--net", "ip", "link", "add", *ends.split())
