// SPDX-License-Identifier: GPL-2.0
/* What the cxgb4 abstraction needs for attaching, sending and receiving. */

/*
 * Wrappers of what cxgb4 offers to every ULD, for rust/cxgb4. They take no
 * lock, and run in their caller's context. What reaches into cxgb4's private
 * state is in offload.c.
 */

/*
 * Rust cannot define a variadic function, nor one whose type for CFI names an
 * enum of C's. So cxgb4 calls these two C functions, which call Rust.
 */
int (*c4_uld_control_target)(void *handle, unsigned int control);
int (*c4_uld_state_change_target)(void *handle, unsigned int state);

static int c4_uld_control(void *handle, enum cxgb4_control control, ...)
{
	return c4_uld_control_target(handle, control);
}

static int c4_uld_state_change(void *handle, enum cxgb4_state state)
{
	return c4_uld_state_change_target(handle, state);
}

void c4_helper_uld_info_set_forwarded(struct cxgb4_uld_info *info)
{
	info->control = c4_uld_control;
	info->state_change = c4_uld_state_change;
}

bool c4_helper_pkt_gl_is_notification(const struct pkt_gl *gl)
{
	return gl == CXGB4_MSG_AN;
}

const void *c4_helper_page_frag_address(const struct page_frag *frag)
{
	return page_address(frag->page) + frag->offset;
}

void c4_helper_page_frag_put(const struct page_frag *frag)
{
	put_page(frag->page);
}

/* With its control block zeroed, the skb has no handler for ARP failures. */
struct sk_buff *c4_helper_alloc_request(unsigned int size, gfp_t gfp)
{
	return alloc_skb(size, gfp);
}

/*
 * cxgb4 copies the bytes before the transport header, makes a gather list of
 * the rest, and keeps their DMA address at the start of the skb's head.
 */
struct sk_buff *c4_helper_alloc_payload_request(u16 size, gfp_t gfp)
{
	struct sk_buff *skb = alloc_skb(sizeof(dma_addr_t) + size, gfp);

	if (skb) {
		skb_reserve(skb, sizeof(dma_addr_t));
		skb_set_transport_header(skb, sizeof(struct work_request_hdr));
	}
	return skb;
}

/*
 * Empties the skb and takes a second reference to it. Returns false if the
 * previous second reference has not been dropped yet.
 */
bool c4_helper_lend_request(struct sk_buff *skb)
{
	if (skb_shared(skb))
		return false;
	/* Pairs with the release in skb_unref(). */
	smp_acquire__after_ctrl_dep();
	__skb_trim(skb, 0);
	memset(skb->cb, 0, sizeof(skb->cb));
	skb_get(skb);
	return true;
}

void c4_helper_set_wr_txq(struct sk_buff *skb, bool control, int queue)
{
	set_wr_txq(skb, control ? CPL_PRIORITY_CONTROL : CPL_PRIORITY_DATA, queue);
}

void c4_helper_free_request(struct sk_buff *skb)
{
	dev_consume_skb_any(skb);
}

const int C4_HELPER_XMIT_DROPPED = NET_XMIT_DROP;
const size_t C4_HELPER_MAX_CONTROL_REQUEST = SGE_MAX_WR_LEN;
const size_t C4_HELPER_MAX_OFFLOAD_REQUEST = MAX_IMM_OFLD_TX_DATA_WR_LEN;

/* Sends CPL_TID_RELEASE in the empty skb, to tell the adapter that the TID is free. */
void c4_helper_tid_release(struct net_device *port, u32 tid, struct sk_buff *skb)
{
	cxgb_mk_tid_release(skb, sizeof(struct cpl_tid_release), tid, 0);
	cxgb4_ofld_send(port, skb);
}

/* Allocates the skb too, and sleeps until that succeeds. Rust has no __GFP_NOFAIL. */
void c4_helper_tid_release_waiting(struct net_device *port, u32 tid)
{
	gfp_t gfp = GFP_KERNEL | __GFP_NOFAIL;

	c4_helper_tid_release(port, tid, alloc_skb(sizeof(struct cpl_tid_release), gfp));
}

/*
 * The data that cxgb4 stores for each atid of ours. The address is only
 * compared. It stays the same when this module is reloaded, and neither a free
 * slot nor another driver's atid holds it.
 */
static void *atid_mark(struct tid_info *tids)
{
	return &tids->atid_lock;
}

int c4_helper_atid_alloc_marked(struct tid_info *tids)
{
	return cxgb4_alloc_atid(tids, atid_mark(tids));
}

/* The atid may be any number: lookup_atid() checks the range. */
bool c4_helper_atid_is_marked(struct tid_info *tids, u32 atid)
{
	return lookup_atid(tids, atid - tids->atid_base) == atid_mark(tids);
}

struct l2t_entry *c4_helper_l2t_get(struct l2t_data *table,
				    struct neighbour *neighbour,
				    const struct net_device *port, u8 tos)
{
	guard(rcu)();
	return cxgb4_l2t_get(table, neighbour, port, rt_tos2priority(tos));
}
