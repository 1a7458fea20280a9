// SPDX-License-Identifier: GPL-2.0
/*
 * usage: cmload ADDRESS PORT THREADS
 *
 * Makes connections through the adapter's loopback, with a QP at each end. Each
 * thread listens on a port of its own, from PORT on, and drives both ends of its
 * connections. The commands come on standard input, and the threads share N:
 *
 *   open N    connect N more pairs
 *   close N   close the newest N
 *   cycle N   open one and close it, N times
 *   time N    the first thread does that N times alone, while the others open
 *             1,000 pairs and close them, over and over
 *
 * Each is answered with "ok", after which "time" gives the nanoseconds from each
 * connect to its established event, or with "failed", the call or event, and
 * an errno.
 */

#include <err.h>
#include <errno.h>
#include <netdb.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <rdma/rdma_cma.h>

#define MAX_THREADS	64
#define CROWD		1000
#define PATIENCE_MS	60000

struct pair {
	struct pair *older;
	struct rdma_cm_id *client, *server;
};

struct lane {
	pthread_t thread;
	struct addrinfo *address;
	struct rdma_event_channel *channel;
	struct rdma_cm_id *listener;
	struct ibv_cq *cq;
	struct pair *newest;
	/* The command, and why it has failed. */
	int (*step)(struct lane *lane);
	int count;
	const char *failure;
	int error;
	/* When the newest pair was asked to connect, and when its client was told that it had. */
	long long asked, connected;
};

/* The results of "time", and how many are still to come. */
static long long *times;
static atomic_int times_left;

static long long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static int fail(struct lane *lane, const char *what, int error)
{
	lane->failure = what;
	lane->error = error;
	return -1;
}

static int check(struct lane *lane, const char *call, int result)
{
	return result ? fail(lane, call, errno) : 0;
}

/* Takes the next event, which must be of that type. */
static int expect(struct lane *lane, enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;
	int result = 0;

	if (check(lane, "get_cm_event", rdma_get_cm_event(lane->channel, &event)))
		return -1;
	if (event->event != type || event->status)
		result = fail(lane, rdma_event_str(event->event), -event->status);
	else if (type == RDMA_CM_EVENT_CONNECT_REQUEST)
		lane->newest->server = event->id;
	else if (type == RDMA_CM_EVENT_ESTABLISHED && times && event->id == lane->newest->client)
		lane->connected = now();
	rdma_ack_cm_event(event);
	return result;
}

static int create_qp(struct lane *lane, struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr attr = {
		.send_cq = lane->cq,
		.recv_cq = lane->cq,
		.cap = { 4, 4, 1, 1, 0 },
		.qp_type = IBV_QPT_RC,
	};

	return check(lane, "create_qp", rdma_create_qp(id, NULL, &attr));
}

static void destroy_end(struct rdma_cm_id *id)
{
	if (id && id->qp)
		rdma_destroy_qp(id);
	if (id)
		rdma_destroy_id(id);
}

static void destroy_newest(struct lane *lane)
{
	struct pair *pair = lane->newest;

	destroy_end(pair->client);
	destroy_end(pair->server);
	lane->newest = pair->older;
	free(pair);
}

static int ask(struct lane *lane, struct rdma_cm_id *id, struct rdma_conn_param *param)
{
	if (times)
		lane->asked = now();
	return check(lane, "connect", rdma_connect(id, param));
}

static int connect_pair(struct lane *lane, struct pair *pair)
{
	struct rdma_conn_param param = { .responder_resources = 1, .initiator_depth = 1 };

	return check(lane, "create_id",
		     rdma_create_id(lane->channel, &pair->client, NULL, RDMA_PS_TCP)) ||
	       check(lane, "resolve_addr",
		     rdma_resolve_addr(pair->client, NULL, lane->address->ai_addr, PATIENCE_MS)) ||
	       expect(lane, RDMA_CM_EVENT_ADDR_RESOLVED) ||
	       check(lane, "resolve_route", rdma_resolve_route(pair->client, PATIENCE_MS)) ||
	       expect(lane, RDMA_CM_EVENT_ROUTE_RESOLVED) ||
	       create_qp(lane, pair->client) ||
	       ask(lane, pair->client, &param) ||
	       expect(lane, RDMA_CM_EVENT_CONNECT_REQUEST) ||
	       create_qp(lane, pair->server) ||
	       check(lane, "accept", rdma_accept(pair->server, &param)) ||
	       expect(lane, RDMA_CM_EVENT_ESTABLISHED) ||
	       expect(lane, RDMA_CM_EVENT_ESTABLISHED);
}

static int open_pair(struct lane *lane)
{
	struct pair *pair = calloc(1, sizeof(*pair));

	if (!pair)
		return fail(lane, "calloc", ENOMEM);
	pair->older = lane->newest;
	lane->newest = pair;
	if (!connect_pair(lane, pair))
		return 0;
	destroy_newest(lane);
	return -1;
}

static int close_pair(struct lane *lane)
{
	int result;

	if (!lane->newest)
		return fail(lane, "close", ENOENT);
	result = check(lane, "disconnect", rdma_disconnect(lane->newest->client)) ||
		 expect(lane, RDMA_CM_EVENT_DISCONNECTED) ||
		 expect(lane, RDMA_CM_EVENT_DISCONNECTED);
	destroy_newest(lane);
	return result;
}

static int cycle(struct lane *lane)
{
	return open_pair(lane) || close_pair(lane);
}

static int timed_cycle(struct lane *lane)
{
	int result = cycle(lane);

	times[lane->count] = lane->connected - lane->asked;
	times_left = result ? 0 : lane->count;
	return result;
}

/* Opens the lane's share of the crowd and closes it again, until the timing is over. */
static int churn(struct lane *lane)
{
	int share = lane->count + 1, open = 0;

	lane->count = 0;
	while (times_left) {
		for (; open < share && times_left; open++)
			if (open_pair(lane))
				return -1;
		for (; open; open--)
			if (close_pair(lane))
				return -1;
	}
	return 0;
}

static void *work(void *argument)
{
	struct lane *lane = argument;

	while (lane->count-- && !lane->step(lane))
		;
	return NULL;
}

static void start_lane(struct lane *lane, const char *address, int port)
{
	struct addrinfo hints = { .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV };
	char service[12];

	snprintf(service, sizeof(service), "%d", port);
	if (getaddrinfo(address, service, &hints, &lane->address))
		errx(1, "%s is not an address", address);
	lane->channel = rdma_create_event_channel();
	if (!lane->channel || rdma_create_id(lane->channel, &lane->listener, NULL, RDMA_PS_TCP) ||
	    rdma_bind_addr(lane->listener, lane->address->ai_addr) ||
	    !lane->listener->verbs || rdma_listen(lane->listener, 16))
		err(1, "cannot listen on port %d", port);
	lane->cq = ibv_create_cq(lane->listener->verbs, 16, NULL, NULL, 0);
	if (!lane->cq)
		err(1, "cannot create a CQ");
}

static void run(struct lane *lanes, int threads, int (*step)(struct lane *), int count)
{
	struct lane *failed = NULL;

	for (int i = 0; i < threads; i++) {
		lanes[i].step = step;
		lanes[i].count = count / threads + (i < count % threads);
		if (step == timed_cycle) {
			lanes[i].step = i ? churn : timed_cycle;
			lanes[i].count = i ? (CROWD + threads - 2) / (threads - 1) : count;
		}
		lanes[i].failure = NULL;
		if (pthread_create(&lanes[i].thread, NULL, work, &lanes[i]))
			errx(1, "cannot start a thread");
	}
	for (int i = 0; i < threads; i++) {
		pthread_join(lanes[i].thread, NULL);
		if (lanes[i].failure)
			failed = &lanes[i];
	}
	if (failed) {
		printf("failed %s %d", failed->failure, failed->error);
	} else {
		printf("ok");
		for (int i = 0; times && i < count; i++)
			printf(" %lld", times[i]);
	}
	putchar('\n');
	fflush(stdout);
}

static void run_timed(struct lane *lanes, int threads, int count)
{
	times = calloc(count + 1, sizeof(*times));
	if (!times)
		err(1, "cannot keep %d times", count);
	times_left = count;
	run(lanes, threads, timed_cycle, count);
	free(times);
	times = NULL;
}

int main(int argc, char **argv)
{
	static struct lane lanes[MAX_THREADS];
	int threads = argc == 4 ? atoi(argv[3]) : 0, count;
	char command[8];

	if (threads < 1 || threads > MAX_THREADS)
		errx(2, "usage: cmload ADDRESS PORT THREADS");
	for (int i = 0; i < threads; i++)
		start_lane(&lanes[i], argv[1], atoi(argv[2]) + i);

	while (scanf("%7s %d", command, &count) == 2 && count >= 0) {
		if (!strcmp(command, "open"))
			run(lanes, threads, open_pair, count);
		else if (!strcmp(command, "close"))
			run(lanes, threads, close_pair, count);
		else if (!strcmp(command, "cycle"))
			run(lanes, threads, cycle, count);
		else if (!strcmp(command, "time"))
			run_timed(lanes, threads, count);
		else
			errx(2, "there is no command %s", command);
	}
	return 0;
}
