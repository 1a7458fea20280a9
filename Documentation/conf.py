# SPDX-License-Identifier: GPL-2.0
"""Sphinx's settings, for make doc."""

from pathlib import Path

project = "iw_cxgb4 in Rust"
release = (Path(__file__).parent.parent / "VERSION").read_text().strip()
highlight_language = "none"
html_show_copyright = False
