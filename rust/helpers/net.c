// SPDX-License-Identifier: GPL-2.0
/* Routes, neighbours and network devices, which are opaque to Rust. */

struct dst_entry *c4_helper_route4(__be32 local, __be32 peer, __be16 local_port,
				   __be16 peer_port, u8 tos)
{
	struct flowi4 flow;
	struct rtable *route;

	route = ip_route_output_ports(&init_net, &flow, NULL, peer, local,
				      peer_port, local_port, IPPROTO_TCP,
				      tos & ~INET_ECN_MASK, 0);
	return IS_ERR(route) ? NULL : &route->dst;
}

struct dst_entry *c4_helper_route6(const u8 *local, const u8 *peer, u32 scope)
{
	struct flowi6 flow = {};
	struct dst_entry *route;

	if (!IS_ENABLED(CONFIG_IPV6))
		return NULL;

	memcpy(&flow.saddr, local, sizeof(flow.saddr));
	memcpy(&flow.daddr, peer, sizeof(flow.daddr));
	flow.flowi6_oif = scope;

	route = ip6_route_output(&init_net, NULL, &flow);
	if (route->error) {
		dst_release(route);
		return NULL;
	}
	return route;
}

u32 c4_helper_route_mtu(const struct dst_entry *route)
{
	return dst_mtu(route);
}

struct neighbour *c4_helper_route_neighbour(const struct dst_entry *route,
					    const void *peer)
{
	guard(rcu)();
	return dst_neigh_lookup(route, peer);
}

void c4_helper_neighbour_put(struct neighbour *neighbour)
{
	neigh_release(neighbour);
}

/* The next five return a device with a reference, or NULL. */

struct net_device *c4_helper_route_device(const struct dst_entry *route)
{
	struct net_device *dev;

	guard(rcu)();
	dev = dst_dev_rcu(route);
	dev_hold(dev);
	return dev;
}

struct net_device *c4_helper_netdev_owning4(__be32 address)
{
	return ip_dev_find(&init_net, address);
}

/* With a scope, only the device of that index counts. */
struct net_device *c4_helper_netdev_owning6(const u8 *octets, u32 scope)
{
	struct net_device *dev = NULL;
	struct in6_addr address;

	if (!IS_ENABLED(CONFIG_IPV6))
		return NULL;

	memcpy(&address, octets, sizeof(address));
	guard(rcu)();
	if (scope) {
		dev = dev_get_by_index_rcu(&init_net, scope);
		if (!dev)
			return NULL;
	}
	dev = ipv6_dev_find(&init_net, &address, dev);
	dev_hold(dev);
	return dev;
}

struct net_device *c4_helper_netdev_physical(struct net_device *dev)
{
	if (is_vlan_dev(dev))
		dev = vlan_dev_real_dev(dev);
	dev_hold(dev);
	return dev;
}

struct net_device *c4_helper_netdev_vlan(struct net_device *dev, u16 id)
{
	guard(rcu)();
	dev = __vlan_find_dev_deep_rcu(dev, htons(ETH_P_8021Q), id);
	dev_hold(dev);
	return dev;
}

u32 c4_helper_netdev_index(const struct net_device *dev)
{
	return READ_ONCE(dev->ifindex);
}

/* The index of the VLAN device that a notifier's event unregisters, or 0. */
u32 c4_helper_netdev_departing_vlan(unsigned long event, void *info)
{
	struct net_device *dev = netdev_notifier_info_to_dev(info);

	if (event != NETDEV_UNREGISTER || !is_vlan_dev(dev) || !net_eq(dev_net(dev), &init_net))
		return 0;
	return dev->ifindex;
}

void c4_helper_netdev_put(struct net_device *dev)
{
	dev_put(dev);
}

bool c4_helper_netdev_is_loopback(const struct net_device *dev)
{
	return READ_ONCE(dev->flags) & IFF_LOOPBACK;
}

void c4_helper_netdev_mac(const struct net_device *dev, u8 *octets)
{
	memcpy(octets, dev->dev_addr, ETH_ALEN);
}

u32 c4_helper_netdev_mtu(const struct net_device *dev)
{
	return READ_ONCE(dev->mtu);
}

/* The device's primary IPv4 address, or 0. */
__be32 c4_helper_netdev_address4(const struct net_device *dev)
{
	const struct in_ifaddr *entry;
	struct in_device *ip;

	guard(rcu)();
	ip = __in_dev_get_rcu(dev);
	entry = ip ? rcu_dereference(ip->ifa_list) : NULL;
	return entry ? entry->ifa_local : 0;
}

/* Stores the address with which the device would speak on its own link. */
bool c4_helper_netdev_address6(const struct net_device *dev, u8 *octets)
{
	const struct in6_addr all_nodes = IN6ADDR_LINKLOCAL_ALLNODES_INIT;
	struct in6_addr address;

	if (!IS_ENABLED(CONFIG_IPV6) ||
	    ipv6_dev_get_saddr(dev_net(dev), dev, &all_nodes, 0, &address))
		return false;

	memcpy(octets, &address, sizeof(address));
	return true;
}
