// SPDX-License-Identifier: GPL-2.0
/* Sends from the client of a lane's newest pair to its server. Both complete on one CQ. */

#include <linux/delay.h>
#include <linux/pci.h>
#include <linux/random.h>

#include "kload.h"

#define TRICKLE_POLLS	100

static void prepare(struct lane *lane, unsigned int batch)
{
	u32 key = lane->pd->local_dma_lkey;

	get_random_bytes(lane->buffers->out, batch * MESSAGE_SIZE);
	for (unsigned int i = 0; i < batch; i++) {
		u64 at = lane->dma + i * MESSAGE_SIZE;

		lane->out[i] = (struct ib_sge){ at, MESSAGE_SIZE, key };
		lane->in[i] = (struct ib_sge){ at + offsetof(struct buffers, in), MESSAGE_SIZE, key };
		lane->sends[i] = (struct ib_send_wr){
			.next = i + 1 < batch ? &lane->sends[i + 1] : NULL,
			.sg_list = &lane->out[i],
			.num_sge = 1,
			.opcode = IB_WR_SEND,
		};
		lane->receives[i] = (struct ib_recv_wr){
			.next = i + 1 < batch ? &lane->receives[i + 1] : NULL,
			.sg_list = &lane->in[i],
			.num_sge = 1,
		};
	}
}

static int post(struct lane *lane, struct pair *pair)
{
	return ib_post_recv(pair->server.id->qp, lane->receives, NULL) ?:
	       ib_post_send(pair->client.id->qp, lane->sends, NULL);
}

static int verify(struct lane *lane, unsigned int batch, int completed)
{
	if (completed != 2 * batch)
		return completed < 0 ? completed : -ENODATA;
	while (completed--)
		if (lane->completions[completed].status != IB_WC_SUCCESS)
			return -EIO;
	return memcmp(lane->buffers->in, lane->buffers->out, batch * MESSAGE_SIZE) ? -EILSEQ : 0;
}

/*
 * The emulator has done all that earlier writes ask for when it answers a read.
 * So one poll finds the whole batch, and no waiting is counted.
 */
static void await_adapter(struct lane *lane)
{
	u32 word;

	pci_read_config_dword(to_pci_dev(lane->pd->device->dma_device), PCI_CLASS_REVISION, &word);
}

/* Counts only the three verbs, with interrupts off so that nothing else is counted. */
int traffic_measure(struct lane *lane, unsigned int batch, unsigned int rounds)
{
	struct pair *pair = list_first_entry_or_null(&lane->pairs, struct pair, node);
	int err = 0, completed;
	cycles_t start;

	if (!pair || !batch || batch > MAX_BATCH)
		return -EINVAL;
	for (lane->result = 0; rounds-- && !err; cond_resched()) {
		prepare(lane, batch);

		local_irq_disable();
		start = get_cycles();
		err = post(lane, pair);
		lane->result += get_cycles() - start;
		local_irq_enable();

		await_adapter(lane);

		local_irq_disable();
		start = get_cycles();
		completed = ib_poll_cq(lane->cq, 2 * batch, lane->completions);
		lane->result += get_cycles() - start;
		local_irq_enable();

		err = err ?: verify(lane, batch, completed);
	}
	return err;
}

static int collect(struct lane *lane)
{
	int completed = 0, more;

	for (int polls = 0; polls < TRICKLE_POLLS && completed < 2; polls++) {
		usleep_range(1000, 2000);
		more = ib_poll_cq(lane->cq, 2 - completed, lane->completions + completed);
		if (more < 0)
			return more;
		completed += more;
		/* Arming also tells the adapter the CQ's cidx, which frees the CQEs. */
		ib_req_notify_cq(lane->cq, IB_CQ_NEXT_COMP);
	}
	return completed;
}

void traffic_discard(struct lane *lane)
{
	ib_poll_cq(lane->cq, ARRAY_SIZE(lane->completions), lane->completions);
}

int traffic_trickle(struct lane *lane, unsigned int rounds)
{
	struct pair *pair = list_first_entry_or_null(&lane->pairs, struct pair, node);
	int err = 0;

	if (!pair)
		return -EINVAL;
	/* Discard the CQEs of earlier pairs. */
	traffic_discard(lane);
	while (rounds-- && !err) {
		prepare(lane, 1);
		err = post(lane, pair) ?: verify(lane, 1, collect(lane));
	}
	return err;
}
