// SPDX-License-Identifier: GPL-2.0
/* cxgb4's tables of TIDs and next hops, its ports and its mailbox. */

/*
 * With no memory for another ULD's release, cxgb4 links the TID's slot into a
 * list, whose last slot looks free. Claiming that one would cut the list.
 */
static bool awaits_release(struct adapter *adapter, void **slot)
{
	void **link;

	for (link = adapter->tid_release_head; link; link = *link) {
		link = PTR_ALIGN_DOWN(link, sizeof(*link));
		if (link == slot)
			return true;
	}
	return false;
}

/* Records the TID as ours, unless it is out of range or has an owner. */
int c4_helper_tid_claim(struct tid_info *tids, u32 tid, u16 family)
{
	struct adapter *adapter = container_of(tids, struct adapter, tids);
	void **slot;

	if (tid_out_of_range(tids, tid))
		return -ERANGE;
	slot = &tids->tid_tab[tid - tids->tid_base];

	guard(spinlock_bh)(&adapter->tid_release_lock);
	if (*slot || awaits_release(adapter, slot))
		return -EBUSY;
	cxgb4_insert_tid(tids, tids, tid, family);
	return 0;
}

/* Undoes a claim. The adapter keeps the TID until it is released. */
void c4_helper_tid_unclaim(struct tid_info *tids, u32 tid, u16 family)
{
	bool hashed = tids->hash_base && tid >= tids->hash_base;

	WRITE_ONCE(tids->tid_tab[tid - tids->tid_base], NULL);
	atomic_dec(&tids->conns_in_use);
	atomic_sub(family == AF_INET6 ? 2 : 1,
		   hashed ? &tids->hash_tids_in_use : &tids->tids_in_use);
}

/* Has the empty skb tell the adapter that the TID is free. */
void c4_helper_tid_release(struct net_device *port, u32 tid, struct sk_buff *skb)
{
	cxgb_mk_tid_release(skb, sizeof(struct cpl_tid_release), tid, 0);
	cxgb4_ofld_send(port, skb);
}

/* The same, with an allocation that cannot fail, for which Rust has no flag. */
void c4_helper_tid_release_waiting(struct net_device *port, u32 tid)
{
	gfp_t gfp = GFP_KERNEL | __GFP_NOFAIL;

	c4_helper_tid_release(port, tid, alloc_skb(sizeof(struct cpl_tid_release), gfp));
}

/*
 * An atid that an unloaded driver has left behind keeps its slot, marked with
 * an address that outlives the module and that no free slot holds.
 */
static void *orphan_mark(struct tid_info *tids)
{
	return &tids->atid_lock;
}

void c4_helper_atid_orphan(struct tid_info *tids, u32 atid)
{
	guard(spinlock_bh)(&tids->atid_lock);
	tids->atid_tab[atid - tids->atid_base].data = orphan_mark(tids);
}

/* Takes the mark off, and tells whether it was there. The atid may be any number. */
bool c4_helper_atid_adopt(struct tid_info *tids, u32 atid)
{
	u32 index = atid - tids->atid_base;

	guard(spinlock_bh)(&tids->atid_lock);
	if (index >= tids->natids || tids->atid_tab[index].data != orphan_mark(tids))
		return false;
	tids->atid_tab[index].data = tids;
	return true;
}

/* Whether a command is in the firmware's mailbox, or waits for it. This is only a hint. */
bool c4_helper_mailbox_is_busy(const struct net_device *port)
{
	return !list_empty(&netdev2adap(port)->mlist.list);
}

/* In Mb/s, or 0 with no link. */
u32 c4_helper_port_speed(const struct net_device *port)
{
	return netif_carrier_ok(port) ? READ_ONCE(netdev2pinfo(port)->link_cfg.speed) : 0;
}

u8 c4_helper_port_source_mac(const struct net_device *port)
{
	return netdev2pinfo(port)->smt_idx;
}

struct l2t_entry *c4_helper_l2t_get(struct l2t_data *table,
				    struct neighbour *neighbour,
				    const struct net_device *port, u8 tos)
{
	guard(rcu)();
	return cxgb4_l2t_get(table, neighbour, port, rt_tos2priority(tos));
}

/* What a message carries while it waits for its next hop to resolve. */
struct unresolved_cb {
	struct l2t_skb_cb l2t;
	u64 owner;
	u64 tag;
};

static struct unresolved_cb *unresolved_cb(struct sk_buff *skb)
{
	BUILD_BUG_ON(sizeof(struct unresolved_cb) > sizeof(skb->cb));
	return (struct unresolved_cb *)skb->cb;
}

int c4_helper_l2t_send(struct net_device *port, struct sk_buff *skb,
		       struct l2t_entry *entry, arp_err_handler_t handler,
		       void *handle, u64 owner, u64 tag)
{
	t4_set_arp_err_handler(skb, handle, handler);
	unresolved_cb(skb)->owner = owner;
	unresolved_cb(skb)->tag = tag;
	return cxgb4_l2t_send(port, skb, entry);
}

/* Frees a message that was handed to its handler, and returns its tag. */
u64 c4_helper_l2t_discard(struct sk_buff *skb)
{
	u64 tag = unresolved_cb(skb)->tag;

	kfree_skb(skb);
	return tag;
}

/* Frees the owner's waiting messages, if it has any. The entry may have other users. */
bool c4_helper_l2t_withdraw(struct l2t_entry *entry, void *handle, u64 owner)
{
	struct sk_buff *skb, *next;
	bool found = false;

	spin_lock_bh(&entry->lock);
	skb_queue_walk_safe(&entry->arpq, skb, next) {
		struct unresolved_cb *cb = unresolved_cb(skb);

		if (cb->l2t.handle == handle && cb->owner == owner) {
			__skb_unlink(skb, &entry->arpq);
			kfree_skb(skb);
			found = true;
		}
	}
	spin_unlock_bh(&entry->lock);
	return found;
}

bool c4_helper_l2t_is_being_written(struct l2t_entry *entry)
{
	guard(spinlock_bh)(&entry->lock);
	return entry->state == L2T_STATE_SYNC_WRITE;
}
