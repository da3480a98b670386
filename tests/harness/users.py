"""An ordinary user who exists only for a test. As a program, this runs pytest as such a user, for `make test-rootless`."""

import contextlib
import os
import pwd
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from harness.cluster import ROOT, run
from harness.objects import unique


class User:
    def __init__(self, name, home):
        self.name, self.home, self.entry = name, home, pwd.getpwnam(name)

    def give(self, source, target):
        """Copies a file or tree into the user's home, since root's own folders may be closed to others."""
        path = self.home / target
        path.parent.mkdir(parents=True, exist_ok=True)
        run("cp", "-RL", source, path)
        run("chown", "-R", f"{self.name}:", self.home / Path(target).parts[0])
        return path

    def give_coracle(self, program):
        self.give(program.with_name("coracle-helper"), "build/coracle-helper")
        return self.give(program, "build/coracle")

    def options(self, **env):
        """The arguments of subprocess.run that make a program the user's."""
        env |= {"HOME": str(self.home), "PATH": f"{self.home}/bin:/usr/bin:/bin:/usr/sbin", "LANG": "C.UTF-8"}
        return {"user": self.name, "group": self.entry.pw_gid, "extra_groups": [], "cwd": self.home, "env": env}


@contextlib.contextmanager
def ordinary_user():
    """useradd gives it a range of subordinate ids, and userdel takes that back."""
    name, home = unique("coracle"), Path(tempfile.mkdtemp(prefix="coracle-user-"))
    try:
        run("useradd", "--no-log-init", "--no-create-home", "--user-group", "--home-dir", home, name)
        shutil.chown(home, name, name)
        yield User(name, home)
    finally:
        run("rm", "-rf", "--one-file-system", home)
        run("userdel", "--force", name)


def main():
    if os.geteuid() != 0:
        sys.exit("Only root can make a user. For you, `make test` is already without root.")
    with ordinary_user() as user:
        for name in "tests", "tools", "examples", "docs", "pyproject.toml":
            user.give(ROOT / name, name)
        for name in "kubectl", "helm":
            user.give(shutil.which(name), f"bin/{name}")
        user.give_coracle(ROOT / "build/coracle")
        packages = user.give(sysconfig.get_path("purelib"), "packages")
        (user.home / "tmp").mkdir()
        shutil.chown(user.home / "tmp", user.name)
        command = [Path(sys.executable).resolve(), "-m", "pytest", f"--basetemp={user.home}/tmp", *sys.argv[1:]]
        sys.exit(subprocess.run(command, **user.options(PYTHONPATH=str(packages))).returncode)


if __name__ == "__main__":
    main()
