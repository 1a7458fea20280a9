// SPDX-License-Identifier: GPL-2.0
/*
 * usage: regwaits BYTES...
 *
 * Registers and releases so much memory, on base pages. Prints for each size how
 * often it has slept in the registration, and how often in the release.
 */

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <infiniband/verbs.h>

static long sleeps(void)
{
	struct rusage usage;

	if (getrusage(RUSAGE_THREAD, &usage))
		err(1, "getrusage");
	return usage.ru_nvcsw;
}

static void measure(struct ibv_pd *pd, size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	long start, registered;
	struct ibv_mr *mr;

	if (memory == MAP_FAILED)
		err(1, "mmap");
	if (madvise(memory, size, MADV_NOHUGEPAGE) || madvise(memory, size, MADV_POPULATE_WRITE))
		err(1, "madvise");
	start = sleeps();
	mr = ibv_reg_mr(pd, memory, size, IBV_ACCESS_LOCAL_WRITE);
	registered = sleeps();
	if (!mr || ibv_dereg_mr(mr))
		err(1, "cannot register and release %zu bytes", size);
	printf("%ld %ld\n", registered - start, sleeps() - registered);
	munmap(memory, size);
}

int main(int argc, char **argv)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = devices && *devices ? ibv_open_device(*devices) : NULL;
	struct ibv_pd *pd = context ? ibv_alloc_pd(context) : NULL;

	if (!pd)
		errx(1, "cannot use the first RDMA device");
	for (int i = 1; i < argc; i++)
		measure(pd, strtoul(argv[i], NULL, 0));
	return 0;
}
