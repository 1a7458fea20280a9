// SPDX-License-Identifier: GPL-2.0
/*
 * Writing "STATE PCI-NAME" to the parameter "state" passes that cxgb4_state to the
 * RDMA driver, as cxgb4 does around a reset or an error of the PCI link. cxgb4's own
 * handlers for those cannot serve a test: with any RDMA driver loaded they keep its
 * interrupts, and so fail to bring the adapter up again.
 */

#include <linux/module.h>
#include <linux/pci.h>

#include "cxgb4.h"

static int change(struct pci_dev *device, enum cxgb4_state state)
{
	struct cxgb4_uld_info *uld;
	struct adapter *adapter;

	guard(device)(&device->dev);
	if (!device->driver || strcmp(device->driver->name, "cxgb4"))
		return -ENODEV;
	adapter = pci_get_drvdata(device);
	/* A recovery does this before it brings the ports up. */
	if (state == CXGB4_STATE_UP)
		pci_set_master(device);
	uld = &adapter->uld[CXGB4_ULD_RDMA];
	return uld->handle ? uld->state_change(uld->handle, state) : -ENODEV;
}

static int state_set(const char *text, const struct kernel_param *parameter)
{
	unsigned int state, domain, bus, slot, function;
	struct pci_dev *device;
	int ret;

	if (sscanf(text, "%u %x:%x:%x.%x", &state, &domain, &bus, &slot, &function) != 5)
		return -EINVAL;
	device = pci_get_domain_bus_and_slot(domain, bus, PCI_DEVFN(slot, function));
	if (!device)
		return -ENODEV;
	ret = change(device, state);
	pci_dev_put(device);
	return ret;
}

static const struct kernel_param_ops state_operations = { .set = state_set };
module_param_cb(state, &state_operations, NULL, 0200);
