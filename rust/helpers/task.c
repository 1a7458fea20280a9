// SPDX-License-Identifier: GPL-2.0
/* The current task. */

/* For rust/abstractions/task.rs, in process context. */
bool c4_helper_current_has_fatal_signal(void)
{
	return fatal_signal_pending(current);
}
