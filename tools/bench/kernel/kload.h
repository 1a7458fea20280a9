/* SPDX-License-Identifier: GPL-2.0 */
#ifndef KLOAD_H
#define KLOAD_H

#include <linux/debugfs.h>
#include <rdma/ib_verbs.h>
#include <rdma/rdma_cm.h>

#define MAX_BATCH	16
#define MESSAGE_SIZE	64

struct lane;

/* One end of a connection. */
struct end {
	struct lane *lane;
	struct rdma_cm_id *id;
	/* A bit for each kind of rdma_cm event that it has had. */
	unsigned long events;
};

struct pair {
	struct list_head node;
	struct end client, server;
};

/* The messages of one batch, at both ends. */
struct buffers {
	u8 out[MAX_BATCH][MESSAGE_SIZE];
	u8 in[MAX_BATCH][MESSAGE_SIZE];
};

/* A listener, and the connections that one open file makes to it, one at a time. */
struct lane {
	/* Serialises the commands. */
	struct mutex lock;
	struct sockaddr_storage address;
	struct rdma_cm_id *listener;
	/* The end that gets the next request. Claim it with xchg(..., NULL). */
	struct end *expectant;
	wait_queue_head_t news;
	struct list_head pairs;

	struct ib_pd *pd;
	struct ib_cq *cq;
	struct buffers *buffers;
	dma_addr_t dma;
	/* Room for the requests and completions of one batch. */
	struct ib_sge out[MAX_BATCH], in[MAX_BATCH];
	struct ib_send_wr sends[MAX_BATCH];
	struct ib_recv_wr receives[MAX_BATCH];
	struct ib_wc completions[2 * MAX_BATCH];

	/* What a read of the file gives. */
	u64 result;
};

int lane_listen(struct lane *lane, const char *address, const char *port);
void lane_stop(struct lane *lane);
int pair_open(struct lane *lane);
int pair_close(struct lane *lane);

int traffic_measure(struct lane *lane, unsigned int batch, unsigned int rounds);
void traffic_discard(struct lane *lane);
int traffic_trickle(struct lane *lane, unsigned int rounds);

int clock_start(void);
void clock_stop(void);
u64 clock_busy(void);
u64 clock_known_loop(unsigned int turns);

void watch_init(struct dentry *directory);
int watch_start(unsigned int period, bool stacks);
u64 watch_stop(void);
void watch_exit(void);

#endif
