# SPDX-License-Identifier: GPL-2.0
"""What the iw_cxgb4 selftests share.

ktap      declares cases, runs each in a process of its own, prints the results
host      a real adapter in place of the emulated one
util      checks, waiting, commands and the guest's settings
cm        a scriptable librdmacm client and server
adapter   the emulator: t4ctl and the message trace
forge     messages and frames for the emulator to deliver
network   cables, neighbours, routes, VLANs, VRFs and namespaces
sharing   the host's TCP sockets on the ports of RDMA listeners
driver    the module: debugfs, tracepoints and parameters
c4iwstat  its JSON, its verdict and its metrics
states    calls of the driver's state_change handler, as cxgb4 would make them
kernel    the kernel's log and fault injection
verbs     QPs of a kernel or a user consumer, on kernel_verbs, user_verbs and work
abi       the structures of libibverbs and librdmacm
commands  raw uverbs commands
queues    the driver's view of its QPs, and what each chip can do
mpa       a scripted MPA peer on the wire
wire      programs at both ends of the wire, and its capture
stations  two guests on one wire
compare   the messages of both drivers
nvme      an NVMe target and host
nfs       an NFS server and client
lio       the kernel's SCSI target
iser      an iSER target and initiator
memory    memory on base pages or on huge ones
load      many connections, from the programs of tools/bench
siege     forged CPLs, sent to endpoints and QPs that are held in each state
mpi       an MPI job with verified data
workload  seeded scripts of an application, run on both drivers
differences  cases that expect one thing of the C driver, and another of ours
reckless  threads that misuse one process's verbs at random
programs  stock clients and servers, such as rping
"""
