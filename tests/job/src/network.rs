//! Hosts as network namespaces, joined by a switch and cut off from every real network.
//!
//! Each namespace is held by a process, so nothing is left behind however a test ends.

use std::{ffi::OsStr, ops::Index, process::Command};

use crate::process::{MARK, Process};

/// A network namespace with a host name and mounts of its own.
pub struct Host {
    holder: Process,
    number: usize,
}

/// `network[i]` is the host named `host{i}`, with `eth0` at `10.77.0.{i+1}/24`.
pub struct Network {
    hosts: Vec<Host>,
    switch: Host,
}

fn is_root() -> bool {
    // SAFETY: has no preconditions.
    unsafe { libc::geteuid() == 0 }
}

impl Network {
    pub fn new(hosts: usize) -> Self {
        let mut unshare = Command::new("unshare");
        unshare.args((!is_root()).then_some("--map-root-user"));
        let switch = Host::hold(unshare, hosts);
        switch.run("ip link add switch type bridge; ip link set switch up");
        let hosts =
            (0..hosts).map(|number| Host::hold(switch.command("unshare"), number)).collect();
        let network = Self { hosts, switch };
        for host in &network.hosts {
            network.plug_in(host, "eth0");
            host.run(&format!("ip address add {}/24 dev eth0", host.address()));
        }
        network
    }

    /// Gives `host` a card on the switch, with no address yet.
    pub fn plug_in(&self, host: &Host, card: &str) {
        let port = format!("{card}-{}", host.number);
        self.switch.cable(&port, host, card);
        self.switch.run(&format!("ip link set {port} master switch"));
    }
}

impl Index<usize> for Network {
    type Output = Host;

    fn index(&self, number: usize) -> &Host {
        &self.hosts[number]
    }
}

impl Host {
    fn hold(mut unshare: Command, number: usize) -> Self {
        let name = format!("host{number}");
        let script = format!("hostname {name}; ip link set lo up; echo '{MARK}up'; exec cat");
        unshare
            .args(["--net", "--uts", "--mount", "sh", "-ec", &script])
            .env("PATH", search_path());
        let mut holder = Process::start(name, unshare);
        holder.expect("up");
        Self { holder, number }
    }

    /// The address of `eth0`.
    pub fn address(&self) -> String {
        format!("10.77.0.{}", self.number + 1)
    }

    /// Runs `program` on this host.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new("nsenter");
        command.args([
            "--target",
            &self.holder.id().to_string(),
            "--net",
            "--uts",
            "--mount",
            "--wd",
        ]);
        if !is_root() {
            command.args(["--user", "--preserve-credentials"]);
        }
        command.arg(program);
        command
    }

    /// Runs shell commands on this host, and returns what they print.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        let output = self.command("sh").args(["-ec", script]).env("PATH", search_path()).output();
        let output = output.expect("nsenter runs");
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// Writes files, by their paths below `/sys`. From the first, this host sees no others there.
    pub fn show(&self, files: &[(&str, &str)]) {
        let mut script = "[ -e /sys/made-up ] || mount -t tmpfs made-up /sys; cd /sys".to_owned();
        for (path, text) in files.iter().chain(&[("made-up", "")]) {
            script += &format!("; mkdir -p $(dirname {path}); echo '{text}' > {path}");
        }
        self.run(&script);
    }

    /// A direct link with no addresses yet, called `name` here and `other_name` there.
    pub fn cable(&self, name: &str, other: &Self, other_name: &str) {
        let there = other.holder.id();
        self.run(&format!(
            "ip link add {name} type veth peer name {other_name} netns {there}; ip link set {name} up"
        ));
        other.run(&format!("ip link set {other_name} up"));
    }

    /// Silently drops whatever this host sends or is sent.
    pub fn cut_off(&self) {
        self.run(
            "nft 'add table inet off; \
             add chain inet off in { type filter hook input priority 0; policy drop; }; \
             add chain inet off out { type filter hook postrouting priority 0; policy drop; }'",
        );
    }

    /// Silently drops whatever arrives on `interface`.
    pub fn deafen(&self, interface: &str) {
        self.run(&format!(
            "nft 'add table inet cut; \
             add chain inet cut in {{ type filter hook input priority 0; }}; \
             add rule inet cut in iifname {interface} drop'"
        ));
    }
}

/// An ordinary user's `PATH` lacks the network tools.
fn search_path() -> String {
    format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap_or_default())
}
