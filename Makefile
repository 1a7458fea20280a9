# SPDX-License-Identifier: GPL-2.0

# The guest kernel that "make module" builds for: stock, debug, or another of scripts/setup.
KERNEL ?= stock

# The installed kernel that "make native" and "make install" build for.
KERNELRELEASE ?= $(shell uname -r)
PREFIX ?= /usr/local
CARGO_TARGET_DIR ?= $(CURDIR)/build/cargo
PROGRAMS = $(CARGO_TARGET_DIR)/$(addsuffix /,$(CARGO_BUILD_TARGET))release

# The architecture of the package: amd64 or arm64.
DEB_ARCH ?= amd64

.PHONY: all module native install uninstall deb
.PHONY: install-c4iwstat uninstall-c4iwstat install-c4iwtest uninstall-c4iwtest
.PHONY: run test soak bench lint fuzz coverage doc rust-analyzer clean help

ifdef KDIR
# Only the module, for a kernel tree that the caller has prepared.
OUT ?= $(CURDIR)/build/kdir

all:
	@scripts/check-kernel '$(KDIR)'
	@mkdir -p '$(OUT)'
	+@$(MAKE) --no-print-directory -C '$(KDIR)' M='$(CURDIR)' MO='$(abspath $(OUT))' \
		KERNELRELEASE="$$(scripts/check-kernel --release '$(KDIR)')" modules

install: all
	@scripts/install-module '$(OUT)/iw_cxgb4.ko'

uninstall:
	@scripts/install-module --remove "$$(scripts/check-kernel --release '$(KDIR)')"
else
all: module

native:
	+@kdir=$$(scripts/prepare-kernel '$(KERNELRELEASE)') && \
		$(MAKE) --no-print-directory KDIR="$$kdir" OUT='$(CURDIR)/build/$(KERNELRELEASE)'

install:
	+@kdir=$$(scripts/prepare-kernel '$(KERNELRELEASE)') && \
		$(MAKE) --no-print-directory KDIR="$$kdir" OUT='$(CURDIR)/build/$(KERNELRELEASE)' install

uninstall:
	@scripts/install-module --remove '$(KERNELRELEASE)'
endif

install-c4iwstat:
	cargo build --release --locked --manifest-path tools/Cargo.toml -p c4iwstat \
		--target-dir '$(CARGO_TARGET_DIR)'
	install -D -t '$(DESTDIR)$(PREFIX)/sbin' '$(PROGRAMS)/c4iwstat'
	install -D -m 644 -t '$(DESTDIR)$(PREFIX)/share/man/man8' tools/c4iwstat/c4iwstat.8
	install -D -m 644 -t '$(DESTDIR)$(PREFIX)/lib/systemd/system' tools/c4iwstat/prometheus/c4iwstat-*
	install -D -m 644 -t '$(DESTDIR)$(PREFIX)/share/c4iwstat' tools/c4iwstat/prometheus/*.yml

uninstall-c4iwstat:
	rm -rf '$(DESTDIR)$(PREFIX)'/sbin/c4iwstat '$(DESTDIR)$(PREFIX)'/share/man/man8/c4iwstat.8 \
		'$(DESTDIR)$(PREFIX)'/lib/systemd/system/c4iwstat-metrics.* '$(DESTDIR)$(PREFIX)'/share/c4iwstat

install-c4iwtest: install-c4iwstat
	cargo build --release --locked --manifest-path tools/Cargo.toml -p c4iwtest \
		--target-dir '$(CARGO_TARGET_DIR)'
	install -D -t '$(DESTDIR)$(PREFIX)/sbin' '$(PROGRAMS)/c4iwtest'
	install -D -m 644 -t '$(DESTDIR)$(PREFIX)/share/man/man8' tools/c4iwtest/c4iwtest.8

uninstall-c4iwtest:
	rm -f '$(DESTDIR)$(PREFIX)/sbin/c4iwtest' '$(DESTDIR)$(PREFIX)/share/man/man8/c4iwtest.8'

module:
	@scripts/module '$(KERNEL)' $(if $(CLIPPY),--clippy)

run test bench lint fuzz coverage doc rust-analyzer:
	@scripts/$@

deb:
	@scripts/deb '$(DEB_ARCH)'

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
	@echo 'make coverage        the lines that the tests run, as a table and in build/coverage'
	@echo 'make [KERNEL=debug]  build/KERNEL/iw_cxgb4.ko, for a guest kernel'
	@echo 'make KDIR=DIR        build/kdir/iw_cxgb4.ko, for the prepared kernel tree DIR'
	@echo 'make native          build/RELEASE/iw_cxgb4.ko, for the running kernel or KERNELRELEASE'
	@echo 'make install         that, or the module for KDIR, into updates/; undo: make uninstall'
	@echo 'make install-c4iwstat  c4iwstat and its timer into PREFIX; undo: make uninstall-c4iwstat'
	@echo 'make install-c4iwtest  the acceptance test too; undo: make uninstall-c4iwtest'
	@echo 'make deb             a DKMS package with both programs, in build/; DEB_ARCH=arm64 for that'
	@echo 'make doc             the manual and rustdoc, in build/doc'
	@echo 'make rust-analyzer   rust-project.json'
	@echo 'make clean           remove build/; the cached root and kernels stay'
