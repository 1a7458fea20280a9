// SPDX-License-Identifier: GPL-2.0
/*
 * Keeps the coverage counters of a module that is unloaded.
 *
 * The counters are in the module's own memory. A notifier is the only code that runs after the
 * module's exit function and before that memory is freed. This one adds up the counters of every
 * load, and shows them in debugfs with the two sections that describe them.
 *
 * scripts/module --coverage marks the bounds of the sections with symbols. A module that has no
 * such symbols, as the C driver, is ignored.
 */

#include <linux/debugfs.h>
#include <linux/module.h>
#include <linux/slab.h>

struct section {
	const char *name;
	/* Where it is in the module that is loaded. */
	const void *loaded;
	struct debugfs_blob_wrapper kept;
};

static struct section counters = { "cnts" }, records = { "data" }, names = { "names" };
static struct section *const sections[] = { &counters, &records, &names };

/* A record finds its counters by their distance, so the reader needs that of the two sections. */
static u64 counters_delta;

/* The instrumented module. Only one of its name is loaded at a time, so it needs no lock. */
static struct module *watched;
static struct dentry *directory;

static const void *find_bound(struct module *mod, const struct section *section, const char *which)
{
	struct mod_kallsyms *table = rcu_dereference_raw(mod->kallsyms);
	char name[32];

	snprintf(name, sizeof(name), "kcover_%s_%s", section->name, which);
	for (unsigned int i = 0; i < table->num_symtab; i++) {
		if (!strcmp(table->strtab + table->symtab[i].st_name, name))
			return (const void *)table->symtab[i].st_value;
	}
	return NULL;
}

/* No code of the module has run yet, so the first copy of its counters holds zeros. */
static int find_section(struct module *mod, struct section *section)
{
	size_t size;

	section->loaded = find_bound(mod, section, "start");
	size = find_bound(mod, section, "end") - section->loaded;
	if (section->kept.data)
		return size == section->kept.size ? 0 : -EINVAL;

	section->kept.data = kvmemdup(section->loaded, size, GFP_KERNEL);
	if (!section->kept.data)
		return -ENOMEM;
	section->kept.size = size;
	return 0;
}

static int watch(struct module *mod)
{
	for (unsigned int i = 0; i < ARRAY_SIZE(sections); i++) {
		int error = find_section(mod, sections[i]);

		if (error)
			return error;
	}
	counters_delta = counters.loaded - records.loaded;
	watched = mod;
	return 0;
}

static void add_counters(void)
{
	const u64 *loaded = counters.loaded;
	u64 *sums = counters.kept.data;

	for (size_t i = 0; i < counters.kept.size / sizeof(*sums); i++)
		sums[i] += loaded[i];
}

static int module_changed(struct notifier_block *block, unsigned long state, void *mod)
{
	if (state == MODULE_STATE_COMING && find_bound(mod, &counters, "start"))
		return notifier_from_errno(watch(mod));

	if (state == MODULE_STATE_GOING && mod == watched) {
		add_counters();
		watched = NULL;
	}
	return NOTIFY_OK;
}

static struct notifier_block notifier = { .notifier_call = module_changed };

/* There is no exit function: the counters are wanted until the guest ends. */
static int __init kcover_init(void)
{
	directory = debugfs_create_dir("kcover", NULL);
	for (unsigned int i = 0; i < ARRAY_SIZE(sections); i++)
		debugfs_create_blob(sections[i]->name, 0400, directory, &sections[i]->kept);
	debugfs_create_u64("counters_delta", 0400, directory, &counters_delta);
	return register_module_notifier(&notifier);
}
module_init(kcover_init);

MODULE_DESCRIPTION("Keeps the coverage counters of unloaded modules");
MODULE_LICENSE("GPL");
