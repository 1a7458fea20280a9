// SPDX-License-Identifier: GPL-2.0

//! The program `c4iwstat`.

fn main() -> std::process::ExitCode {
    c4iwstat::run()
}
