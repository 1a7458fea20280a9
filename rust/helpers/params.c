// SPDX-License-Identifier: GPL-2.0
/*
 * The module's parameters. They are defined in C because those of Rust's
 * module! are not in sysfs, and administrators change these while the module
 * runs. The kernel's parameter lock serialises writers, and Rust reads a value
 * without a lock.
 */

#include <linux/moduleparam.h>

/* How the C driver interprets a negative number. */
enum c4_param_kind {
	C4_PARAM_SIGNED,
	/* A negative number counts as a very large one. */
	C4_PARAM_UNSIGNED,
};

struct c4_param {
	/* The value that the driver uses, which is always in range. */
	int value;
	/* What the administrator wrote, and reads back. */
	int written;
	int min;
	int max;
	enum c4_param_kind kind;
};

/*
 * A value out of range is clamped, not refused. The C driver accepts any int,
 * so refusing one would keep the module from loading with options that have
 * worked so far.
 */
static int c4_param_set(const char *text, const struct kernel_param *kp)
{
	struct c4_param *param = kp->arg;
	int written, value, err;

	err = kstrtoint(text, 0, &written);
	if (err)
		return err;
	if (written < 0 && param->kind == C4_PARAM_UNSIGNED)
		value = param->max;
	else
		value = clamp(written, param->min, param->max);
	if (value != written)
		pr_warn("iw_cxgb4: %s=%d is outside %d to %d, and counts as %d\n",
			kp->name, written, param->min, param->max, value);
	WRITE_ONCE(param->written, written);
	WRITE_ONCE(param->value, value);
	return 0;
}

static int c4_param_get(char *buffer, const struct kernel_param *kp)
{
	const struct c4_param *param = kp->arg;

	return sysfs_emit(buffer, "%d\n", READ_ONCE(param->written));
}

static const struct kernel_param_ops c4_param_ops = {
	.set = c4_param_set,
	.get = c4_param_get,
};

#define C4_PARAM_OF(kind, name, mode, initial, low, high, text)			\
	struct c4_param c4_param_##name = { initial, initial, low, high, kind };	\
	module_param_cb(name, &c4_param_ops, &c4_param_##name, mode);		\
	__MODULE_PARM_TYPE(name, "int");					\
	MODULE_PARM_DESC(name, text " (default " #initial ")")

#define C4_PARAM(name, mode, initial, low, high, text) \
	C4_PARAM_OF(C4_PARAM_SIGNED, name, mode, initial, low, high, text)

#define C4_UNSIGNED(name, mode, initial, high, text) \
	C4_PARAM_OF(C4_PARAM_UNSIGNED, name, mode, initial, 0, high, text)

/* Any number but 0 switches it on. */
#define C4_FLAG(name, initial, text) C4_UNSIGNED(name, 0644, initial, 1, text)

#define C4_IGNORED(name, initial) \
	C4_PARAM(name, 0644, initial, INT_MIN, INT_MAX, \
		 "Has no effect; accepted so that old settings load")

C4_FLAG(nocong, 0, "1 turns TCP congestion control off");
C4_FLAG(enable_ecn, 0, "1 uses explicit congestion notification");
C4_PARAM(dack_mode, 0644, 0, 0, 3, "The adapter's mode of delaying ACKs, 0 to 3");
C4_FLAG(enable_tcp_timestamps, 0, "1 uses TCP timestamps");
C4_FLAG(enable_tcp_sack, 0, "1 uses selective acknowledgements");
C4_FLAG(enable_tcp_window_scaling, 1, "1 uses TCP window scaling");
C4_PARAM(rcv_win, 0644, 262144, 1024, SZ_1G, "Bytes of TCP receive window, 1 KiB to 1 GiB");
C4_PARAM(snd_win, 0644, 131072, 1024, SZ_1G, "Bytes of TCP send window, 1 KiB to 1 GiB");

C4_PARAM(mpa_rev, 0644, 2, 0, 2, "MPA revision to offer and the highest to accept, 0 to 2");
C4_FLAG(peer2peer, 1, "1 sends a ready-to-receive message, so that either side may send first");
C4_FLAG(p2p_type, 1, "Ready-to-receive message: 0 is an RDMA write, 1 an RDMA read");
C4_FLAG(markers_enabled, 0, "1 asks for MPA markers");
C4_FLAG(crc_enabled, 1, "1 asks for MPA CRCs");
C4_PARAM(ep_timeout_secs, 0644, 60, 1, 2000000, "Seconds that a connection step may take");
C4_UNSIGNED(c4iw_max_read_depth, 0644, 32, 16383, "Highest ORD and IRD of a connection, 0 to 16383");

C4_FLAG(use_dsgl, 1, "1 lets T5 and T6 fetch page lists by DMA");
C4_UNSIGNED(inline_threshold, 0644, 128, INT_MAX, "Most bytes written to the adapter without DMA");
C4_PARAM(max_fr_immd, 0644, 256, 0, 256, "Most page-list bytes inside a fast registration, 0 to 256");
C4_FLAG(fastreg_support, 1, "1 advertises fast memory registration");
C4_FLAG(ocqp_support, 1, "1 puts send queues in the adapter's memory, on T4");

C4_UNSIGNED(c4iw_wr_log, 0444, 0, 1, "1 logs the timing of work requests in debugfs");
C4_PARAM(c4iw_wr_log_size_order, 0444, 12, 0, 20, "That log holds 2^N entries, N up to 20");

C4_IGNORED(allow_db_fc_on_t5, 0);
C4_IGNORED(allow_db_coalescing_on_t5, 0);
C4_IGNORED(db_delay_usecs, 1);
C4_IGNORED(db_fc_threshold, 1000);
C4_IGNORED(db_coalescing_threshold, 0);
