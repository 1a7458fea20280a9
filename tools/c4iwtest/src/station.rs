// SPDX-License-Identifier: GPL-2.0

//! What stands behind an address: the adapter and its driver.

use crate::{link, rdma::Id};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::{
    fmt, fs,
    net::{IpAddr, SocketAddr, UdpSocket},
    time::Duration,
};

const CHELSIO: u32 = 0x1425;

#[derive(Clone, Serialize, Deserialize)]
pub struct Station {
    pub device: String,
    pub generation: u32,
    pub firmware: String,
    /// The module's version, or `C`.
    pub driver: String,
}

impl Station {
    pub fn at(address: IpAddr) -> Result<Self> {
        let any_port = SocketAddr::new(address, 0);
        UdpSocket::bind(any_port)
            .with_context(|| format!("{address} is not an address of this host"))?;
        let find = || {
            let id = Id::new(Duration::ZERO)?;
            id.bind(any_port)?;
            id.device()
        };
        let device = find().with_context(|| {
            let why = link::obstacle(address);
            let why = why.unwrap_or("'c4iwstat' shows the adapters and their ports".into());
            format!("no RDMA device serves {address}; {why}")
        })?;
        let name = device.name;
        ensure!(
            device.vendor == CHELSIO,
            "{address} is on {name}, which is no Chelsio adapter"
        );
        let version = fs::read_to_string("/sys/module/iw_cxgb4/version");
        Ok(Self {
            device: name,
            generation: device.part >> 12,
            firmware: device.firmware,
            driver: version.map_or("C".into(), |version| version.trim().into()),
        })
    }

    pub fn has_our_driver(&self) -> bool {
        self.driver.ends_with("-rust")
    }
}

impl fmt::Display for Station {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            device,
            generation,
            firmware,
            driver,
        } = self;
        write!(
            f,
            "{device}, T{generation}, firmware v{firmware}, driver {driver}"
        )
    }
}
