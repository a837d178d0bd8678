"""What a terminal sends ends the program under `wccl run`. usage: terminal.py PATH/wccl"""

import os
import pty
import signal
import sys


def status_after(hangs_up: bool) -> int:
    child, terminal = pty.fork()
    if child == 0:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        os.execv(sys.argv[1], ["wccl", "run", "sh", "-c", "echo; exec sleep 20"])
    os.read(terminal, 2)
    if hangs_up:
        os.close(terminal)
    else:
        os.write(terminal, b"\x03")
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


assert status_after(hangs_up=True) == 128 + signal.SIGHUP
assert status_after(hangs_up=False) == -signal.SIGINT
