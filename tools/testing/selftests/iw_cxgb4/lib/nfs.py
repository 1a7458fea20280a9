# SPDX-License-Identifier: GPL-2.0
"""An NFS server on a tmpfs, and a mount of it over RDMA. The debug kernel has no NFS."""

from . import programs
from .util import IPV4, cleanup, run, write

PORT = 20049
EXPORT, MOUNT = "/tmp/export", "/tmp/mount"


def serve() -> None:
    """Until the case ends."""
    run("modprobe", "-a", "nfsd", "rpcrdma", "nfsv4")
    run("mount", "-t", "nfsd", "nfsd", "/proc/fs/nfsd")
    cleanup.callback(run, "umount", "/proc/fs/nfsd")
    run("mount", "--mkdir", "-t", "tmpfs", "export", EXPORT)
    cleanup.callback(run, "umount", "--lazy", EXPORT)
    run("exportfs", "-o", "rw,fsid=0,insecure,no_root_squash,no_subtree_check", f"*:{EXPORT}")
    programs.Background("rpc.mountd", "--foreground", "--no-nfs-version", 3)
    write("/proc/fs/nfsd/versions", "-3 +4")
    write("/proc/fs/nfsd/nfsv4gracetime", 10)
    write("/proc/fs/nfsd/portlist", f"rdma {PORT}")
    write("/proc/fs/nfsd/threads", 4)
    cleanup.callback(write, "/proc/fs/nfsd/threads", 0)


def mount() -> None:
    options = f"vers=4.2,proto=rdma,port={PORT}"
    run("mount", "--mkdir", "-t", "nfs", "-o", options, f"{IPV4[0]}:/", MOUNT)
