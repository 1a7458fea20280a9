// SPDX-License-Identifier: GPL-2.0
/*
 * A fast timer. Interrupts cannot have been off for longer than the longest gap
 * between two of its expiries. It can also sample stacks, for a profile.
 */

#include <linux/hrtimer.h>
#include <linux/stacktrace.h>
#include <linux/vmalloc.h>
#include <asm/irq_regs.h>

#include "kload.h"

#define MIN_PERIOD	5000
#define MAX_SAMPLES	20000
#define DEPTH		32

/* The interrupted instruction and its callers, then zeros. */
struct sample {
	unsigned long frames[DEPTH];
};

static DEFINE_MUTEX(watch_lock);
static struct hrtimer timer;
static struct debugfs_blob_wrapper samples;
static u64 interval, last, longest;
static bool sampling;

static void take_sample(struct pt_regs *regs)
{
	struct sample *sample = samples.data + samples.size;
	unsigned long frames[DEPTH + 12];
	unsigned int count, first = 0;

	if (!regs || samples.size == MAX_SAMPLES * sizeof(*sample))
		return;
	count = stack_trace_save(frames, ARRAY_SIZE(frames), 0);
	while (first < count && frames[first] != instruction_pointer(regs))
		first++;
	*sample = (struct sample){ { instruction_pointer(regs) } };
	memcpy(sample->frames, frames + first, min(count - first, DEPTH) * sizeof(*frames));
	samples.size += sizeof(*sample);
}

static enum hrtimer_restart expired(struct hrtimer *unused)
{
	u64 gap = clock_busy() - last;

	longest = max(longest, gap);
	/* Skip a short gap: the processor was halted for much of it. */
	if (sampling && gap >= interval / 2)
		take_sample(get_irq_regs());
	hrtimer_set_expires(&timer, ktime_get() + interval);
	last = clock_busy();
	return HRTIMER_RESTART;
}

void watch_init(struct dentry *directory)
{
	hrtimer_setup(&timer, expired, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
	debugfs_create_blob("samples", 0400, directory, &samples);
}

int watch_start(unsigned int period, bool stacks)
{
	guard(mutex)(&watch_lock);
	if (period < MIN_PERIOD || num_possible_cpus() != 1)
		return -EINVAL;
	hrtimer_cancel(&timer);
	samples.data = samples.data ?: vcalloc(MAX_SAMPLES, sizeof(struct sample));
	if (!samples.data)
		return -ENOMEM;
	samples.size = 0;
	sampling = stacks;
	interval = period;
	longest = 0;
	last = clock_busy();
	hrtimer_start(&timer, interval, HRTIMER_MODE_REL_PINNED_HARD);
	return 0;
}

u64 watch_stop(void)
{
	guard(mutex)(&watch_lock);
	hrtimer_cancel(&timer);
	return longest;
}

void watch_exit(void)
{
	watch_stop();
	vfree(samples.data);
}
