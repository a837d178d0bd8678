//! One child process of a test. It cannot outlive the test.

use std::{
    env,
    io::{BufRead, BufReader, Read, Write},
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    sync::mpsc::{self, Receiver},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

/// Starts the lines that a rank says, to tell them from the test harness's.
pub(crate) const MARK: &str = "@@ ";

/// How long a test waits for a process, unless it says otherwise.
const PATIENCE: Duration = Duration::from_secs(120);

/// Killed when dropped, or when the thread that started it ends.
pub struct Process {
    name: String,
    child: Child,
    /// Each with the time at which it came.
    lines: Receiver<(Instant, String)>,
    stderr: Option<JoinHandle<String>>,
    /// Lines of stdout that were not said with [`Rank::say`](super::Rank::say).
    pub chatter: Vec<String>,
    /// When the line that was last expected came.
    pub heard_at: Instant,
    pub patience: Duration,
}

impl Process {
    pub fn start(name: String, mut command: Command) -> Self {
        // Ranks share a key file beside the test's program, and leave the user's alone.
        if command.get_envs().all(|(name, _)| name != "XDG_CONFIG_HOME") {
            let program = env::current_exe().expect("the test's path");
            command.env("XDG_CONFIG_HOME", program.with_file_name("config"));
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // SAFETY: `prctl` is async-signal-safe.
        unsafe {
            command.pre_exec(|| {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                Ok(())
            })
        };
        let mut child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let (stdout, mut stderr) = child.stdout.take().zip(child.stderr.take()).expect("pipes");
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            let mut lines = BufReader::new(stdout).lines().map_while(Result::ok);
            lines.try_for_each(|line| sender.send((Instant::now(), line)))
        });
        let stderr = Some(thread::spawn(move || {
            let mut bytes = Vec::new();
            let _ = stderr.read_to_end(&mut bytes);
            String::from_utf8_lossy(&bytes).into_owned()
        }));
        let (chatter, heard_at) = (Vec::new(), Instant::now());
        Self { name, child, lines, stderr, chatter, heard_at, patience: PATIENCE }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// A line for [`Rank::hear`](super::Rank::hear).
    #[track_caller]
    pub fn tell(&mut self, line: &str) {
        if self.child.stdin.as_mut().is_none_or(|stdin| writeln!(stdin, "{line}").is_err()) {
            self.fail(&format!("cannot hear {line:?}"));
        }
    }

    /// The rest of the next line that the rank says, which must begin with `start`.
    #[track_caller]
    pub fn expect(&mut self, start: &str) -> String {
        match self.next_line(self.patience) {
            Some(line) if line.starts_with(start) => line[start.len()..].trim().to_owned(),
            line => self.fail(&format!("said {line:?}, not {start:?}")),
        }
    }

    /// `None` if the rank ends, or says nothing in time.
    pub fn next_line(&mut self, limit: Duration) -> Option<String> {
        let start = Instant::now();
        loop {
            let (time, line) =
                self.lines.recv_timeout(limit.saturating_sub(start.elapsed())).ok()?;
            if let Some(said) = line.strip_prefix(MARK) {
                self.heard_at = time;
                return Some(said.to_owned());
            }
            self.chatter.push(line);
        }
    }

    /// `libc::SIGKILL`, `SIGSTOP` and so on.
    pub fn signal(&mut self, signal: i32) {
        if let Ok(None) = self.child.try_wait() {
            // SAFETY: takes no pointer. The child has not been reaped, so the id is still its own.
            unsafe { libc::kill(self.id() as i32, signal) };
        }
    }

    /// Closes its stdin, waits for it to succeed, and returns its stderr.
    #[track_caller]
    pub fn finish(&mut self) -> String {
        let start = Instant::now();
        self.child.stdin = None;
        while self.next_line(self.patience.saturating_sub(start.elapsed())).is_some() {}
        loop {
            match self.child.try_wait() {
                Ok(Some(status)) if status.success() => return self.kill(),
                Ok(None) if start.elapsed() < self.patience => {
                    thread::sleep(Duration::from_millis(1))
                }
                outcome => self.fail(&format!("did not finish well: {outcome:?}")),
            }
        }
    }

    /// Ends it now, and returns its stderr.
    pub fn kill(&mut self) -> String {
        self.signal(libc::SIGKILL);
        self.child.stdin = None;
        let _ = self.child.wait();
        self.stderr.take().and_then(|reader| reader.join().ok()).unwrap_or_default()
    }

    #[track_caller]
    fn fail(&mut self, what: &str) -> ! {
        let stderr = self.kill();
        panic!("{} {what}\n{stderr}", self.name)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let stderr = self.kill();
        if thread::panicking() && !stderr.is_empty() {
            eprintln!("stderr of {}:\n{stderr}", self.name);
        }
    }
}
