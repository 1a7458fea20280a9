// SPDX-License-Identifier: GPL-2.0

//! `report --mask`. The selftest `masking.py` does the same with a real kernel's files.

use crate::{
    archive::{read_back, unpacked},
    machine::{ADAPTER, CXGB4, FUNCTION, Machine},
};
use flate2::read::GzDecoder;
use std::{fs, io};

const LINKS: &str = r#"[{"ifname":"enx000743a1b2c3","address":"00:07:43:a1:b2:c3","addr_info":[
    {"local":"192.0.2.1","prefixlen":24},{"local":"2001:db8::1","prefixlen":64}]}]"#;
const ROUTES: &str = r#"[{"dst":"default","gateway":"192.0.2.2"},{"dst":"192.0.2.0/24"},
    {"dst":"192.0.0.0/16","gateway":"192.0.2.3"},{"dst":"fe80::/64"},{"dst":"2001:db8::1:7200"}]"#;

fn site() -> Machine {
    let machine = Machine::healthy();
    machine.write("bin/ip address.output", LINKS);
    machine.write("bin/ip route.output", ROUTES);
    machine.write("proc/sys/kernel/hostname", "osprey\n");
    machine.write(
        "etc/hosts",
        "::1 localhost\n127.0.1.1 osprey.corp.example osprey db\n",
    );
    // Some versions of `rdma` put no brackets around an IPv6 address.
    let ids = fs::read_to_string(machine.path("bin/rdma.output")).unwrap();
    machine.prints("rdma", &ids.replace("[2001", "2001").replace("]:", ":"));
    let net = machine.path(&format!("{FUNCTION}/net"));
    fs::rename(net.join("eth0"), net.join("enx000743a1b2c3")).unwrap();
    machine
}

#[test]
fn the_answers_differ_only_by_the_stand_ins() {
    let machine = site();
    machine.run("report --mask a.tgz").text();
    for view in ["endpoints --json", "failures --json", "stats", "check"] {
        let mut expected = machine.run(view).text();
        for (plain, stand_in) in [
            ("192.0.2.", "241.0.0."),
            ("2001:db8::", "3fff:0:2::"),
            ("000743a1b2c3", "020000000001"),
        ] {
            expected = expected.replace(plain, stand_in);
        }
        assert_eq!(read_back(&machine, view).text(), expected, "{view}");
    }
    assert!(
        read_back(&machine, "eps --port 50112")
            .text()
            .contains("[nvmet_rdma]")
    );
}

#[test]
fn a_host_may_be_called_by_a_word_of_the_files() {
    for name in [
        "active", "peer", "ep", "up", "sys", "net", "state", "PDID", "cause", "pid",
    ] {
        let machine = site();
        machine.write("proc/sys/kernel/hostname", name);
        let plain = ["endpoints --port 4420", "failures", "stats", "check"]
            .map(|view| (view, machine.run(view).text().split_whitespace().count()));
        machine.run("report --mask a.tgz").text();
        for (view, words) in plain {
            let masked = read_back(&machine, view).text();
            assert_eq!(masked.split_whitespace().count(), words, "{name}: {masked}");
        }
    }
}

#[test]
fn routes_still_show_which_subnet_an_address_is_in() {
    let machine = site();
    machine.run("report --mask a.tgz").text();
    let expected = r#"[
{"dst":"default","gateway":"241.0.0.2"},
{"dst":"241.0.0.0/24"},
{"dst":"241.2.0.0/16","gateway":"241.0.0.3"},
{"dst":"fe80::/64"},
{"dst":"3fff:0:2::3"}
]
"#;
    assert_eq!(unpacked(&machine, "routes.json"), expected);
}

#[test]
fn each_spelling_in_the_log() {
    let kept = [
        "[12.500000] 0000:01:00.4 core::fmt Uld::add 08:54:03 v7.3.8 0.0.0.0 [::]:1 127.0.0.1",
        "cxgb4 0000:01:00.4: Firmware version: 1.23.3.0",
        "cxgb4 0000:01:00.4: firmware on card (1.16.63.0) is too old, installing firmware 1.27.5.0",
        "Code: 48 8b 07 48 85 c0 74 <0f> 0b 48 8b 07 48 85 c0 74",
        "BIOS-e820: [mem 0x0000000000100000-0x000000003ffdffff] localhost dbus ff:ff:ff:ff:ff:ff",
    ];
    let changed = [
        (
            "to 192.0.2.2. src:2001:db8::1",
            "to 241.0.0.2. src:3fff:0:2::1",
        ),
        (
            "2001:db8::2:4420 2001:db8::1:7200",
            "3fff:0:2::2:4420 3fff:0:2::3",
        ),
        (
            "2001:0db8:0000:0000:0000:0000:0000:0001:7200",
            "3fff:0:2::1:7200",
        ),
        (
            "::ffff:192.0.2.1 ip-192-0-2-1 v192.000.002.001",
            "::ffff:241.0.0.1 ip-241-0-0-1 v241.0.0.1",
        ),
        (
            "0xC0000201 RAX: 00000000010200c0, 3221225985",
            "0xf1000001 RAX: 00000000010000f1, 4043309057",
        ),
        (
            "firmware 192.0.2.1 192.0.9.9 10.1.1.1",
            "firmware 241.0.0.1 241.2.0.1 240.0.0.1",
        ),
        (
            "fe80::207:43ff:fea1:b2c3%eth0 020743fffea1b2c3",
            "fe80::2%eth0 000000fffe000001",
        ),
        (
            "(00:07:43:A1:B2:C3) 8000.0:7:43:a1:b2:c3",
            "(02:00:00:00:00:01) 8000.02:00:00:00:00:01",
        ),
        (
            "0007.43a1.b2c3 iwx000743a1b2c30000",
            "0200.0000.0001 iwx0200000000010000",
        ),
        (
            "BOOTIF=01-3c-ec-ef-11-22-33 3cecef112233",
            "BOOTIF=01-02-00-00-00-00-02 020000000002",
        ),
        ("enx3cecef445566.5: renamed", "enx020000000003.5: renamed"),
        (
            "ll header: 00000000: ff ff 3c ec  ..<.",
            "ll header: 00000000: xx xx xx xx  xxxx",
        ),
        (
            "got 3c ec ef 77 88 99 08 06.",
            "got xx xx xx xx xx xx xx xx.",
        ),
        (
            "MAC=3c:ec:ef:77:88:99:3c:ec:ef:77:88:aa:08:00",
            "MAC=xx:xx:xx:xx:xx:xx:xx:xx:xx:xx:xx:xx:xx:xx",
        ),
        (
            "guid 3cec:ef77:8899:0000, 00003cecef778899 0000000000000001",
            "guid xxxx:xxxx:xxxx:xxxx, xxxxxxxxxxxxxxxx xxxxxxxxxxxxxxxx",
        ),
        (
            "wrid 0x0001a2ff:0x00000001 wrid.hi 0x1a2ff rkey=1a2ff",
            "wrid masked:0x00000001 wrid.hi masked rkey=masked",
        ),
        (
            "OSPREY ospreybackup osprey.lab.example db.",
            "name1 name1backup name1 name5.",
        ),
        ("osprey.corp.example mail.corp.example", "name3 mail.name4"),
        (
            "Command line: ip=192.0.2.1::192.0.2.2:255.255.255.0:kite:eth0",
            "Command line: ip=241.0.0.1::241.0.0.2:255.255.255.0:name2:eth0",
        ),
    ];
    let machine = site();
    let lines = kept.map(|line| (line, line)).into_iter().chain(changed);
    let (log, expected): (Vec<_>, Vec<_>) = lines.unzip();
    machine.prints("dmesg", &log.join("\n"));
    machine.run("report --mask a.tgz").text();
    let masked = unpacked(&machine, "dmesg");
    let wrong: Vec<_> = (masked.lines().zip(&expected))
        .filter(|(got, wanted)| got != *wanted)
        .collect();
    assert_eq!((wrong, masked.lines().count()), (vec![], expected.len()));
}

#[test]
fn no_file_and_no_name_of_one_gives_anything_away() {
    let machine = site();
    let region = "stag: idx 0x1a200 valid 1 key 0xfe state 1 pdid 3 perm 0xf ps 0 len 0x40 va 0x7f12345000\n";
    machine.write(&format!("{ADAPTER}/stags"), region);
    let qp = "rc qp sq id 1024 rq id 1025 state 1 onchip 0 ep tid 5 state 7 192.0.2.1:1/1->192.0.2.8:2/2\n";
    machine.write(&format!("{ADAPTER}/qps"), qp);
    let entry = "   7   123456789   INFO   RI  lip 0x00000000cb007109 pip a0b0c0d tid 5\n";
    machine.write(&format!("{CXGB4}/devlog"), entry);
    machine.write("proc/version", "Linux version 7.3.8 (root@osprey)\n");
    machine.write("osprey.log", "on osprey\n");
    machine.spoil(&format!("{FUNCTION}/net/enx000743a1b2c3/flags"));
    let outcome = machine.run("report --mask a.tgz --add osprey.log");
    assert!(
        outcome
            .out
            .contains("enx020000000001/flags: Is a directory"),
        "{outcome:?}"
    );

    let tar = GzDecoder::new(fs::File::open(machine.path("a.tgz")).unwrap());
    let all = io::read_to_string(tar).unwrap();
    for secret in [
        "192.0.", "db8", "a1b2c3", "a1:b2", "osprey", "1a200", "0xfe", "7f12345", "cb007109",
        "a0b0c0d",
    ] {
        assert!(!all.contains(secret), "{secret}");
    }
    for kept in [
        "1.23.3.0",
        "pdid 3 perm 0xf ps 0 len 0x40",
        ":1/1->241.0.0.",
        "123456789",
        "tid 5",
    ] {
        assert!(all.contains(kept), "{kept}");
    }
}
