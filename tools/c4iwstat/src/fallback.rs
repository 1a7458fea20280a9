// SPDX-License-Identifier: GPL-2.0

//! Why the C driver is loaded on a host where ours is installed.

use crate::{
    files::Files,
    host::{Host, MODULE},
};

/// The name of the reason in an archive, which has it only if there is one.
pub const ARCHIVED: &str = "fallback";

const MODULES: &str = "lib/modules";
/// The package's `dkms.conf` keeps here why it has excluded each kernel.
const EXCLUDED: &str = "var/cache/iw_cxgb4/excluded";

/// The version of the package `iw-cxgb4-dkms`.
fn package(files: &Files) -> Option<String> {
    let sources = files.list("usr/src").ok()?;
    let mut versions = (sources.iter()).filter_map(|name| name.strip_prefix("iw-cxgb4-"));
    let is_whole = |version: &&str| files.has(&format!("usr/src/iw-cxgb4-{version}/dkms.conf"));
    versions.rfind(is_whole).map(str::to_owned)
}

fn has_module_of_dkms(files: &Files, release: &str) -> bool {
    let names = files.list(&format!("{MODULES}/{release}/updates/dkms"));
    names.is_ok_and(|names| names.iter().any(|name| name.starts_with("iw_cxgb4.ko")))
}

/// Other drivers of this name can be in `updates` too, so its version must be one of ours.
fn has_module_of_make_install(files: &Files, release: &str) -> bool {
    let module = files.read(&format!("{MODULES}/{release}/updates/iw_cxgb4.ko"));
    let is_ours = |field: &str| field.starts_with("version=") && field.ends_with("-rust");
    module.is_ok_and(|module| module.split('\0').any(is_ours))
}

fn why_dkms_has_no_module(files: &Files, version: &str, release: &str) -> String {
    let again = format!("run 'dkms autoinstall -k {release}'");
    if !files.has(&format!("{MODULES}/{release}/build")) {
        return format!("DKMS lacks the kernel's headers: install linux-headers-{release}");
    }
    if let Ok(record) = files.read(&format!("{EXCLUDED}/{release}")) {
        // The other lines tell of progress.
        let lines = record.lines().filter(|line| !line.starts_with("==>"));
        let words: Vec<_> = lines.flat_map(str::split_whitespace).collect();
        let said = words.join(" ");
        return format!(
            "DKMS has passed over Linux {release} ({said}): put that right, and {again}"
        );
    }
    let log = format!("var/lib/dkms/iw-cxgb4/{version}/build/make.log");
    let heading = format!(" for kernel {release} ");
    if files.read(&log).is_ok_and(|log| log.contains(&heading)) {
        return format!("DKMS has failed to build it for Linux {release}: see /{log}");
    }
    format!("DKMS has not built it for Linux {release}: {again}")
}

fn find(files: &Files) -> Option<String> {
    let release = files.word("proc/sys/kernel/osrelease")?;
    let package = package(files);
    if (package.is_some() && has_module_of_dkms(files, &release))
        || has_module_of_make_install(files, &release)
    {
        return Some(
            "the C driver was loaded before the installation, or from the initramfs: stop what \
             uses RDMA, and run 'rmmod iw_cxgb4 && modprobe iw_cxgb4' and 'update-initramfs -u'"
                .into(),
        );
    }
    if let Some(version) = package {
        return Some(why_dkms_has_no_module(files, &version, &release));
    }
    let mut releases = files.list(MODULES).ok()?.into_iter();
    let other = releases.rfind(|other| has_module_of_make_install(files, other))?;
    Some(format!(
        "it is there for Linux {other}, but not for {release}: run 'make install' again"
    ))
}

/// `None` unless the C driver is loaded and ours is installed.
pub fn reason(host: &Host) -> Option<String> {
    let text = match &host.files {
        Files::Archived(_) => host.files.read(ARCHIVED).ok()?,
        Files::Under(_) if host.files.has(MODULE) && host.driver() == "C" => find(&host.files)?,
        Files::Under(_) => return None,
    };
    Some(text.trim().replace(char::is_control, " "))
}

/// What follows the name of an adapter, or of the host.
pub fn predicate(reason: &str) -> String {
    format!("runs the C driver, though the Rust driver is installed; {reason}")
}
