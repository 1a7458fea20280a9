# SPDX-License-Identifier: GPL-2.0
"""Adds the crates of Kbuild to the kernel's rust-project.json. scripts/rust-analyzer runs it."""

import json
import re
import sys
from pathlib import Path
from typing import Any

# What Kbuild lets every crate name.
IMPLICIT = ("core", "kernel", "pin_init", "zerocopy", "zerocopy_derive")


def kbuild_list(kbuild: str, variable: str) -> list[str]:
    return " ".join(re.findall(rf"^{variable} := (.*)", kbuild, re.MULTILINE)).split()


def add_crates(crates: list[dict[str, Any]], top: Path, kernel: Path, objects: Path) -> None:
    kbuild = (top / "Kbuild").read_text()
    options = (kernel / "include/generated/rustc_cfg").read_text().splitlines()
    for name in kbuild_list(kbuild, "crates"):
        numbers = {crate["display_name"]: number for number, crate in enumerate(crates)}
        used = [*IMPLICIT, *kbuild_list(kbuild, f"uses-{name}")]
        folders = [top / "rust" / name, objects / "rust" / name]
        crates.append(
            {
                "display_name": name,
                "root_module": str(folders[0] / f"{name}.rs"),
                "edition": "2021",
                "is_workspace_member": True,
                "deps": [{"crate": numbers[other], "name": other} for other in used],
                "cfg": ["MODULE", *(option.removeprefix("--cfg=") for option in options)],
                "env": {"RUST_MODFILE": "iw_cxgb4", "IW_CXGB4_OBJECTS": str(objects / "rust")},
                "source": {"include_dirs": list(map(str, folders)), "exclude_dirs": []},
            }
        )


def main(base: Path, top: Path, kernel: Path, objects: Path, root: Path) -> None:
    project = json.loads(base.read_text())
    for crate in project["crates"]:
        crate["is_workspace_member"] = False
        # The editor runs outside the Debian root, which holds the toolchain.
        if crate["root_module"].startswith(f"{project['sysroot']}/lib/rustlib/"):
            crate["root_module"] = f"{root}{crate['root_module']}"
    project["sysroot"] = f"{root}{project['sysroot']}"
    add_crates(project["crates"], top, kernel, objects)
    (top / "rust-project.json").write_text(json.dumps(project, indent=1) + "\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
