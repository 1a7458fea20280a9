# SPDX-License-Identifier: GPL-2.0

# In a kernel tree the default serves; elsewhere, name a kernel's selftests.
KSELFTEST_DIR ?= ..

TEST_PROGS := $(wildcard *.py *.sh)
TEST_FILES := clients kverbs lib rdma_core.txt workloads.txt

include $(KSELFTEST_DIR)/lib.mk
