# Runs the shell script that is its argument on a new terminal, until that ends or stdin does.
import os
import pty
import select
import signal
import sys


def read(fd: int) -> bytes:
    try:
        return os.read(fd, 65536)
    except OSError:
        return b""


def hang_up(*_: object) -> None:
    """Gives the child a second to end, since process 1 may not reap it."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.close(terminal)
    signal.alarm(1)
    os.waitpid(child, 0)
    sys.exit(129)


child, terminal = pty.fork()
if child == 0:
    for name in "HUP INT QUIT PIPE TERM XFSZ TSTP TTIN TTOU".split():
        signal.signal(getattr(signal, "SIG" + name), signal.SIG_DFL)
    os.execvp("sh", ["sh", sys.argv[1]])

# What it left in the background may keep the terminal open.
ended, bell = os.pipe()
signal.signal(signal.SIGCHLD, lambda *_: os.write(bell, b"."))
signal.signal(signal.SIGHUP, hang_up)
signal.signal(signal.SIGTERM, hang_up)
os.write(bell, b".")
os.set_blocking(terminal, False)
keys = b""
last_reads = 0
while last_reads < 100:
    readable, writable, _ = select.select([terminal, ended] + [0] * (not keys),
                                          [terminal] * bool(keys), [], 0.05 if last_reads else None)
    if terminal in readable:
        output = read(terminal)
        if not output:
            break
        sys.stdout.buffer.write(output)
        sys.stdout.buffer.flush()
    elif last_reads:
        break
    if ended in readable and read(ended) and not last_reads:
        last_reads = int(bool(os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT)))
    elif last_reads:
        last_reads += 1
    if writable:
        try:
            keys = keys[os.write(terminal, keys):]
        except OSError:
            pass
    if 0 in readable:
        keys = read(0)
        if not keys:
            hang_up()

status = os.waitpid(child, 0)[1]
sys.exit(128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status))
