// SPDX-License-Identifier: GPL-2.0
/*
 * usage: randread DISK READS DEPTH
 *
 * Reads blocks of 4 KiB at random, past the page cache, with DEPTH of them in
 * flight. Prints the nanoseconds that this has taken.
 */

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include <linux/aio_abi.h>

#define BLOCK		4096
#define MAX_DEPTH	64

static aio_context_t context;
static long blocks;

static long long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void submit(struct iocb *request)
{
	request->aio_offset = random() % blocks * BLOCK;
	if (syscall(SYS_io_submit, context, 1, &request) != 1)
		err(1, "io_submit");
}

static void read_all(struct iocb *requests, long depth, long reads)
{
	struct io_event events[MAX_DEPTH];
	long submitted = 0, done = 0;

	while (submitted < depth)
		submit(&requests[submitted++]);
	while (done < reads) {
		long count = syscall(SYS_io_getevents, context, 1, depth, events, NULL);

		if (count < 0)
			err(1, "io_getevents");
		for (long i = 0; i < count; i++, done++) {
			if (events[i].res != BLOCK)
				errx(1, "a read has given %lld", events[i].res);
			if (submitted++ < reads)
				submit((struct iocb *)events[i].obj);
		}
	}
}

int main(int argc, char **argv)
{
	static _Alignas(BLOCK) char buffers[MAX_DEPTH][BLOCK];
	static struct iocb requests[MAX_DEPTH];
	long depth = argc == 4 ? atol(argv[3]) : 0;
	long long start;
	int disk;

	if (depth < 1 || depth > MAX_DEPTH || atol(argv[2]) < depth)
		errx(2, "usage: randread DISK READS DEPTH");
	disk = open(argv[1], O_RDONLY | O_DIRECT);
	blocks = disk < 0 ? 0 : lseek(disk, 0, SEEK_END) / BLOCK;
	if (blocks < 1 || syscall(SYS_io_setup, depth, &context))
		err(1, "cannot read %s", argv[1]);
	for (long i = 0; i < depth; i++) {
		requests[i].aio_fildes = disk;
		requests[i].aio_lio_opcode = IOCB_CMD_PREAD;
		requests[i].aio_buf = (unsigned long)buffers[i];
		requests[i].aio_nbytes = BLOCK;
	}

	start = now();
	read_all(requests, depth, atol(argv[2]));
	printf("%lld\n", now() - start);
	return 0;
}
