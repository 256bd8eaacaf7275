"""The packages on Debian 11, whose C library is older than the one that they are built with."""

import unittest

from guest import BOX_PACKAGES, Guest, bootstrap
from support import folder_in_memory, package, run, until

SERVICES = "anagrammer.service anagrammer-worker.service"


def setUpModule():
    global old
    scratch = folder_in_memory()
    old = Guest("old", scratch / "old", {})
    bootstrap("bullseye", old.root, f"{BOX_PACKAGES},libnss-myhostname,libnss-systemd")
    run("cp", package("*.deb"), package("*.tar.gz"), old.root / "srv")
    unittest.addModuleCleanup(old.halt)
    old.boot()


class Packages(unittest.TestCase):
    def assert_installed_under(self, prefix):
        self.assertEqual(old.shell("command -v anagrammer"), f"{prefix}/bin/anagrammer\n")
        self.assertIn('"silent"', old.shell("anagrammer listen; cat result.dot; rm result.dot", user="vagrant"))
        self.assertIn("capacity", old.shell(f"zcat {prefix}/share/man/man1/anagrammer-worker.1.gz"))
        completions = f"source {prefix}/share/bash-completion/completions/anagrammer; complete -p anagrammer"
        self.assertIn("_anagrammer", old.shell(completions))
        old.shell(f"cd {prefix}/share/doc/anagrammer; ls LICENSE NOTICE.md licenses/{{SCOWL,WordNet,linked}}.txt")

    def assert_a_private_home_stays_private(self):
        """The server is another user's, so the job gets only the files and variables that it declares."""
        address, token = (old.shell(f"cat /var/lib/anagrammer/{name}").strip() for name in ("address", "token"))
        script = f"""
            chmod 700 ~; umask 077; cd "$(mktemp -d -p ~)"; echo declared >note
            export ANAGRAMMER_URL={address} ANAGRAMMER_TOKEN={token} PRIVATE=undeclared
            timeout 60 anagrammer submit --wait --in note -- sh -c 'whoami; env; cp note copy'
            anagrammer logs last; anagrammer fetch last; cat copy
        """
        output = old.shell(script, user="vagrant")
        self.assertRegex(output, r"(?m)^anagrammer$")
        self.assertTrue(output.endswith("\ndeclared\n"), output)
        for private in ["undeclared", "/home/vagrant", token]:
            self.assertNotIn(private, output.split("\nanagrammer\n", 1)[-1])
        self.assertNotIn(token, old.shell("journalctl --unit=anagrammer"))

    def assert_the_services_run_a_job(self):
        ask = "ANAGRAMMER_STATE=/var/lib/anagrammer timeout 60 anagrammer"
        old.shell("systemctl enable --now anagrammer")
        until("the server answers", lambda: old.shell(f"{ask} jobs"))
        self.assert_a_private_home_stays_private()

        old.shell("echo 'OPTIONS=--capacity 0' >>/etc/anagrammer/server.env; systemctl restart anagrammer")
        until("the server answers again", lambda: old.shell(f"{ask} jobs"))
        token = old.shell(f"{ask} token create packaged --worker").strip()
        old.shell(f"""
            echo "ANAGRAMMER_TOKEN={token}" >>/etc/anagrammer/worker.env
            systemctl enable --now anagrammer-worker
        """)
        old.shell(f"cd /root; {ask} submit --wait -- sh -c 'whoami; cat /proc/self/cgroup; env'")
        output = old.shell(f"{ask} logs last")
        self.assertRegex(output, r"(?s)\Aanagrammer\n.*anagrammer-worker.service")
        self.assertNotIn(token, output)

    def test_the_deb_installs_upgrades_and_goes(self):
        old.shell("dpkg --install /srv/*.deb")
        self.assert_installed_under("/usr")
        self.assertEqual(old.shell(f"systemctl is-enabled {SERVICES}", status=1), "disabled\ndisabled\n")
        self.assertEqual(old.shell("stat --format=%a /etc/anagrammer/*"), "600\n600\n")
        self.assert_the_services_run_a_job()

        server = "systemctl show --value --property=MainPID anagrammer"
        before = old.shell(server)
        old.shell("dpkg --install /srv/*.deb; grep -x 'OPTIONS=--capacity 0' /etc/anagrammer/server.env")
        self.assertNotIn(old.shell(server), [before, "0\n"])

        old.shell("dpkg --purge anagrammer")
        self.assertEqual(old.shell(server), "0\n")
        self.assertEqual(old.shell("find /etc /usr -name '*anagrammer*'"), "")
        old.shell("test -s /var/lib/anagrammer/token; rm -r /var/lib/anagrammer*; userdel anagrammer")

    def test_the_old_systems_name_plugins_are_not_loaded(self):
        old.shell("grep '^hosts:.*myhostname' /etc/nsswitch.conf; grep '^passwd:.*systemd' /etc/nsswitch.conf")
        old.shell("tar -xf /srv/*.tar.gz -C /opt --strip-components=1")
        self.assertIn("nowhere.invalid", old.shell("/opt/bin/anagrammer listen nowhere.invalid:5050", status=1))
        nameless = "cd /tmp; setpriv --reuid=4321 /opt/bin/anagrammer listen localhost:5050 || echo status $?"
        self.assertRegex(old.shell(nameless), r"(?s)--user.*status [12]\n")

    def test_the_tarball_works_under_usr_local(self):
        old.shell("""
            tar -xf /srv/*.tar.gz -C /usr/local --strip-components=1 --no-overwrite-dir
            install -Dm600 -t /etc/anagrammer /usr/local/share/doc/anagrammer/settings/*
            systemd-sysusers
        """)
        self.assert_installed_under("/usr/local")
        self.assert_the_services_run_a_job()
