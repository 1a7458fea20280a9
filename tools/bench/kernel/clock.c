// SPDX-License-Identifier: GPL-2.0
/*
 * A clock that stands still while the processor is halted. On the one processor
 * of "scripts/guest --icount", it counts instructions.
 *
 * The interrupt that ends a halt is handled before the idle loop reports its
 * end, so the clock also starts again with any interrupt.
 */

#include <linux/tracepoint.h>

#include "kload.h"

static DEFINE_PER_CPU(cycles_t, halted_at);
static DEFINE_PER_CPU(u64, halted_for);

static void wake(void)
{
	cycles_t since = this_cpu_xchg(halted_at, 0);

	if (since)
		this_cpu_add(halted_for, get_cycles() - since);
}

static void on_idle(void *data, unsigned int state, unsigned int cpu)
{
	wake();
	if (state != UINT_MAX)
		this_cpu_write(halted_at, get_cycles());
}

static void on_device(void *data, int irq, struct irqaction *action)
{
	wake();
}

static void on_timer(void *data, int vector)
{
	wake();
}

static struct probe {
	const char *name;
	void *function;
	struct tracepoint *attached;
} probes[] = {
	{ "cpu_idle", on_idle },
	{ "irq_handler_entry", on_device },
	{ "local_timer_entry", on_timer },
};

static void attach(struct tracepoint *point, void *data)
{
	struct probe *probe = data;

	if (!strcmp(point->name, probe->name) &&
	    !tracepoint_probe_register(point, probe->function, NULL))
		probe->attached = point;
}

int clock_start(void)
{
	if (num_possible_cpus() != 1)
		return 0;
	for (int i = 0; i < ARRAY_SIZE(probes); i++) {
		for_each_kernel_tracepoint(attach, &probes[i]);
		if (!probes[i].attached) {
			clock_stop();
			return -ENOENT;
		}
	}
	return 0;
}

void clock_stop(void)
{
	for (int i = 0; i < ARRAY_SIZE(probes); i++)
		if (probes[i].attached)
			tracepoint_probe_unregister(probes[i].attached, probes[i].function, NULL);
	tracepoint_synchronize_unregister();
}

u64 clock_busy(void)
{
	return get_cycles() - this_cpu_read(halted_for);
}

/* A loop of a known number of instructions, for checking the clock. */
u64 clock_known_loop(unsigned int turns)
{
	u64 start;

	guard(irq)();
	start = clock_busy();
#ifdef CONFIG_ARM64
	asm volatile("1: subs %w0, %w0, 1; b.ne 1b" : "+r" (turns) : : "cc");
#else
	asm volatile("1: dec %0; jnz 1b" : "+r" (turns) : : "cc");
#endif
	return clock_busy() - start;
}
