// SPDX-License-Identifier: GPL-2.0
/*
 * A consumer in the kernel that makes load, for benchmarks and stress tests.
 *
 * Each opening of kload/lane in debugfs is a lane. A write runs one command and
 * gives its error; a read gives the last result, as a 64-bit word.
 *
 *   listen ADDRESS PORT  before any of the next six
 *   open N               connect N more pairs to that listener
 *   close N              close the newest N
 *   cycle N              open one and close it, N times
 *   measure BATCH N      N rounds on the newest pair; the result is their cost
 *   trickle N            N verified messages on the newest pair, with pauses
 *   domain               make another protection domain, and destroy it
 *   clock                the busy clock, once deferred frees have run
 *   loop N               the cost of a loop of 2 * N instructions
 *   watch PERIOD STACKS  start a timer; with STACKS, it fills kload/samples
 *   unwatch              stop it; the result is its longest gap
 *
 * Close every lane before the RDMA device goes, which waits for that.
 */

#include <linux/delay.h>
#include <linux/inet.h>
#include <linux/module.h>

#include "kload.h"

static struct dentry *directory;

static int cycle(struct lane *lane)
{
	return pair_open(lane) ?: pair_close(lane);
}

static int try_domain(struct lane *lane)
{
	struct ib_pd *pd = ib_alloc_pd(lane->pd->device, 0);

	if (IS_ERR(pd))
		return PTR_ERR(pd);
	ib_dealloc_pd(pd);
	return 0;
}

static int repeat(struct lane *lane, unsigned int count, int (*step)(struct lane *))
{
	int err = lane->listener ? 0 : -ENOTCONN;

	while (count-- && !err)
		err = step(lane);
	return err;
}

static int run(struct lane *lane, const char *line)
{
	char address[INET6_ADDRSTRLEN], port[6];
	unsigned int a, b;

	if (sscanf(line, "listen %45s %5s", address, port) == 2)
		return lane_listen(lane, address, port);
	if (sscanf(line, "open %u", &a) == 1)
		return repeat(lane, a, pair_open);
	if (sscanf(line, "close %u", &a) == 1)
		return repeat(lane, a, pair_close);
	if (sscanf(line, "cycle %u", &a) == 1)
		return repeat(lane, a, cycle);
	if (sscanf(line, "measure %u %u", &a, &b) == 2)
		return traffic_measure(lane, a, b);
	if (sscanf(line, "trickle %u", &a) == 1)
		return traffic_trickle(lane, a);
	if (sysfs_streq(line, "domain"))
		return repeat(lane, 1, try_domain);
	if (sscanf(line, "watch %u %u", &a, &b) == 2)
		return watch_start(a, b);

	if (sscanf(line, "loop %u", &a) == 1 && a) {
		lane->result = clock_known_loop(a);
	} else if (sysfs_streq(line, "unwatch")) {
		lane->result = watch_stop();
	} else if (sysfs_streq(line, "clock")) {
		/* A callback may queue work, and that work another callback. */
		for (a = 0; a < 2; a++) {
			rcu_barrier();
			msleep(20);
		}
		lane->result = clock_busy();
	} else {
		return -EINVAL;
	}
	return 0;
}

static ssize_t lane_write(struct file *file, const char __user *from, size_t len, loff_t *pos)
{
	struct lane *lane = file->private_data;
	char line[80] = {};

	if (len >= sizeof(line))
		return -EINVAL;
	if (copy_from_user(line, from, len))
		return -EFAULT;
	guard(mutex)(&lane->lock);
	return run(lane, line) ?: len;
}

static ssize_t lane_read(struct file *file, char __user *to, size_t len, loff_t *pos)
{
	struct lane *lane = file->private_data;
	u64 result = READ_ONCE(lane->result);
	loff_t start = 0;

	return simple_read_from_buffer(to, len, &start, &result, sizeof(result));
}

static int lane_open(struct inode *inode, struct file *file)
{
	struct lane *lane = kzalloc_obj(*lane);

	if (!lane)
		return -ENOMEM;
	mutex_init(&lane->lock);
	init_waitqueue_head(&lane->news);
	INIT_LIST_HEAD(&lane->pairs);
	file->private_data = lane;
	return stream_open(inode, file);
}

static int lane_release(struct inode *inode, struct file *file)
{
	lane_stop(file->private_data);
	kfree(file->private_data);
	return 0;
}

static const struct file_operations lane_operations = {
	.owner = THIS_MODULE,
	.open = lane_open,
	.read = lane_read,
	.write = lane_write,
	.release = lane_release,
};

static int __init kload_init(void)
{
	int err = clock_start();

	if (err)
		return err;
	directory = debugfs_create_dir("kload", NULL);
	watch_init(directory);
	debugfs_create_file("lane", 0600, directory, NULL, &lane_operations);
	return 0;
}

static void __exit kload_exit(void)
{
	debugfs_remove(directory);
	watch_exit();
	clock_stop();
}

module_init(kload_init);
module_exit(kload_exit);
MODULE_DESCRIPTION("Load for an iWARP device, from a consumer in the kernel");
MODULE_LICENSE("GPL");
