// SPDX-License-Identifier: GPL-2.0
/*
 * The module's version. It changes with each commit, so it has an object of its
 * own, and nothing else is compiled again.
 */

#include <linux/module.h>

/* The C driver has no version, so this also tells which of the two is loaded. */
MODULE_VERSION(DRIVER_VERSION "-rust");
