// SPDX-License-Identifier: GPL-2.0
/* Routes, neighbours, network devices and sockets, which are opaque to Rust. */

/*
 * Routes, neighbours, network devices and TCP listeners, for
 * rust/abstractions/net. Each helper takes RCU or the lock that it needs
 * itself, and none sleeps.
 */

struct dst_entry *c4_helper_route4(struct net *net, u32 device, __be32 local, __be32 peer,
				   __be16 local_port, __be16 peer_port, u8 tos)
{
	struct flowi4 flow;
	struct rtable *route;

	route = ip_route_output_ports(net, &flow, NULL, peer, local,
				      peer_port, local_port, IPPROTO_TCP,
				      tos & ~INET_ECN_MASK, device);
	return IS_ERR(route) ? NULL : &route->dst;
}

struct dst_entry *c4_helper_route6(struct net *net, u32 device, const u8 *local, const u8 *peer)
{
	struct flowi6 flow = {};
	struct dst_entry *route;

	if (!IS_ENABLED(CONFIG_IPV6))
		return NULL;

	memcpy(&flow.saddr, local, sizeof(flow.saddr));
	memcpy(&flow.daddr, peer, sizeof(flow.daddr));
	flow.flowi6_oif = device;

	route = ip6_route_output(net, NULL, &flow);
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

/* Returns a reference to a neighbour on the initial namespace's loopback device, or NULL. */
struct neighbour *c4_helper_loopback_neighbour(const void *peer, bool ipv6)
{
	struct net_device *dev = init_net.loopback_dev;
	struct neighbour *neighbour;

	guard(rcu)();
	neighbour = ipv6 ? ip_neigh_gw6(dev, peer) : ip_neigh_gw4(dev, *(const __be32 *)peer);
	if (IS_ERR(neighbour) || !refcount_inc_not_zero(&neighbour->refcnt))
		return NULL;
	return neighbour;
}

void c4_helper_neighbour_put(struct neighbour *neighbour)
{
	neigh_release(neighbour);
}

/* The next seven return a device with a reference, or NULL. */

struct net_device *c4_helper_route_device(const struct dst_entry *route)
{
	struct net_device *dev;

	guard(rcu)();
	dev = dst_dev_rcu(route);
	dev_hold(dev);
	return dev;
}

struct net_device *c4_helper_netdev_owning4(struct net *net, __be32 address)
{
	return ip_dev_find(net, address);
}

/* ipv6_dev_find() searches one VRF: that of the device it is given, if any. */
static struct net_device *find_ipv6_in_any_vrf(struct net *net, const struct in6_addr *address)
{
	struct net_device *dev = ipv6_dev_find(net, address, NULL);

	if (dev)
		return dev;
	for_each_netdev_rcu(net, dev) {
		if (l3mdev_master_ifindex_rcu(dev) && ipv6_dev_find(net, address, dev))
			return dev;
	}
	return NULL;
}

/* If the scope is not 0, only the device with that index is searched. */
struct net_device *c4_helper_netdev_owning6(struct net *net, const u8 *octets, u32 scope)
{
	struct in6_addr address;
	struct net_device *dev;

	if (!IS_ENABLED(CONFIG_IPV6))
		return NULL;

	memcpy(&address, octets, sizeof(address));
	guard(rcu)();
	if (scope) {
		dev = dev_get_by_index_rcu(net, scope);
		dev = dev ? ipv6_dev_find(net, &address, dev) : NULL;
	} else {
		dev = find_ipv6_in_any_vrf(net, &address);
	}
	dev_hold(dev);
	return dev;
}

struct net_device *c4_helper_netdev_by_index(struct net *net, int index)
{
	return dev_get_by_index(net, index);
}

/* The device that a notifier's event takes out of its namespace. */
struct net_device *c4_helper_netdev_unregistering(unsigned long event, void *info)
{
	struct net_device *dev = netdev_notifier_info_to_dev(info);

	if (event != NETDEV_UNREGISTER)
		return NULL;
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

void c4_helper_netdev_put(struct net_device *dev)
{
	dev_put(dev);
}

bool c4_helper_netdev_loops_back(const struct net_device *dev)
{
	return (READ_ONCE(dev->flags) & IFF_LOOPBACK) || netif_is_l3_master(dev);
}

void c4_helper_netdev_mac(const struct net_device *dev, u8 *octets)
{
	memcpy(octets, dev->dev_addr, ETH_ALEN);
}

u32 c4_helper_netdev_mtu(const struct net_device *dev)
{
	return READ_ONCE(dev->mtu);
}

bool c4_helper_netdev_has_carrier(const struct net_device *dev)
{
	return netif_carrier_ok(dev);
}

/* A rename may tear the copy, as it may a line of the kernel's log, but the copy is terminated. */
void c4_helper_netdev_name(const struct net_device *dev, u8 *name)
{
	strscpy(name, dev->name, IFNAMSIZ);
}

bool c4_helper_netdev_is_above(struct net_device *dev, struct net_device *lower)
{
	guard(rcu)();
	return netdev_has_upper_dev_all_rcu(lower, dev);
}

/* What rust/abstractions/net/tcp.rs knows of a listening socket. */
struct c4_tcp_listener {
	/* An IPv4 address is stored as an IPv4-mapped IPv6 address. */
	u8 address[16];
	u64 netns;
	u32 device;
	u32 uid;
	u16 port;
	bool ipv6_only;
};

/* Fills in the whole of *listener, with its padding, if the socket listens. */
static bool describe_tcp_listener(const struct sock *sk, struct c4_tcp_listener *listener)
{
	const struct in6_addr *address;
	struct in6_addr mapped;

	/* A socket in TIME_WAIT lacks some of the other fields. */
	if (READ_ONCE(sk->sk_state) != TCP_LISTEN)
		return false;

	ipv6_addr_set_v4mapped(sk->sk_rcv_saddr, &mapped);
	address = inet6_rcv_saddr(sk) ?: &mapped;

	memset(listener, 0, sizeof(*listener));
	memcpy(listener->address, address, sizeof(listener->address));
	listener->netns = sock_net(sk)->net_cookie;
	listener->device = READ_ONCE(sk->sk_bound_dev_if);
	listener->uid = __kuid_val(sk_uid(sk));
	listener->port = READ_ONCE(sk->sk_num);
	listener->ipv6_only = ipv6_only_sock(sk);
	return true;
}

/* Adds one namespace's listeners to the count that have been found, and returns the new count. */
static size_t add_tcp_listeners(struct net *net, u16 port, struct c4_tcp_listener *found,
				size_t room, size_t count)
{
	struct inet_hashinfo *tables = net->ipv4.tcp_death_row.hashinfo;
	struct inet_bind2_bucket *address_bucket;
	struct inet_bind_bucket *port_bucket;
	struct inet_bind_hashbucket *head;
	struct c4_tcp_listener listener;
	struct sock *sk;

	head = &tables->bhash[inet_bhashfn(net, port, tables->bhash_size)];
	spin_lock_bh(&head->lock);
	inet_bind_bucket_for_each(port_bucket, &head->chain) {
		if (port_bucket->port != port || !net_eq(ib_net(port_bucket), net))
			continue;
		hlist_for_each_entry(address_bucket, &port_bucket->bhash2, bhash_node) {
			sk_for_each_bound(sk, &address_bucket->owners) {
				if (!describe_tcp_listener(sk, &listener))
					continue;
				if (count < room)
					memcpy(&found[count], &listener, sizeof(listener));
				count++;
			}
		}
	}
	spin_unlock_bh(&head->lock);
	return count;
}

/*
 * Stores as many of the port's listeners, in all namespaces, as there is room
 * for, and returns how many there are. The kernel's own look-up needs a packet's
 * address, so it cannot tell what a wildcard would cover.
 */
size_t c4_helper_tcp_listeners(u16 port, struct c4_tcp_listener *found, size_t room)
{
	size_t count = 0;
	struct net *net;

	guard(rcu)();
	for_each_net_rcu(net)
		count = add_tcp_listeners(net, port, found, room, count);
	return count;
}

static int is_tcp_listener(const void *data, struct file *file, unsigned int fd)
{
	const struct c4_tcp_listener *wanted = data;
	struct socket *socket = sock_from_file(file);
	struct c4_tcp_listener listener;
	const struct sock *sk;

	sk = socket ? socket->sk : NULL;
	if (!sk || !sk_is_inet(sk) || sk->sk_type != SOCK_STREAM)
		return false;
	/* An MPTCP socket listens through a TCP socket that has the same address. */
	if (sk->sk_protocol != IPPROTO_TCP && sk->sk_protocol != IPPROTO_MPTCP)
		return false;

	return describe_tcp_listener(sk, &listener) &&
	       !memcmp(listener.address, wanted->address, sizeof(listener.address)) &&
	       listener.netns == wanted->netns && listener.device == wanted->device &&
	       listener.uid == wanted->uid && listener.port == wanted->port &&
	       listener.ipv6_only == wanted->ipv6_only;
}

/* Whether the task has a descriptor of a socket that fits the description. */
bool c4_helper_task_has_tcp_listener(struct task_struct *task,
				     const struct c4_tcp_listener *listener)
{
	bool found;

	task_lock(task);
	found = iterate_fd(task->files, 0, is_tcp_listener, listener);
	task_unlock(task);
	return found;
}

/* The user who would own a socket that the task made now. */
u32 c4_helper_task_socket_uid(struct task_struct *task)
{
	return __kuid_val(task_cred_xxx(task, fsuid));
}
