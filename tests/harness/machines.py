"""Several machines on this one: network namespaces on a bridge, which is in a namespace too."""

import contextlib
import ctypes
import http.client
import json
import os
import ssl
import subprocess

from harness.cluster import Cluster, Coracle, run
from harness.wait import wait_until

CLONE_NEWNET = 0x40000000


class Namespace:
    """A new network namespace, held by a process that ends with us."""

    def __init__(self):
        command = ["unshare", "--net", "sh", "-c", "ip link set lo up; echo; exec cat"]
        self.holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.holder.stdout.readline(), "cannot make a network namespace"
        self.path = f"/proc/{self.holder.pid}/ns/net"
        self.enter = ["nsenter", f"--net={self.path}"]

    def ip(self, *lines):
        run(*self.enter, "ip", "-batch", "-", stdin="\n".join(lines) + "\n")

    def close(self):
        self.holder.communicate()


class Machine(Coracle):
    """A machine at `address`, with a CORACLE_HOME of its own. Its cluster is called `default`."""

    def __init__(self, lan, number):
        super().__init__(lan.program)
        self.lan, self.name, self.address = lan, f"m{number}", f"192.0.2.{number}"
        self.url, self.namespace = f"https://{self.address}:6443", Namespace()
        lan.switch.ip(
            f"link add {self.name} type veth peer name eth0 netns {self.namespace.holder.pid}",
            f"link set {self.name} master switch up",
        )
        self.namespace.ip(f"address add {self.address}/24 dev eth0", "link set eth0 up")

    def run(self, *args, check=False, env=None, **options):
        return run(*self.namespace.enter, self.program, *args, check=check, env=self.env | (env or {}), **options)

    def serve(self, *args):
        self("up", "--offline", "--listen", self.address, *args)

    def try_join(self, server, *args, token=None):
        token = token or server("token", *["--server"] * ("--server" in args))
        return self.run("join", server.url, "--token-file=-", "--name", self.name, "--offline", *args, stdin=token)

    def join(self, server, *args):
        result = self.try_join(server, *args)
        assert result.returncode == 0, result.stderr

    def cluster(self):
        """The cluster through this server's outside address."""
        path = self.folder / "outside.kubeconfig"
        path.write_text(self("kubeconfig").replace("127.0.0.1", self.address))
        return Cluster(path)

    def identity(self):
        return json.loads((self.home / "clusters/default/identity.json").read_text())

    def kill_server(self):
        os.kill(self.list()[0]["pid"], 9)
        wait_until(lambda: self.list()[0]["state"] == "stopped")

    def plug(self, plugged):
        self.lan.switch.ip(f"link set {self.name} {'master switch' if plugged else 'nomaster'}")


class Lan:
    """192.0.2.0/24. Inside `with Lan(...)` the calling thread is on it, at 192.0.2.100."""

    def __init__(self, program):
        self.program, self.machines, self.members = program, [], []
        self.switch = Namespace()
        self.switch.ip("link add switch type bridge", "address add 192.0.2.100/24 dev switch", "link set switch up")

    def machine(self):
        self.machines.append(Machine(self, len(self.machines) + 1))
        return self.machines[-1]

    def __enter__(self):
        self.outside = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        with open(self.switch.path) as file:
            assert ctypes.CDLL(None).setns(file.fileno(), CLONE_NEWNET) == 0
        return self

    def __exit__(self, *error):
        assert ctypes.CDLL(None).setns(self.outside, CLONE_NEWNET) == 0
        os.close(self.outside)
        for member in self.members:
            member.kill()
        for machine in self.machines:
            if log := machine.run("logs").stdout:
                print(f"--- {machine.name}\n{log[-3000:]}")
            machine.close()
            machine.namespace.close()
        self.switch.close()

    def etcd(self, machines, certificate):
        """Starts a member on each machine, with TLS both ways. Returns the options of `up` that use them."""
        peers = ",".join(f"{m.name}=http://{m.address}:2380" for m in machines)
        self.members = [Member(machine, peers, certificate) for machine in machines]
        for member in self.members:
            wait_until(member.is_healthy)
        urls = ",".join(member.url for member in self.members)
        cert, key = certificate.cert, certificate.key
        return ["--etcd", urls, "--etcd-ca", cert, "--etcd-cert", cert, "--etcd-key", key]


class Member:
    def __init__(self, machine, peers, certificate):
        self.url, self.certificate = f"https://{machine.address}:2379", certificate
        peer = f"http://{machine.address}:2380"
        self.command = [
            *machine.namespace.enter,
            "etcd",
            f"--name={machine.name}",
            f"--data-dir={machine.folder}/etcd",
            f"--initial-cluster={peers}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--cert-file={certificate.cert}",
            f"--key-file={certificate.key}",
            f"--trusted-ca-file={certificate.cert}",
            "--client-cert-auth",
        ]
        self.start()

    def start(self):
        self.process = subprocess.Popen(self.command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def is_healthy(self):
        tls = ssl.create_default_context(cafile=self.certificate.cert)
        tls.load_cert_chain(self.certificate.cert, self.certificate.key)
        connection = http.client.HTTPSConnection(self.url.removeprefix("https://"), context=tls, timeout=2)
        with contextlib.closing(connection), contextlib.suppress(OSError):
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        return False
