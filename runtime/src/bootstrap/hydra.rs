//! The id of an MPICH job, which its launcher, Hydra, puts in no variable.
//!
//! Each rank descends from a proxy, and all proxies of a job are given the one address at which its
//! `mpiexec` listens.

use std::{fs, iter};

/// That address, if a proxy is among the processes that `process` descends from.
pub(super) fn control_address(process: u32) -> Option<String> {
    iter::successors(parent(process), |&process| parent(process)).find_map(|process| {
        let line = fs::read(format!("/proc/{process}/cmdline")).ok()?;
        let line = String::from_utf8_lossy(&line);
        let mut words = line.split('\0');
        words.next().filter(|program| program.contains("hydra_pmi_proxy"))?;
        words.skip_while(|&word| word != "--control-port").nth(1).map(String::from)
    })
}

fn parent(process: u32) -> Option<u32> {
    let status = fs::read(format!("/proc/{process}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
}

#[cfg(test)]
mod tests {
    use std::{
        io::{BufRead, BufReader},
        os::unix::process::CommandExt,
        process::{Command, Stdio},
    };

    #[test]
    fn a_rank_finds_its_proxy_through_a_wrapper_script() {
        for (program, expected) in [("/bin/hydra_pmi_proxy", Some("box:7")), ("other", None)] {
            let script = r#"sh -c 'sh -c "echo \$\$; read line"; :'; :"#;
            let mut command = Command::new("sh");
            command.arg0(program).args(["-c", script, "-", "--control-port", "box:7"]);
            let mut proxy = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
            let rank = BufReader::new(proxy.stdout.take().unwrap()).lines().next().unwrap();
            let found = super::control_address(rank.unwrap().parse().unwrap());
            proxy.wait().unwrap();
            assert_eq!(found.as_deref(), expected);
        }
    }
}
