// SPDX-License-Identifier: GPL-2.0
/*
 * While the parameter "drop" is set, cxgb4 drops the requests that it makes itself,
 * such as those for listeners, and "dropped" counts them. Left alone, it drops only a
 * request that is too long, and a listener's never is.
 */

#include <linux/kprobes.h>
#include <linux/module.h>
#include <linux/netdevice.h>

static unsigned int dropped;
module_param(dropped, uint, 0444);

static int drop_request(void *adapter, struct sk_buff *skb)
{
	dropped++;
	kfree_skb(skb);
	return NET_XMIT_DROP;
}

static int divert(struct kprobe *probe, struct pt_regs *regs)
{
	instruction_pointer_set(regs, (unsigned long)drop_request);
	return 1;
}

/* A probe that has this handler is not optimised, and so may change the next instruction. */
static void after(struct kprobe *probe, struct pt_regs *regs, unsigned long flags)
{
}

/* The lock of the module's parameters covers the probe. */
static int drop_set(const char *text, const struct kernel_param *parameter)
{
	static struct kprobe probe;
	static bool dropping;
	bool wanted;
	int ret;

	ret = kstrtobool(text, &wanted);
	if (ret || wanted == dropping)
		return ret;
	if (wanted) {
		probe = (struct kprobe){
			.symbol_name = "cxgb4:t4_mgmt_tx",
			.pre_handler = divert,
			.post_handler = after,
		};
		dropped = 0;
		ret = register_kprobe(&probe);
		if (ret)
			return ret;
		__module_get(THIS_MODULE);
	} else {
		unregister_kprobe(&probe);
		module_put(THIS_MODULE);
	}
	dropping = wanted;
	return 0;
}

static const struct kernel_param_ops drop_operations = { .set = drop_set };
module_param_cb(drop, &drop_operations, NULL, 0200);
