// SPDX-License-Identifier: GPL-2.0

//! Tests of the whole adapter, under a small driver that can be made to misbehave.
//!
//! That a real driver works is shown in a guest. These show that a wrong one is caught.

mod chaos;
mod choices;
mod driver;
mod links;
mod measuring;
mod memory;
mod packets;
mod rdma;
mod rules;
mod shapes;
mod steering;
mod stopping;
mod vendor;
