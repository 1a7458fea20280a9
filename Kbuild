# SPDX-License-Identifier: GPL-2.0

ifdef KBUILD_EXTMOD
CONFIG_INFINIBAND_CXGB4_RUST := m
endif

obj-$(CONFIG_INFINIBAND_CXGB4_RUST) += iw_cxgb4.o

# Each crate is rooted at rust/NAME/NAME.rs and can name only the crates listed
# for it here. That is what keeps the raw bindings out of the driver's reach,
# and Chelsio out of the RDMA layer's.
crates := sys abstractions rdma cxgb4_sys cxgb4 iwarp queues t4 driver
uses-abstractions := sys
uses-rdma := abstractions sys
uses-cxgb4_sys := sys
uses-cxgb4 := abstractions cxgb4_sys
uses-t4 := abstractions cxgb4_sys iwarp
uses-driver := abstractions cxgb4 iwarp queues rdma t4

# A panic is a kernel BUG, so what can panic is refused where the values of the
# adapter, a peer or a user are handled. The generated crates are not linted.
checked-crates := $(filter-out %sys,$(crates))
panic-lints := arithmetic_side_effects cast_possible_truncation expect_used \
	indexing_slicing panic unreachable unwrap_used

# A reader must see where each name comes from. Only the kernel's prelude is imported by a glob.
style-lints := enum_glob_use match_bool wildcard_imports
clippy-flags := $(addprefix -Dclippy::,$(panic-lints) $(style-lints))

crate-object = rust/$(1)/$(1).o
crate-metadata = $(obj)/rust/$(1)/lib$(1).rmeta

iw_cxgb4-y := $(foreach crate,$(crates),$(call crate-object,$(crate)))
iw_cxgb4-y += rust/helpers/helpers.o rust/helpers/cxgb4_helpers.o rust/helpers/version.o

# A copy of a clone, as DKMS or a kernel tree has it, has the commit in its VERSION.
driver-version = $(if $(wildcard $(src)/.git),$(shell $(src)/scripts/version),$(file <$(src)/VERSION))
CFLAGS_rust/helpers/version.o := -DDRIVER_VERSION='"$(driver-version)"'

ccflags-y += -I$(src)/include
ccflags-y += $(addprefix -I$(srctree)/drivers/, \
	net/ethernet/chelsio/cxgb4 net/ethernet/chelsio/libcxgb infiniband/core infiniband/hw/cxgb4)

# Out of tree, the option is not among those that the kernel passes to rustc.
rustflags-$(CONFIG_INFINIBAND_CXGB4_RUST_KUNIT_TEST) += --cfg CONFIG_INFINIBAND_CXGB4_RUST_KUNIT_TEST

# What only some series have, for rust/abstractions/compat.rs and rust/helpers/compat.c.
# $(call probe,OPTION,FILE,TEXT) gives OPTION if the kernel's FILE holds TEXT. A tree that has
# only been prepared may lack a private header, and then its exported symbols tell.
holds = $(shell grep -lsF '$(2)' $(1))
probe = $(if $(call holds,$(srctree)/$(2),$(3)),$(1))
features := $(call probe,HAS_ALL_ERROR_CODES,rust/kernel/error.rs,EHOSTUNREACH) \
	$(call probe,HAS_ATOMIC_PTR,rust/kernel/sync/atomic/predefine.rs,AtomicType for *mut) \
	$(call probe,HAS_DEVICE_NAME,rust/kernel/device.rs,pub fn name) \
	$(call probe,HAS_FETCH_SUB,rust/kernel/sync/atomic.rs,pub fn fetch_sub) \
	$(call probe,HAS_FROM_NANOS,rust/kernel/time.rs,pub const fn from_nanos) \
	$(call probe,HAS_MB,rust/kernel/sync/barrier.rs,pub fn dma_mb) \
	$(call probe,HAS_RCU_WAITS,rust/kernel/sync/rcu.rs,pub fn rcu_barrier) \
	$(call probe,HAS_SRCU,rust/kernel/sync.rs,mod srcu) \
	$(call probe,HAS_NO_UDATA_IO,include/rdma/uverbs_ioctl.h,ib_no_udata_io) \
	$(call probe,HAS_PGSZ_OF_ANY_IOVA,include/rdma/ib_umem.h,u64 virt) \
	$(call probe,HAS_RDMA_ITER_H,include/rdma/iter.h,ib_block_iter) \
	$(call probe,HAS_UDATA_HELPERS,include/rdma/uverbs_ioctl.h,_ib_respond_udata) \
	$(call probe,HAS_UMEM_GET_VA,include/rdma/ib_umem.h,ib_umem_get_va) \
	$(call probe,HAS_ZAP_SPECIAL,include/linux/mm.h,zap_special_vma_range) \
	$(if $(call holds,$(srctree)/drivers/infiniband/core/restrack.h \
		$(objtree)/Module.symvers,rdma_restrack_begin_del),HAS_RESTRACK_BEGIN_DEL)
rustflags-y += $(addprefix --cfg ,$(features))
ccflags-y += $(addprefix -D,$(features))

define crate-rules
RUSTFLAGS_$(call crate-object,$(1)) += --emit=metadata=$(call crate-metadata,$(1)) \
	$(foreach used,$(uses-$(1)),--extern $(used)=$(call crate-metadata,$(used))) \
	$(foreach other,$(crates),-L dependency=$(obj)/rust/$(other)) \
	$(if $(filter $(1),$(checked-crates)),$(clippy-flags),--cap-lints=allow)
$(obj)/$(call crate-object,$(1)): $(foreach used,$(uses-$(1)),$(obj)/$(call crate-object,$(used)))
endef
$(foreach crate,$(crates),$(eval $(call crate-rules,$(crate))))

# The bindings, made from the headers of the kernel that is being built against.

export IW_CXGB4_OBJECTS := $(abspath $(obj))/rust

# libclang needs only the flags that change what the headers mean; it does not
# know many of gcc's others.
bindgen-c-flags = $(depfile-flag) $(filter -I% -D% -U% -std=% -nostdinc -fshort-wchar \
	-funsigned-char -fms-% -m64,$(filter-out -DCC_USING_%,$(c_flags))) \
	$(addprefix -include $(srctree)/include/linux/,compiler-version.h kconfig.h compiler_types.h) \
	--target=$(shell $(CC) $(CLANG_FLAGS) -dumpmachine) \
	$(filter -DCC_USING_%,$(c_flags)) -fms-extensions -fno-builtin -w -D__BINDGEN__
depfile-flag = -Wp,-MMD,$(depfile)

quiet_cmd_bindings = BINDGEN $@
      cmd_bindings = \
	$(BINDGEN) $< $(shell sed '/^$(pound)/d' $(filter %/bindgen_parameters,$^)) \
		-o $@ -- $(bindgen-c-flags); \
	sed -Ei -e 's/pub fn (c4_helper_([a-zA-Z0-9_]*))/$(pound)[link_name = "\1"] pub fn \2/' \
		-e 's/pub const C4_HELPER_/pub const /' $@

$(obj)/rust/sys/generated.rs: $(addprefix $(src)/rust/, \
		helpers/helpers.c bindgen_parameters sys/bindgen_parameters) FORCE
	$(call if_changed_dep,bindings)

$(obj)/rust/cxgb4_sys/generated.rs: $(addprefix $(src)/rust/, \
		helpers/cxgb4_helpers.c bindgen_parameters cxgb4_sys/bindgen_parameters) FORCE
	$(call if_changed_dep,bindings)

$(obj)/rust/sys/sys.o: $(obj)/rust/sys/generated.rs
$(obj)/rust/cxgb4_sys/cxgb4_sys.o: $(obj)/rust/cxgb4_sys/generated.rs

targets += rust/sys/generated.rs rust/cxgb4_sys/generated.rs

ifeq ($(wildcard $(srctree)/rust/zerocopy),)
include $(src)/rust/zerocopy/Makefile.zerocopy
endif

ifdef SAMPLES
include $(src)/samples/Makefile.samples
endif

ifdef RUSTDOC_OUTPUT
include $(src)/scripts/Makefile.rustdoc
endif
