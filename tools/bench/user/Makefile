# SPDX-License-Identifier: GPL-2.0

CFLAGS := -O2 -Wall -Wextra -Werror -D_GNU_SOURCE -pthread
LDLIBS := -Wl,--as-needed -lrdmacm -libverbs

all: $(addprefix $(OUT)/,cmload randread regwaits)

$(OUT)/%: %.c
	$(CC) $(CFLAGS) -o $@ $< $(LDLIBS)
