"""Reads the Vagrantfile through Vagrant itself, with no network and away from the user's own machines."""

import json
import os
import tempfile
from pathlib import Path

from support import CHECKOUT, run


def with_vagrant(*command, status=0, **settings):
    with tempfile.TemporaryDirectory() as scratch:
        env = {"PATH": os.environ["PATH"], "HOME": scratch, "VAGRANT_DOTFILE_PATH": f"{scratch}/machines"}
        env |= {"VAGRANT_CHECKPOINT_DISABLE": "1", "VAGRANT_NO_PLUGINS": "1", **settings}
        return run("unshare", "--net", *command, status=status, env=env, cwd=CHECKOUT)


def load(*vagrant_arguments, **settings):
    return with_vagrant("ruby", Path(__file__).with_name("machines.rb"), *vagrant_arguments, **settings)


def machines(*vagrant_arguments, **settings):
    return json.loads(load(*vagrant_arguments, **settings))
