/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The kernel headers that the sys crate is generated from. Which of their
 * items it gets is decided in rust/sys/bindgen_parameters.
 */
#ifndef IW_CXGB4_BINDINGS_H
#define IW_CXGB4_BINDINGS_H

#include <linux/cdev.h>
#include <linux/debugfs.h>
#include <linux/dma-mapping.h>
#include <linux/etherdevice.h>
#include <linux/fdtable.h>
#include <linux/genalloc.h>
#include <linux/if_vlan.h>
#include <linux/inetdevice.h>
#include <linux/pci.h>
#include <linux/random.h>
#include <linux/ratelimit.h>
#include <linux/seq_file.h>
#include <linux/shmem_fs.h>
#include <linux/skbuff.h>
#include <net/addrconf.h>
#include <net/ip6_route.h>
#include <net/neighbour.h>
#include <net/route.h>
#include <net/tcp.h>
#include <rdma/ib_addr.h>
#include <rdma/ib_mad.h>
#include <rdma/ib_umem.h>
#include <rdma/ib_verbs.h>
#ifdef HAS_RDMA_ITER_H
#include <rdma/iter.h>
#endif
#include <rdma/iw_cm.h>
#include <rdma/iw_portmap.h>
#include <rdma/rdma_cm.h>
#include <rdma/restrack.h>
#include <rdma/uverbs_ioctl.h>

#ifndef HAS_RESTRACK_BEGIN_DEL
/* The RDMA core exports this, but declares it in a private header. */
void rdma_restrack_del(struct rdma_restrack_entry *res);
#endif

/* Only Rust calls the helpers, and it has its own prototypes. */
#pragma GCC diagnostic ignored "-Wmissing-declarations"
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

/* Fails the build unless a field of another module's private structure has this type. */
#define C4_ASSERT_FIELD(structure, field, type)					\
	static_assert(__builtin_types_compatible_p(typeof_member(structure, field), type),	\
		      #structure "." #field " has changed: review the helpers that use it")

#endif /* IW_CXGB4_BINDINGS_H */
