# SPDX-License-Identifier: GPL-2.0

# The guest kernel that "make module" builds for: stock or debug.
KERNEL ?= stock

.PHONY: all module run test soak bench lint fuzz clean help

ifdef KDIR
# Only the module, for a kernel tree that the caller has prepared.
OUT ?= $(CURDIR)/build/kdir

all:
	@scripts/check-kernel '$(KDIR)'
	@mkdir -p '$(OUT)'
	+@$(MAKE) --no-print-directory -C '$(KDIR)' M='$(CURDIR)' MO='$(abspath $(OUT))' \
		KERNELRELEASE="$$(scripts/check-kernel --release '$(KDIR)')" modules
else
all: module
endif

module:
	@scripts/module '$(KERNEL)' $(if $(CLIPPY),--clippy)

run test bench lint fuzz:
	@scripts/$@

soak:
	@scripts/soak $(PART)

clean:
	rm -rf build

help:
	@echo 'make run             boot a guest with an emulated T4 and move data through the module'
	@echo 'make test            linters, host tests and kselftests'
	@echo 'make soak [PART=x]   the long tests'
	@echo 'make bench           both drivers side by side'
	@echo 'make lint            the linters alone'
	@echo 'make fuzz            the parsers under cargo-fuzz'
	@echo 'make [KERNEL=debug]  build/KERNEL/iw_cxgb4.ko, for a guest kernel'
	@echo 'make KDIR=DIR        build/kdir/iw_cxgb4.ko, for the prepared kernel tree DIR'
	@echo 'make clean           remove build/; the cached root and kernels stay'
