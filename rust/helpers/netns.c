// SPDX-License-Identifier: GPL-2.0
/* Network namespaces and VRFs, which are opaque to Rust. */

/*
 * For rust/abstractions/net/namespace.rs. A namespace is named by its cookie,
 * which is never reused. Each helper takes RCU itself, and none sleeps.
 */

u64 c4_helper_netns_cookie(const struct net *net)
{
	return net->net_cookie;
}

u64 c4_helper_netns_initial_cookie(void)
{
	return init_net.net_cookie;
}

/* Returns a reference, or NULL. The initial namespace is first in the list. */
struct net *c4_helper_netns_by_cookie(u64 cookie)
{
	struct net *net;

	guard(rcu)();
	for_each_net_rcu(net) {
		if (net->net_cookie == cookie)
			return maybe_get_net(net);
	}
	return NULL;
}

void c4_helper_netns_put(struct net *net)
{
	put_net(net);
}

/* The setting net.ipv4.tcp_l3mdev_accept, which also rules IPv6. */
bool c4_helper_netns_tcp_l3mdev_accept(const struct net *net)
{
	/* Asks whether a socket with no device takes a packet from some VRF's member. */
	return inet_sk_bound_dev_eq(net, 0, 1, 1);
}

u64 c4_helper_netdev_netns_cookie(const struct net_device *dev)
{
	guard(rcu)();
	return dev_net_rcu(dev)->net_cookie;
}

/* The index of the device's VRF, or 0. */
u32 c4_helper_netdev_vrf(struct net_device *dev)
{
	return l3mdev_master_ifindex(dev);
}

static int is_in_netns(struct net_device *dev, struct netdev_nested_priv *wanted)
{
	return dev_net_rcu(dev) == wanted->data;
}

/* Whether the device, or one that is stacked on it, is in the namespace. */
bool c4_helper_netdev_serves_netns(struct net_device *dev, struct net *net)
{
	struct netdev_nested_priv wanted = { .data = net };

	guard(rcu)();
	return is_in_netns(dev, &wanted) ||
	       netdev_walk_all_upper_dev_rcu(dev, is_in_netns, &wanted);
}
