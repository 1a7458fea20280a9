// SPDX-License-Identifier: GPL-2.0

//! Decides whether the caller of a connect or an accept owns the queue pair that it names.
//!
//! A connect or an accept names its queue pair by a number, which a user can choose freely and the
//! RDMA core does not check. The core calls the driver in the task that made the call, so the
//! current task is the one to check. Its descriptors are searched under the lock of its file table.

use core::{
    mem::offset_of,
    ptr, //
};
use kernel::{
    current,
    ffi::{
        c_int,
        c_uint,
        c_void, //
    },
    str::{
        CStr,
        CStrExt, //
    },
    sync::aref::ARef,
    task::Task, //
};

/// The consumer that has created a queue pair.
pub(crate) enum Owner {
    /// Whoever has a descriptor of the uverbs file whose `struct ib_uverbs_file` is at this
    /// address. The descriptor is what allows every other verb on the queue pair, so the right to
    /// connect follows it through `fork`, a Unix socket or a change of credentials.
    User { file: usize },
    /// A consumer in the kernel, which was running in `process` at the time.
    Kernel { process: ARef<Task> },
}

impl Owner {
    /// Returns the owner of a queue pair that the current task is creating.
    ///
    /// # Safety
    ///
    /// `udata` is the argument of the `create_qp` operation that is running.
    pub(crate) unsafe fn creator(udata: *mut sys::ib_udata) -> Self {
        if udata.is_null() {
            let process = current!().group_leader().into();
            return Self::Kernel { process };
        }
        // SAFETY: A user's command that creates an object has a context, which is live until the
        // command ends and whose file never changes.
        let file = unsafe { (*sys::ib_udata_context(udata)).ufile };
        Self::User { file: file.addr() }
    }

    /// Tells whether the current task may connect `qp` to `id`. `self` is the owner of `qp`.
    ///
    /// # Safety
    ///
    /// `id` and `qp` are live. The queue pair keeps the address of its file from being reused.
    pub(crate) unsafe fn may_connect(&self, id: *mut sys::iw_cm_id, qp: *mut sys::ib_qp) -> bool {
        match self {
            Self::User { file } => has_open(*file),
            Self::Kernel { process } => {
                // SAFETY: `id` is live, and its consumer sets the context before it uses the id.
                let context = unsafe { (*id).context };
                // A kernel consumer that has not used `rdma_create_qp()` passes a QP number, just
                // as a user does. A call in a kernel thread cannot be a user's. In any other task
                // the two look alike, so the process must be the QP's creator, and have
                // `CAP_SYS_RAWIO`.
                is_qp_of(context, qp) || is_kernel_thread() || is_privileged(process)
            }
        }
    }
}

/// Tells whether `context` is an `rdma_cm_id` for which `rdma_create_qp()` has made `qp`. A user's
/// `rdma_cm_id` never has a queue pair in the kernel.
fn is_qp_of(context: *mut c_void, qp: *mut sys::ib_qp) -> bool {
    let field = context.wrapping_byte_add(offset_of!(sys::rdma_cm_id, qp));
    let mut found: *mut sys::ib_qp = ptr::null_mut();
    // SAFETY: `found` has room for what is copied. The source may be any address, which matters
    // because a module that uses iw_cm without rdma_cm chooses its own context.
    let status = unsafe {
        sys::copy_from_kernel_nofault((&raw mut found).cast(), field, size_of_val(&found))
    };
    status == 0 && found == qp
}

fn is_kernel_thread() -> bool {
    // SAFETY: The current task is live, and only it changes its own flags.
    let flags = unsafe { (*Task::current_raw()).flags };
    flags & sys::PF_KTHREAD != 0
}

/// Tells whether the current task belongs to `process` and has `CAP_SYS_RAWIO`.
fn is_privileged(process: &Task) -> bool {
    // SAFETY: The function only looks at the current task's credentials.
    ptr::eq(current!().group_leader(), process) && unsafe { sys::capable_of_raw_io() }
}

/// Tells whether the current task has a descriptor of the uverbs file at the address `wanted`.
fn has_open(wanted: usize) -> bool {
    let wanted = ptr::without_provenance(wanted);
    // SAFETY: Only the current task replaces its own table of files, and `iterate_fd()` accepts
    // a task that has none. `is_wanted` does not sleep, and does not follow `wanted`.
    unsafe { sys::iterate_fd((*Task::current_raw()).files, 0, Some(is_wanted), wanted) != 0 }
}

/// # Safety
///
/// `file` stays open during the call.
unsafe extern "C" fn is_wanted(wanted: *const c_void, file: *mut sys::file, _: c_uint) -> c_int {
    // SAFETY: The file is open.
    if unsafe { (*file).private_data }.addr() != wanted.addr() {
        return 0;
    }
    // Other kinds of file may keep a stale pointer in that field, or a number of the user's.
    // SAFETY: The file is open, and was not opened with `O_PATH`, as it has private data.
    let name = unsafe { sys::file_char_device_name(file) };
    // SAFETY: The name is a C string, which the open file keeps by way of its device.
    let name = (!name.is_null()).then(|| unsafe { CStr::from_char_ptr(name) });
    name.is_some_and(|name| name.to_bytes().starts_with(b"uverbs"))
        .into()
}
