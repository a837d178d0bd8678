//! A terminal for a command to draw on.

use std::{
    fs::File,
    io::Read,
    os::fd::FromRawFd,
    process::{Command, Output, Stdio},
    ptr::{null, null_mut},
    thread,
};

/// Runs the command with a terminal as its stderr, and also returns what it wrote there.
pub fn on_a_terminal(mut command: Command) -> (Output, String) {
    let (mut ours, mut its) = (0, 0);
    // SAFETY: `openpty` gives two descriptors that nobody else owns.
    let (mut ours, its) = unsafe {
        assert_eq!(libc::openpty(&mut ours, &mut its, null_mut(), null(), null()), 0);
        libc::fcntl(its, libc::F_SETFD, libc::FD_CLOEXEC);
        (File::from_raw_fd(ours), File::from_raw_fd(its))
    };
    let reader = thread::spawn(move || {
        let mut bytes = Vec::new();
        // A terminal ends with an error.
        let _ = ours.read_to_end(&mut bytes);
        String::from_utf8_lossy(&bytes).into_owned()
    });
    let output = command.stdout(Stdio::piped()).stderr(its).output().expect("the command runs");
    drop(command);
    (output, reader.join().expect("the terminal is read"))
}
