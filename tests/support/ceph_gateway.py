"""The smallest Ceph that serves S3: one monitor, one store in memory and the gateway, all on loopback."""

import socket
import subprocess
import time
import uuid
from contextlib import ExitStack, contextmanager

from support.http_servers import free_port

PROGRAMS = "ceph", "ceph-mon", "ceph-osd", "monmaptool", "radosgw", "radosgw-admin"
_SETTINGS = """
[global]
fsid = {cluster}
mon host = {monitor}
public addr = 127.0.0.1
cluster addr = 127.0.0.1
auth cluster required = none
auth service required = none
auth client required = none
ms mon client mode = crc
run dir = {folder}
admin socket =
log file = {folder}/$name.log
mon cluster log file = {folder}/cluster.log
mon data = {folder}/mon
mon data avail crit = 0
paxos propose interval = 0.01
osd data = {folder}/osd
osd objectstore = memstore
osd pool default size = 1
osd pool default pg num = 1
osd pool default pgp num = 1
osd crush chooseleaf type = 0
rgw data = {folder}
rgw frontends = beast endpoint=127.0.0.1:{port}
rgw thread pool size = 16
"""


@contextmanager
def serving(folder, key, secret):
    cluster, store, port, monitor = uuid.uuid4(), uuid.uuid4(), free_port(), f"[v2:127.0.0.1:{free_port()}]"
    settings = folder / "ceph.conf"
    settings.write_text(_SETTINGS.format(cluster=cluster, monitor=monitor, folder=folder, port=port))
    (folder / "osd").mkdir()

    def command(line):
        program, *arguments = line.split()
        return [program, "--conf", settings, *arguments]

    def run(line):
        done = subprocess.run(command(line), cwd=folder, capture_output=True, timeout=120)
        assert done.returncode == 0, done.stderr

    with ExitStack() as stack:

        def start(line):
            process = stack.enter_context(subprocess.Popen(command(line), stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        run(f"monmaptool --create --fsid {cluster} --addv a {monitor} monmap")
        run("ceph-mon --mkfs --id a --monmap monmap")
        start("ceph-mon -f --id a")
        run(f"ceph osd new {store}")
        run(f"ceph-osd --mkfs --id 0 --osd-uuid {store}")
        start("ceph-osd -f --id 0")
        run(f"radosgw-admin user create --uid test --display-name test --access-key {key} --secret {secret}")
        gateway = start("radosgw -f")
        while True:
            assert gateway.poll() is None, f"the gateway has ended; its log is in {folder}"
            with socket.socket() as attempt:
                if attempt.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"
