#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# usage: tools/testing/with-package.sh TEST[:WORDS]...
#
# Builds the package, and then does what two-guests.sh does.
set -eu
here=$(dirname "$0")

"$here/../../scripts/deb" >&2
exec "$here/two-guests.sh" "$@"
