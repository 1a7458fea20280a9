// SPDX-License-Identifier: GPL-2.0
/* What the cxgb4 abstraction needs for attaching, sending and receiving. */

/*
 * Rust cannot define a variadic function, nor one whose type for CFI names an
 * enum of C's. So these two callbacks of cxgb4's are passed on.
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

/* Empties the skb and takes a second reference, unless one is still out. */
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
