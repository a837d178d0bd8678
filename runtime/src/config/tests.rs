use std::{ffi::OsStr, os::unix::ffi::OsStrExt, time::Duration};

use super::{Algorithm, Channel, Config, Settings, Transport, sources::Sources};
use crate::{Result, bootstrap::fuzz::mutants};

const CLEAN: &str = "WCCL_ALGO=twoshot\nWCCL_TIMEOUT=120\nWCCL_BLOCKS=56\nWCCL_TRANSPORT=tcp\n";

fn resolve(config: &Config, variables: &[(&str, &str)], file: &[u8]) -> Result<Settings> {
    let mut sources = Sources::default();
    sources.add_variables(variables.iter().map(|&(name, value)| (name.into(), value.into())));
    sources.add_file("nccl.conf", file);
    Settings::from_sources(config, &mut sources)
}

fn from_file(file: impl AsRef<[u8]>) -> Result<Config> {
    resolve(&Config::default(), &[], file.as_ref()).map(|settings| Config::clone(&settings))
}

#[test]
fn a_file_as_people_save_it_equals_the_clean_one() {
    let clean = from_file(CLEAN).unwrap();
    assert_eq!((clean.algorithm, clean.blocks), (Some(Algorithm::TwoShot), Some(56)));
    assert_eq!(
        (clean.timeout, clean.transport),
        (Some(Duration::from_secs(120)), Some(Transport::Tcp))
    );
    let marked = format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"));
    let typed = "# note\n export wccl_algo = \"Two-Shot\"  # why\nWCCL_TIMEOUT=2 min\n\
                 \tWCCL_BLOCKS =0x38\nWCCL_TRANSPORT='TCP'";
    let saved: [Vec<u8>; 5] = [
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        marked.into(),
        CLEAN.replace('\n', "\r").into(),
        typed.into(),
    ];
    saved.iter().for_each(|file| assert_eq!(from_file(file).unwrap(), clean));
}

#[test]
fn code_beats_the_environment_which_beats_the_file() {
    let config = Config { blocks: Some(1), ..Config::default() };
    let variables = [("WCCL_BLOCKS", "2"), ("wccl_algo", "RING"), ("WCCL_TRANSPORT", "")];
    let settings = resolve(&config, &variables, CLEAN.as_bytes()).unwrap();
    assert_eq!((settings.blocks, settings.algorithm), (Some(1), Some(Algorithm::Ring)));
    assert_eq!(settings.transport, Some(Transport::Tcp));
}

#[test]
fn the_names_of_nccl_and_rccl_count() {
    let file = "RCCL_WARP_SPEED_ENABLE=1\nRCCL_WARP_SPEED_CU_COUNT=56\nRCCL_UNROLL_FACTOR=2\n\
                RCCL_THREADS_PER_BLOCK=256\nNCCL_ALGO=Tree\nNCCL_SOCKET_IFNAME=^docker,=x\n\
                NCCL_GRAPH_REGISTER=0";
    let settings = resolve(&Config::default(), &[], file.as_bytes()).unwrap();
    assert_eq!(
        (settings.blocks, settings.threads, settings.unroll),
        (Some(56), Some(256), Some(4))
    );
    assert_eq!((settings.channel, settings.algorithm), (Some(Channel::Warp), None));
    assert_eq!(settings.graph_register, Some(false));
    let interfaces = settings.interfaces.unwrap();
    assert!(interfaces.allows("eth0", None) && !interfaces.allows("docker0", None));
}

#[test]
fn a_bad_value_names_the_setting_its_place_and_its_range() {
    let message = from_file("\nWCCL_BLOCKS=2000").unwrap_err().to_string();
    for part in ["WCCL_BLOCKS", "nccl.conf, line 2", "2000", "1 to 1024"] {
        assert!(message.contains(part), "{message}");
    }
    let config = Config { unroll: Some(3), ..Config::default() };
    assert!(resolve(&config, &[], b"").is_err_and(|error| error.to_string().contains("1, 2 or 4")));
}

#[test]
fn a_range_of_ports_is_read_as_firewalls_write_it() {
    let ports = |value| from_file(format!("WCCL_PORTS={value}")).map(|config| config.ports);
    for value in ["7-9", "7:9", "7 9", "7 - 9", "7–9"] {
        assert_eq!(ports(value).unwrap(), Some(7..=9), "{value}");
    }
    assert_eq!(ports("7").unwrap(), Some(7..=7));
    for value in ["9-7", "0-9", "7-65536", "7-", "7,9", "7-8-9", "-7"] {
        assert!(ports(value).is_err_and(|error| error.to_string().contains("rising")), "{value}");
    }
    assert!(resolve(&Config { ports: Some(0..=9), ..Config::default() }, &[], b"").is_err());
}

#[test]
fn a_damaged_file_gives_valid_settings_or_names_its_line() {
    let other = "export NCCL_DEBUG=\"INFO\" # x\r\nNCCL_IB_HCA==mlx5_0:1\nRCCL_UNROLL_FACTOR=-1";
    mutants(&[CLEAN, other], |file| match from_file(file) {
        Ok(config) => config.check().unwrap(),
        Err(error) => assert!(error.to_string().contains("nccl.conf, line"), "{error}"),
    });
}

/// The settings, and the warnings that reading them gave.
fn with_warnings(name: &str, value: &[u8], file: &[u8]) -> (Settings, Vec<String>) {
    let mut sources = Sources::default();
    sources.add_variables([(name.into(), OsStr::from_bytes(value).into())].into_iter());
    sources.add_file("nccl.conf", file);
    (Settings::from_sources(&Config::default(), &mut sources).unwrap(), sources.warnings)
}

#[test]
fn a_number_of_nccl_is_read_as_there_and_then_clamped_or_ignored() {
    type Field = fn(&Settings) -> Option<u32>;
    type Row = (&'static [u8], Option<u32>, usize);
    let check = |name, field: Field, rows: &[Row]| {
        for &(value, expected, warned) in rows {
            let (settings, warnings) = with_warnings(name, value, b"");
            let got = (field(&settings), warnings.len());
            assert_eq!(got, (expected, warned), "{name}={}: {warnings:?}", value.escape_ascii());
        }
    };
    let blocks: [Row; 10] = [
        (b"0x20", Some(32), 0),
        (b"010", Some(8), 0),
        (b"+7", Some(7), 0),
        (b"16 blocks", Some(16), 1),
        (b"4\xff", Some(4), 1),
        (b"5000", Some(1024), 1),
        (b"0", None, 0),
        (b"-3", None, 1),
        (b"many", None, 1),
        (b"99999999999999999999", None, 1),
    ];
    check("NCCL_MAX_CTAS", |s| s.blocks, &blocks);
    check(
        "RCCL_THREADS_PER_BLOCK",
        |s| s.threads,
        &[(b"96", Some(64), 1), (b"1024", Some(512), 1)],
    );
    check("RCCL_UNROLL_FACTOR", |s| s.unroll, &[(b"5", Some(4), 1), (b"-1", None, 0)]);
    check("NCCL_IB_RETRY_CNT", |s| s.ib_tuning.retries, &[(b"13", Some(7), 1)]);
    check("NCCL_IB_GID_INDEX", |s| s.ib_gid_index, &[(b"300", None, 1), (b"-1", None, 0)]);
    let switch: [Row; 3] = [(b"1;", Some(1), 1), (b"-1", Some(1), 0), (b"maybe", Some(0), 1)];
    check("NCCL_IB_DISABLE", |s| Some(s.ib_disabled.into()), &switch);
    let blocking: [Row; 3] = [(b"0", Some(0), 0), (b"1", Some(1), 0), (b"2", None, 1)];
    check("NCCL_COMM_BLOCKING", |s| s.blocking.map(u32::from), &blocking);
}

#[test]
fn no_value_of_nccl_or_rccl_is_refused() {
    let names = "NCCL_DEBUG NCCL_GRAPH_REGISTER NCCL_MAX_CTAS RCCL_WARP_SPEED_CU_COUNT NCCL_IB_TC \
                 RCCL_THREADS_PER_BLOCK RCCL_UNROLL_FACTOR RCCL_WARP_SPEED_ENABLE NCCL_IB_HCA \
                 NCCL_SOCKET_IFNAME NCCL_SOCKET_FAMILY NCCL_P2P_DISABLE NCCL_COMM_BLOCKING \
                 NCCL_P2P_LEVEL";
    mutants(&["DETAIL", "-0x7fffffffffff", "^=,", "1024", "33.5"], |value| {
        for name in names.split(' ') {
            let (settings, warnings) = with_warnings(name, value, b"");
            settings.check().unwrap();
            assert!(settings.threads_for(64).is_ok() && warnings.len() <= 1, "{warnings:?}");
        }
    });
}

#[test]
fn lines_that_nccl_passes_over_are_passed_over_with_a_warning() {
    let file = b"[site]\nNCCL_MAX_CTAS 4\n# caf\xe9\nNCCL_MAX_CTAS=8\nOTHER=1\n";
    let (settings, warnings) = with_warnings("RCCL_WARP_SPEED_CU_COUNT", b"", file);
    assert_eq!((settings.blocks, warnings.len()), (Some(8), 2));
    assert!(warnings[0].contains("line 1") && warnings[1].contains("line 2"), "{warnings:?}");
    let unmarked: Vec<u8> = CLEAN.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(with_warnings("", b"", &unmarked).1[0].contains("UTF-8"));
}

#[test]
fn a_misspelt_name_of_ours_warns_and_keeps_its_value_to_itself() {
    let (_, warnings) = with_warnings("WCCL_SECERT", b"sesame", b"WCCL_TOOLS=/x\nWCCL_RIG_GPUS=1");
    let [warning] = &warnings[..] else { panic!("{warnings:?}") };
    assert!(warning.starts_with("WCCL_SECERT") && warning.contains("WCCL_SECRET"), "{warning}");
    assert!(!warning.contains("sesame"));
}

#[test]
fn the_p2p_level_is_read_as_nccl_reads_it() {
    let level = |value: &str| with_warnings("NCCL_P2P_LEVEL", value.as_bytes(), b"").0.p2p_level;
    let levels = ["0", "1", "2", "3", "4", "5", "99", "XGMI", "NVB", "PXN", "sys", "-1"]
        .map(|value| level(value).map_or("-".into(), |level| level.to_string()));
    assert_eq!(levels.join(" "), "LOC PIX PXB PHB SYS SYS SYS NVL NVL PXB - -");
}

#[test]
fn host_labels_that_are_not_text_stay_apart() {
    let label = |bytes| with_warnings("NCCL_HOSTID", bytes, b"").0.host_id;
    assert_ne!(label(b"\xfe"), label(b"\xff"));
}

#[test]
fn an_address_is_read_as_nccl_reads_it() {
    for (value, expected, warned) in [
        ("box:29600", "box:29600", 0),
        ("tcp://[fd00::1]:80/", "tcp://[fd00::1]:80/", 0),
        ("fd00::1", "fd00::1", 0),
        ("box", "box:65535", 1),
        ("[::1]", "[::1]:65535", 1),
        ("a:1,b:2", "a:1", 1),
        ("box:70000", "box:4464", 1),
        ("box:-2", "box:65534", 1),
        ("box:80:1", "box:80", 1),
    ] {
        let (settings, warnings) = with_warnings("NCCL_COMM_ID", value.as_bytes(), b"");
        assert_eq!((settings.rendezvous.as_deref(), warnings.len()), (Some(expected), warned));
    }
}

#[test]
fn a_spelling_that_nccl_ignores_takes_no_interface_away() {
    for (name, value, file) in [
        ("NCCL_SOCKET_FAMILY", "IPv6", ""),
        ("NCCL_SOCKET_FAMILY", "af_inet6", ""),
        ("NCCL_SOCKET_IFNAME", "^ETH", ""),
        ("NCCL_SOCKET_IFNAME", "^lo;eth", ""),
        ("NCCL_SOCKET_IFNAME", "ETH", ""),
        ("nccl_socket_ifname", "ib0", ""),
        ("", "", "nccl_socket_ifname=ib0"),
    ] {
        let (settings, _) = with_warnings(name, value.as_bytes(), file.as_bytes());
        let is_allowed = settings.interfaces.is_none_or(|list| list.allows("eth0", None));
        assert!(is_allowed && settings.family.is_none(), "{name}={value} {file}");
    }
}
