# SPDX-License-Identifier: GPL-2.0
"""The structures of libibverbs and librdmacm, under the names that their headers give them.

rdma_core.py has the C compiler check assertions() against the headers.

pyverbs cannot take their place. It holds Python's interpreter lock in every call, so no thread
could answer for the adapter while another waits in a verb. Its events lack their status, their
object and a file to poll. And it gives no pointers, so its objects cannot be mixed with these.
"""

from collections.abc import Iterator
from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    Union,
    c_int,
    c_size_t,
    c_uint8,
    c_uint16,
    c_uint32,
    c_uint64,
    c_void_p,
    sizeof,
)
from typing import Any

IBV_QPT_RC = 2
IBV_QP_STATE = 1
IBV_QP_ACCESS_FLAGS = 8
IBV_SRQ_LIMIT = 2
IBV_WC_WITH_INV = 8
RDMA_PS_TCP = 0x106
RDMA_OPTION_ID = 0
RDMA_OPTION_ID_TOS = 0
RDMA_OPTION_ID_AFONLY = 2

# A ctypes class that is made at run time.
type Layout = Any
type Field = tuple[Layout, str]

# Each structure's name in C, and whether only its leading fields are declared.
_declared: list[tuple[str, Layout, bool]] = []


def _members(base: type, *fields: Field) -> Layout:
    """Each field is a type, and the names of one or more members that have it."""
    members = [(name, kind) for kind, names in fields for name in names.split()]
    return type("members", (base,), {"_fields_": members, "__slots__": ()})


def _struct(name: str, *fields: Field, leading: bool = False) -> Layout:
    layout = _members(Structure, *fields)
    layout.__name__ = name
    _declared.append((name, layout, leading))
    return layout


sockaddr_in = _struct(
    "sockaddr_in",
    (c_uint16, "sin_family sin_port"),
    (c_uint8 * 4, "sin_addr"),
    (c_uint8 * 8, "sin_zero"),
)
sockaddr_in6 = _struct(
    "sockaddr_in6",
    (c_uint16, "sin6_family sin6_port"),
    (c_uint32, "sin6_flowinfo"),
    (c_uint8 * 16, "sin6_addr"),
    (c_uint32, "sin6_scope_id"),
)

# The data path is inline in verbs.h, and calls the provider through these.
_post = CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)
ibv_context_ops = _struct(
    "ibv_context_ops",
    (c_void_p, "_compat_query_device _compat_query_port _compat_alloc_pd _compat_dealloc_pd"),
    (c_void_p, "_compat_reg_mr _compat_rereg_mr _compat_dereg_mr"),
    (c_void_p, "alloc_mw bind_mw dealloc_mw _compat_create_cq"),
    (CFUNCTYPE(c_int, c_void_p, c_int, c_void_p), "poll_cq"),
    (CFUNCTYPE(c_int, c_void_p, c_int), "req_notify_cq"),
    (c_void_p, "_compat_cq_event _compat_resize_cq _compat_destroy_cq"),
    (c_void_p, "_compat_create_srq _compat_modify_srq _compat_query_srq _compat_destroy_srq"),
    (_post, "post_srq_recv"),
    (c_void_p, "_compat_create_qp _compat_query_qp _compat_modify_qp _compat_destroy_qp"),
    (_post, "post_send post_recv"),
    (c_void_p, "_compat_create_ah _compat_destroy_ah _compat_attach_mcast _compat_detach_mcast"),
    (c_void_p, "_compat_async_event"),
)
ibv_context = _struct(
    "ibv_context",
    (c_void_p, "device"),
    (ibv_context_ops, "ops"),
    (c_int, "cmd_fd async_fd num_comp_vectors"),
    leading=True,
)
ibv_device_attr = _struct(
    "ibv_device_attr",
    (c_uint8 * 64, "fw_ver"),
    (c_uint64, "node_guid sys_image_guid max_mr_size page_size_cap"),
    (c_uint32, "vendor_id vendor_part_id hw_ver"),
    (c_int, "max_qp max_qp_wr device_cap_flags max_sge max_sge_rd max_cq max_cqe max_mr max_pd"),
    (c_int, "max_qp_rd_atom max_ee_rd_atom max_res_rd_atom max_qp_init_rd_atom"),
    (c_int, "max_ee_init_rd_atom atomic_cap max_ee max_rdd max_mw max_raw_ipv6_qp max_raw_ethy_qp"),
    (c_int, "max_mcast_grp max_mcast_qp_attach max_total_mcast_qp_attach max_ah max_fmr"),
    (c_int, "max_map_per_fmr max_srq max_srq_wr max_srq_sge"),
    (c_uint16, "max_pkeys"),
    (c_uint8, "local_ca_ack_delay phys_port_cnt"),
)
ibv_comp_channel = _struct("ibv_comp_channel", (c_void_p, "context"), (c_int, "fd refcnt"))
ibv_async_event = _struct("ibv_async_event", (c_void_p, "element"), (c_int, "event_type"))
ibv_mr = _struct(
    "ibv_mr",
    (c_void_p, "context pd addr"),
    (c_size_t, "length"),
    (c_uint32, "handle lkey rkey"),
)
ibv_cq = _struct(
    "ibv_cq",
    (c_void_p, "context channel cq_context"),
    (c_uint32, "handle"),
    (c_int, "cqe"),
    leading=True,
)
ibv_srq_attr = _struct("ibv_srq_attr", (c_uint32, "max_wr max_sge srq_limit"))
ibv_srq_init_attr = _struct("ibv_srq_init_attr", (c_void_p, "srq_context"), (ibv_srq_attr, "attr"))
ibv_qp = _struct(
    "ibv_qp",
    (c_void_p, "context qp_context pd send_cq recv_cq srq"),
    (c_uint32, "handle qp_num"),
    leading=True,
)
ibv_qp_cap = _struct(
    "ibv_qp_cap", (c_uint32, "max_send_wr max_recv_wr max_send_sge max_recv_sge max_inline_data")
)
ibv_qp_init_attr = _struct(
    "ibv_qp_init_attr",
    (c_void_p, "qp_context send_cq recv_cq srq"),
    (ibv_qp_cap, "cap"),
    (c_int, "qp_type sq_sig_all"),
)
ibv_global_route = _struct(
    "ibv_global_route",
    (c_uint64 * 2, "dgid"),
    (c_uint32, "flow_label"),
    (c_uint8, "sgid_index hop_limit traffic_class"),
)
ibv_ah_attr = _struct(
    "ibv_ah_attr",
    (ibv_global_route, "grh"),
    (c_uint16, "dlid"),
    (c_uint8, "sl src_path_bits static_rate is_global port_num"),
)
ibv_qp_attr = _struct(
    "ibv_qp_attr",
    (c_int, "qp_state cur_qp_state path_mtu path_mig_state"),
    (c_uint32, "qkey rq_psn sq_psn dest_qp_num qp_access_flags"),
    (ibv_qp_cap, "cap"),
    (ibv_ah_attr, "ah_attr alt_ah_attr"),
    (c_uint16, "pkey_index alt_pkey_index"),
    (c_uint8, "en_sqd_async_notify sq_draining max_rd_atomic max_dest_rd_atomic min_rnr_timer"),
    (c_uint8, "port_num timeout retry_cnt rnr_retry alt_port_num alt_timeout"),
    (c_uint32, "rate_limit"),
)
ibv_sge = _struct("ibv_sge", (c_uint64, "addr"), (c_uint32, "length lkey"))
ibv_recv_wr = _struct(
    "ibv_recv_wr",
    (c_uint64, "wr_id"),
    (c_void_p, "next"),
    (POINTER(ibv_sge), "sg_list"),
    (c_int, "num_sge"),
)
ibv_mw_bind_info = _struct(
    "ibv_mw_bind_info", (c_void_p, "mr"), (c_uint64, "addr length"), (c_uint32, "mw_access_flags")
)
_rdma = _members(Structure, (c_uint64, "remote_addr"), (c_uint32, "rkey"))
_atomic = _members(Structure, (c_uint64, "remote_addr compare_add swap"), (c_uint32, "rkey"))
_bind = _members(Structure, (c_void_p, "mw"), (c_uint32, "rkey"), (ibv_mw_bind_info, "bind_info"))
ibv_send_wr = _struct(
    "ibv_send_wr",
    (c_uint64, "wr_id"),
    (c_void_p, "next"),
    (POINTER(ibv_sge), "sg_list"),
    (c_int, "num_sge opcode"),
    # imm_data is also invalidate_rkey.
    (c_uint32, "send_flags imm_data"),
    (_members(Union, (_rdma, "rdma"), (_atomic, "atomic")), "wr"),
    (c_uint32, "qp_type"),
    (_bind, "bind_mw"),
)
ibv_wc = _struct(
    "ibv_wc",
    (c_uint64, "wr_id"),
    (c_int, "status opcode"),
    # imm_data is also invalidated_rkey.
    (c_uint32, "vendor_err byte_len imm_data qp_num src_qp wc_flags"),
    (c_uint16, "pkey_index slid"),
    (c_uint8, "sl dlid_path_bits"),
)

rdma_event_channel = _struct("rdma_event_channel", (c_int, "fd"))
rdma_conn_param = _struct(
    "rdma_conn_param",
    (c_void_p, "private_data"),
    (c_uint8, "private_data_len responder_resources initiator_depth"),
    (c_uint8, "flow_control retry_count rnr_retry_count srq"),
    (c_uint32, "qp_num"),
)
rdma_cm_event = _struct(
    "rdma_cm_event",
    (c_void_p, "id listen_id"),
    (c_int, "event status"),
    (_members(Union, (rdma_conn_param, "conn")), "param"),
    leading=True,
)
_source = _members(Union, (sockaddr_in, "src_sin"), (sockaddr_in6, "src_sin6"))
rdma_cm_id = _struct(
    "rdma_cm_id",
    (c_void_p, "verbs channel context qp"),
    (_members(Structure, (_source, "addr")), "route"),
    leading=True,
)


def _leaves(layout: Layout, prefix: str = "", start: int = 0) -> Iterator[tuple[str, int, int]]:
    """The path, the offset and the size of each innermost member."""
    for name, kind in layout._fields_:
        offset = start + getattr(layout, name).offset
        if issubclass(kind, Structure | Union):
            yield from _leaves(kind, f"{prefix}{name}.", offset)
        else:
            yield prefix + name, offset, sizeof(kind)


def assertions() -> str:
    """C that compiles only if the headers agree with every constant and structure here."""
    constants = (name for name in globals() if name.startswith(("IBV_", "RDMA_")))
    claims = [f"{name} == {globals()[name]}" for name in constants]
    for name, layout, leading in _declared:
        if not leading:
            claims.append(f"sizeof(struct {name}) == {sizeof(layout)}")
        for path, offset, size in _leaves(layout):
            claims.append(f"offsetof(struct {name}, {path}) == {offset}")
            claims.append(f"sizeof(((struct {name} *)0)->{path}) == {size}")
    lines = (f'_Static_assert({claim}, "{claim}");\n' for claim in claims)
    return "#include <stddef.h>\n#include <rdma/rdma_cma.h>\n" + "".join(lines)
