// SPDX-License-Identifier: GPL-2.0
/*
 * Writing "STATE PCI-NAME" to the parameter "state" passes that cxgb4_state to the
 * RDMA driver, as cxgb4 does around a reset or an error of the PCI link. cxgb4's own
 * handlers for those cannot serve a test: with any RDMA driver loaded they keep its
 * interrupts, and so fail to bring the adapter up again.
 *
 * Writing "GENERATION PCI-NAME" to "chip" offers the driver an adapter with a chip that is
 * newer than cxgb4, and so cannot be emulated.
 */

#include <linux/module.h>
#include <linux/pci.h>

#include "cxgb4.h"

typedef int (*action_t)(struct adapter *adapter, unsigned int number);

static int change(struct adapter *adapter, unsigned int state)
{
	struct cxgb4_uld_info *uld = &adapter->uld[CXGB4_ULD_RDMA];

	/* A recovery does this before it brings the ports up. */
	if (state == CXGB4_STATE_UP)
		pci_set_master(adapter->pdev);
	return uld->handle ? uld->state_change(uld->handle, state) : -ENODEV;
}

static int offer(struct adapter *adapter, unsigned int generation)
{
	struct cxgb4_uld_info *uld = &adapter->uld[CXGB4_ULD_RDMA];
	struct cxgb4_lld_info info = {
		.pdev = adapter->pdev,
		.adapter_type = CHELSIO_CHIP_CODE(generation, 0),
	};
	void *handle;
	int ret;

	if (generation <= CHELSIO_T6 || !uld->handle)
		return -EINVAL;
	handle = uld->add(&info);
	if (IS_ERR(handle))
		return PTR_ERR(handle);
	ret = uld->state_change(handle, CXGB4_STATE_UP);
	uld->state_change(handle, CXGB4_STATE_DETACH);
	return ret;
}

static int act(struct pci_dev *device, action_t action, unsigned int number)
{
	guard(device)(&device->dev);
	if (!device->driver || strcmp(device->driver->name, "cxgb4"))
		return -ENODEV;
	return action(pci_get_drvdata(device), number);
}

static int set(const char *text, const struct kernel_param *parameter)
{
	unsigned int number, domain, bus, slot, function;
	struct pci_dev *device;
	int ret;

	if (sscanf(text, "%u %x:%x:%x.%x", &number, &domain, &bus, &slot, &function) != 5)
		return -EINVAL;
	device = pci_get_domain_bus_and_slot(domain, bus, PCI_DEVFN(slot, function));
	if (!device)
		return -ENODEV;
	ret = act(device, parameter->arg, number);
	pci_dev_put(device);
	return ret;
}

static const struct kernel_param_ops operations = { .set = set };
module_param_cb(state, &operations, change, 0200);
module_param_cb(chip, &operations, offer, 0200);
