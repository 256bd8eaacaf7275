"""The Vagrantfile's own provisioning steps, run on a master and an agent that stand in for its machines."""

import hashlib
import json
import re
import unittest

from guest import Guest, bootstrap, connect
from support import CHECKOUT, folder_in_memory, package, run, until
from vagrantfile import machines

MASTER, AGENT = "10.77.1.10", "10.77.1.11"  # They exist only in the guests' network namespaces.
SHARE = "/home/vagrant/hostfiles"
PAGE = "<title>Stand-in for the pages of Mesos</title>"


def copy_checkout(folder):
    files = run("git", "ls-files", "--cached", "--others", "--exclude-standard", "-z", cwd=CHECKOUT).split("\0")
    (folder / "target/package").mkdir(parents=True)
    run("cp", "--parents", *(name for name in files if (CHECKOUT / name).is_file()), folder, cwd=CHECKOUT)
    run("cp", package("*.deb"), folder / "target/package")
    run("chown", "-R", "1000:1000", folder)


def make_source_release(checkout):
    """Return the settings that name an archive with the layout of Apache's."""
    pages = checkout / "target/mesos-1.11.0/src/webui"
    pages.mkdir(parents=True)
    (pages / "index.html").write_text(PAGE)
    run("tar", "-czf", "mesos.tar.gz", "mesos-1.11.0", cwd=checkout / "target")
    checksum = hashlib.sha256((checkout / "target/mesos.tar.gz").read_bytes()).hexdigest()
    return {"MESOS_SOURCE_URL": f"file://{SHARE}/target/mesos.tar.gz", "MESOS_SOURCE_SHA256": checksum}


def provision(guest, steps):
    return "".join(guest.shell(step["command"], env=step["env"], online=not step["always"]) for step in steps)


def add_addresses():
    connect(master, agent)
    for guest, address in (master, MASTER), (agent, AGENT):
        guest.shell(f"ip address add {address}/24 dev hostonly; ip link set hostonly up")


def setUpModule():
    global master, agent, steps, checkout, greeting
    scratch = folder_in_memory()
    checkout = scratch / "checkout"
    copy_checkout(checkout)
    cluster = machines(AGENTS="1", DEMO_ADDRESS=MASTER, **make_source_release(checkout))
    master, agent = (Guest(name, scratch / name, {SHARE: checkout}) for name in cluster)
    steps = {master: cluster["mesos"]["steps"], agent: cluster["agent1"]["steps"]}
    unittest.addModuleCleanup(master.halt)
    unittest.addModuleCleanup(agent.halt)

    # The steps that install the same on both take minutes, so the agent's disk is a copy from after them.
    bootstrap("bookworm", master.root)
    master.boot()
    provision(master, [step for step in steps[agent] if not step["always"]])
    run("cp", "-a", master.root, agent.root)
    agent.boot()
    add_addresses()
    greeting = provision(master, steps[master])
    provision(agent, steps[agent])


def as_vagrant(script, **options):
    return master.shell(script, user="vagrant", **options)


def get(url, *options):
    """Fetch from across the host-only network, as the browser does."""
    return agent.shell(f"curl --silent --show-error --fail {url} {' '.join(options)}")


def listeners(guest):
    return {line.split()[4] for line in guest.shell("ss --no-header --listening --tcp --udp --numeric").splitlines()}


def run_on(address):
    submit = f"anagrammer submit --constraint hostname={address} -- sh -c 'echo $(whoami)@$(uname -n)'"
    job = as_vagrant(f"{submit} 2>/dev/null").strip()
    return as_vagrant(f"timeout 90 anagrammer wait {job} >/dev/null 2>&1; anagrammer logs {job}").strip()


class Cluster(unittest.TestCase):
    def test_the_first_crawl_writes_its_graph_into_the_checkout(self):
        as_vagrant("cd hostfiles; anagrammer word 127.0.1.1:5050 42")
        self.assertIn("a unit of language", (checkout / "result.dot").read_text().replace("\\n", " "))

    def test_the_banners_commands_and_link_work(self):
        banner = as_vagrant("bash --login -i -c true")
        commands = re.findall(r"^  ((?:cd|less|anagrammer) .*)$", banner, re.MULTILINE)
        self.assertRegex(as_vagrant("\n".join([*commands, "anagrammer cancel last"])), r'"word" -[->] "sword"')
        link, token = re.search(r"(http://\S+/)#token=(\S+)", banner).groups()
        self.assertIn(f"{link}#token={token}", greeting)
        self.assertIn("sleep", get(f"{link}api/v1/jobs", f"--oauth2-bearer {token}"))

    def test_mesos_shows_its_pages_and_both_agents(self):
        self.assertEqual(get(f"http://{MASTER}:5050/"), PAGE)
        agents = json.loads(get(f"http://{MASTER}:5050/slaves"))["slaves"]
        self.assertEqual({each["hostname"] for each in agents if each["active"]}, {MASTER, AGENT})

    def test_jobs_run_on_each_machine(self):
        self.assertEqual([run_on(MASTER), run_on(AGENT)], ["vagrant@mesos", "vagrant@agent1"])

    def test_video_dita_and_drawing_have_their_programs(self):
        on_mesos = "--master 127.0.1.1:5050"
        as_vagrant(f"hostfiles/examples/video.sh {on_mesos}; ls shots/*.html")
        as_vagrant(f"anagrammer dita hostfiles/examples/guide/guide.ditamap --transtype xhtml --output site {on_mesos}")
        self.assertIn("<html", as_vagrant("cat site/topics/idea.html"))
        self.assertIn("silent", as_vagrant("anagrammer listen -o listen.svg >/dev/null 2>&1; cat listen.svg"))

    def test_nothing_listens_beyond_loopback_and_the_host_only_network(self):
        loopback = {"127.0.0.1:5050", "127.0.1.1:5050", "127.0.0.1:8082"}
        self.assertEqual(listeners(master) - loopback, {f"{MASTER}:{port}" for port in (5050, 5051, 8082)})
        self.assertEqual(listeners(agent), {f"{AGENT}:5051"})

    def test_provisioning_again_leaves_mesos_running(self):
        processes = "systemctl show --property=MainPID mesos-master mesos-agent"
        before = master.shell(processes)
        provision(master, steps[master])
        self.assertEqual(master.shell(processes), before)
        self.assertEqual(run_on(MASTER), "vagrant@mesos")

    def test_pages_with_another_checksum_are_refused(self):
        source = {**steps[master][0]["env"], "MESOS_SOURCE_SHA256": "0" * 64}
        said = master.shell(f"{SHARE}/tools/mesos/pages /srv/pages", env=source, status=1)
        self.assertIn("does not have the checksum", said)
        self.assertEqual(master.shell("ls /srv"), "")

    def test_the_cluster_and_its_jobs_return_after_a_halt(self):
        as_vagrant("anagrammer submit --wait --name before-the-halt -- echo kept")
        agent.shell("ip link delete hostonly")
        master.halt()
        master.boot()
        retries = "systemctl show --value --property=NRestarts anagrammer"
        until(
            "the server has tried to start", lambda: int(master.shell(retries)) or "0.0.0.0:8082" in listeners(master)
        )
        self.assertEqual(listeners(master), {"127.0.0.1:5050", "127.0.1.1:5050"})

        add_addresses()
        provision(master, [step for step in steps[master] if step["always"]])
        self.assertEqual(as_vagrant("anagrammer logs before-the-halt"), "kept\n")
        self.assertEqual([run_on(MASTER), run_on(AGENT)], ["vagrant@mesos", "vagrant@agent1"])
