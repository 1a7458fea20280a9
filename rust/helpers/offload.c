// SPDX-License-Identifier: GPL-2.0
/* cxgb4's tables of TIDs and next hops, its ports and its mailbox. */

/*
 * Every access to cxgb4's private state is in this file.
 *
 * cxgb4 exports no function for any of these. Each section says why the access
 * is needed and which export would replace it, and asserts the types of the
 * fields that it touches, so that the build fails if cxgb4 changes one. The
 * assertions cannot see a change of meaning or of locking: compare this file
 * with cxgb4_main.c, l2t.c and t4_hw.c for each new series.
 *
 * The helpers run in a task or a softirq, and take cxgb4's own lock wherever
 * cxgb4 does for the same access. The caller keeps the adapter attached.
 */

/*
 * The table of TIDs (written).
 *
 * A TID is entered with cxgb4_insert_tid(), as every ULD does, so that cxgb4
 * counts the connection: its "tids" file shows the count, and it refuses to
 * enable kTLS on the adapter for as long as there are any. The only export
 * that undoes this is cxgb4_remove_tid(), which also sends CPL_TID_RELEASE from
 * an atomic allocation. If that fails, its worker leaves tid_base out and
 * releases the wrong TID. So the entry is removed here, and the driver sends
 * the release from a buffer of its own.
 *
 * A cxgb4_remove_tid() that takes the caller's skb would replace
 * c4_helper_tid_unclaim(), and a cxgb4_insert_tid() that refuses a TID in use
 * would replace c4_helper_tid_claim().
 */
C4_ASSERT_FIELD(struct adapter, tids, struct tid_info);
C4_ASSERT_FIELD(struct adapter, tid_release_head, void **);
C4_ASSERT_FIELD(struct adapter, tid_release_lock, spinlock_t);
C4_ASSERT_FIELD(struct tid_info, tid_tab, void **);
C4_ASSERT_FIELD(struct tid_info, tid_base, unsigned int);
C4_ASSERT_FIELD(struct tid_info, hash_base, unsigned int);
C4_ASSERT_FIELD(struct tid_info, conns_in_use, atomic_t);
C4_ASSERT_FIELD(struct tid_info, tids_in_use, atomic_t);
C4_ASSERT_FIELD(struct tid_info, hash_tids_in_use, atomic_t);
/* A link of the release list has the channel in its low bits. */
static_assert(sizeof(void *) >= NCHAN);

/*
 * Tells whether the slot is on cxgb4's list of TIDs that wait to be released.
 * cxgb4 links a slot into that list when it has no memory for another ULD's
 * release. The last slot of the list holds NULL and so looks free, but claiming
 * it would corrupt the list.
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

/* Undoes a claim. The adapter still counts the TID as taken until it gets CPL_TID_RELEASE. */
void c4_helper_tid_unclaim(struct tid_info *tids, u32 tid, u16 family)
{
	bool hashed = tids->hash_base && tid >= tids->hash_base;

	WRITE_ONCE(tids->tid_tab[tid - tids->tid_base], NULL);
	atomic_dec(&tids->conns_in_use);
	atomic_sub(family == AF_INET6 ? 2 : 1,
		   hashed ? &tids->hash_tids_in_use : &tids->tids_in_use);
}

/*
 * The sizes and the use of the tables that all ULDs share (read).
 *
 * cxgb4 shows these only in debugfs, which a monitoring system cannot read. It
 * keeps the use of the L2 table in a structure that is private to l2t.c, so the
 * driver counts its own entries.
 *
 * A cxgb4_get_table_usage() would replace this.
 */
C4_ASSERT_FIELD(struct tid_info, atids_in_use, unsigned int);
C4_ASSERT_FIELD(struct tid_info, stids_in_use, unsigned int);
C4_ASSERT_FIELD(struct tid_info, sftids_in_use, unsigned int);
C4_ASSERT_FIELD(struct adapter, l2t_start, unsigned int);
C4_ASSERT_FIELD(struct adapter, l2t_end, unsigned int);
C4_ASSERT_FIELD(struct adapter, clipt, struct clip_tbl *);
C4_ASSERT_FIELD(struct clip_tbl, nfree, atomic_t);

struct c4_table {
	u32 total;
	u32 used;
};

struct c4_tables {
	struct c4_table atids, tids, stids, sftids, clip;
	u32 l2t_total;
};

struct c4_tables c4_helper_tables(struct tid_info *tids)
{
	struct adapter *adapter = container_of(tids, struct adapter, tids);
	struct c4_tables tables = {
		.atids.total = tids->natids,
		.tids.total = tids->ntids,
		.stids.total = tids->nstids,
		.sftids.total = tids->nsftids,
		.l2t_total = adapter->l2t_end - adapter->l2t_start + 1,
	};

	tables.tids.used = atomic_read(&tids->tids_in_use) + atomic_read(&tids->hash_tids_in_use);
	scoped_guard(spinlock_bh, &tids->atid_lock)
		tables.atids.used = tids->atids_in_use;
	scoped_guard(spinlock_bh, &tids->stid_lock) {
		tables.stids.used = tids->stids_in_use;
		tables.sftids.used = tids->sftids_in_use;
	}
	if (adapter->clipt) {
		tables.clip.total = adapter->clipt->clipt_size;
		tables.clip.used = tables.clip.total - atomic_read(&adapter->clipt->nfree);
	}
	return tables;
}

/*
 * The list of the mailbox's users (read).
 *
 * cxgb4_clip_release() spins for the firmware's mailbox with softirqs off. If
 * the mailbox's current user is sleeping on a timer of the same processor, both
 * are stuck for seconds. So the CLIP worker in rust/cxgb4/clip.rs waits until
 * the list is empty. It is read without its lock, because the answer is only a
 * hint: a wrong one costs time and nothing else.
 *
 * A cxgb4_clip_release() that sleeps for the mailbox would replace this.
 */
C4_ASSERT_FIELD(struct adapter, mlist, struct mbox_list);
C4_ASSERT_FIELD(struct mbox_list, list, struct list_head);

/* Tells whether a command is in the firmware's mailbox, or waits for it. */
bool c4_helper_mailbox_is_busy(const struct net_device *port)
{
	return !list_empty(&netdev2adap(port)->mlist.list);
}

/*
 * A port's struct port_info (read).
 *
 * ethtool gives the speed only under the RTNL, which cxgb4 may hold while it
 * waits for the caller. Each open needs the port's SMT index, which the other
 * ULDs read in the same way.
 *
 * cxgb4_port_speed() and cxgb4_port_smt_idx(), beside cxgb4_port_chan(), would
 * replace these.
 */
C4_ASSERT_FIELD(struct port_info, link_cfg.speed, unsigned int);
C4_ASSERT_FIELD(struct port_info, smt_idx, u8);

/* Returns the speed in Mb/s, or 0 if the port has no link. */
u32 c4_helper_port_speed(const struct net_device *port)
{
	return netif_carrier_ok(port) ? READ_ONCE(netdev2pinfo(port)->link_cfg.speed) : 0;
}

u8 c4_helper_port_source_mac(const struct net_device *port)
{
	return netdev2pinfo(port)->smt_idx;
}

/*
 * An L2T entry's queue of waiting messages (written), and its state (read).
 *
 * A message that waits for its next hop holds a pointer to a handler in this
 * module. cxgb4 offers no way to take the message back, and it can wait for
 * ever, so it would be sent for a connection that has gone or would call into
 * an unloaded module. c4_helper_l2t_withdraw() therefore unlinks it. The entry
 * must then stay in use until the adapter has confirmed its write, which only
 * its state shows: cxgb4_check_l2t_valid() is also false for an entry that will
 * never resolve.
 *
 * A cxgb4_l2t_cancel(entry, handle), and a cxgb4 that holds a reference of its
 * own during a write, would replace these.
 */
C4_ASSERT_FIELD(struct l2t_entry, lock, spinlock_t);
C4_ASSERT_FIELD(struct l2t_entry, arpq, struct sk_buff_head);
C4_ASSERT_FIELD(struct l2t_entry, state, u16);
C4_ASSERT_FIELD(struct l2t_skb_cb, handle, void *);
/* A new state might be another one in which a write is under way. */
static_assert(L2T_STATE_SYNC_WRITE == 3 && L2T_STATE_UNUSED == 6);

/* The control block of a message that waits for its next hop. cxgb4 uses only the first field. */
struct unresolved_cb {
	struct l2t_skb_cb l2t;
	u64 owner;
	u64 tag;
};

static_assert(sizeof(struct unresolved_cb) <= sizeof_field(struct sk_buff, cb));

static struct unresolved_cb *unresolved_cb(struct sk_buff *skb)
{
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
