"""What the Vagrantfile asks of Vagrant."""

import os
import tempfile
import unittest
from pathlib import Path

from vagrantfile import load, machines, with_vagrant


def addresses(cluster):
    return {name: net["ip"] for name, machine in cluster.items() for net in machine["networks"] if "ip" in net}


class Vagrantfile(unittest.TestCase):
    def test_vagrant_finds_it_valid(self):
        self.assertIn("validated successfully", with_vagrant("vagrant", "validate", "--ignore-provider", AGENTS="1"))

    def test_agents_follow_the_master_and_only_ssh_is_forwarded_to_loopback(self):
        cluster = machines(AGENTS="3")
        self.assertEqual(
            addresses(cluster), {"mesos": "10.141.141.10"} | {f"agent{n}": f"10.141.141.1{n}" for n in (1, 2, 3)}
        )
        for machine in cluster.values():
            others = [net for net in machine["networks"] if net["type"] != "private_network"]
            self.assertEqual([(net.get("guest"), net.get("host_ip")) for net in others], [(22, "127.0.0.1")])
            self.assertEqual(machine["folders"], ["/home/vagrant/hostfiles"])
            self.assertEqual(machine["virtualbox"]["errors"], [])

    def test_an_agent_that_exists_is_not_forgotten(self):
        with tempfile.TemporaryDirectory() as data:
            Path(data, "machines/agent2/virtualbox").mkdir(parents=True)
            Path(data, "machines/agent2/virtualbox/id").write_text("made earlier")
            self.assertEqual(list(machines(VAGRANT_DOTFILE_PATH=data)), ["mesos", "agent2"])

    def test_a_box_is_chosen_by_name_or_by_url(self):
        named, located = machines(DEMO_BOX="mine")["mesos"], machines(DEMO_BOX_URL="file:///boxes/noble.box")["mesos"]
        self.assertEqual((named["box"], named["box_url"]), ("mine", None))
        self.assertEqual((located["box"], located["box_url"]), ("anagrammer-noble", ["file:///boxes/noble.box"]))

    def test_bad_settings_are_explained(self):
        for name, value in [
            ("AGENTS", "many"),
            ("AGENTS", "245"),
            ("DEMO_ADDRESS", "10.0.0.1"),
            ("DEMO_ADDRESS", "203.0.113.5"),
        ]:
            self.assertRegex(load(status=1, **{name: value}), rf"\A{name} must be .*, not {value}\.\n\Z")

    def test_only_booting_depends_on_the_host(self):
        with tempfile.TemporaryDirectory() as programs:
            Path(programs, "VBoxManage").write_text("#!/bin/sh\necho 7.0.14r161095\n")
            Path(programs, "VBoxManage").chmod(0o755)
            path = f"{programs}:{os.environ['PATH']}"
            self.assertIn(
                "would refuse the address 172.31.9.10", load("up", status=1, PATH=path, DEMO_ADDRESS="172.31.9.10")
            )
            self.assertIn("mesos", machines("destroy", PATH=path, DEMO_ADDRESS="172.31.9.10"))
            self.assertIn("mesos", machines("up", PATH=path, DEMO_ADDRESS="192.168.56.10"))
