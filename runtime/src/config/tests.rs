use std::time::Duration;

use super::{Algorithm, Channel, Config, Settings, Sources, Transport};
use crate::{Result, bootstrap::fuzz::mutants};

const CLEAN: &str = "WCCL_ALGO=twoshot\nWCCL_TIMEOUT=120\nWCCL_BLOCKS=56\nWCCL_TRANSPORT=tcp\n";

fn resolve(config: &Config, variables: &[(&str, &str)], file: &[u8]) -> Result<Settings> {
    let mut sources = Sources::default();
    sources.add_variables(variables.iter().map(|&(name, value)| (name.into(), value.into())));
    sources.add_file("nccl.conf", file);
    Settings::from_sources(config, sources)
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
fn a_damaged_file_gives_valid_settings_or_names_its_line() {
    let other = "export NCCL_DEBUG=\"INFO\" # x\r\nNCCL_IB_HCA==mlx5_0:1\nRCCL_UNROLL_FACTOR=-1";
    mutants(&[CLEAN, other], |file| match from_file(file) {
        Ok(config) => config.check().unwrap(),
        Err(error) => assert!(error.to_string().contains("nccl.conf, line"), "{error}"),
    });
}
