// SPDX-License-Identifier: GPL-2.0
/*
 * Calls a PCI driver's error handlers, as the PCI core does after an error of the
 * link. The guest's kernels cannot inject such an error.
 *
 * Writing "detect NAME" to the parameter "recovery" reports the error for PCI device
 * NAME, and "resume NAME" reports that its slot has been reset.
 */

#include <linux/module.h>
#include <linux/pci.h>

static int call_handlers(struct pci_dev *device, bool resume)
{
	const struct pci_error_handlers *handlers;

	guard(device)(&device->dev);
	handlers = device->driver ? device->driver->err_handler : NULL;
	if (!handlers)
		return -ENODEV;
	if (!resume) {
		handlers->error_detected(device, pci_channel_io_frozen);
		return 0;
	}
	if (handlers->slot_reset(device) != PCI_ERS_RESULT_RECOVERED)
		return -EIO;
	handlers->resume(device);
	return 0;
}

static int recovery_set(const char *text, const struct kernel_param *parameter)
{
	unsigned int domain, bus, slot, function;
	struct pci_dev *device;
	char step[8];
	int ret;

	if (sscanf(text, "%7s %x:%x:%x.%x", step, &domain, &bus, &slot, &function) != 5)
		return -EINVAL;
	device = pci_get_domain_bus_and_slot(domain, bus, PCI_DEVFN(slot, function));
	if (!device)
		return -ENODEV;
	ret = call_handlers(device, !strcmp(step, "resume"));
	pci_dev_put(device);
	return ret;
}

static const struct kernel_param_ops recovery_operations = { .set = recovery_set };
module_param_cb(recovery, &recovery_operations, NULL, 0200);
