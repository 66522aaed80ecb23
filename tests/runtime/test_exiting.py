import subprocess
import sys

PROGRAM = """
import atexit, ctypes, sys, threading
from webhook.cli import capacity, main

def command():
    "Stands in for a command that ends with status 3."
    atexit.register(print, "cleaned up", end="")
    {during}
    sys.exit(3)

capacity.command = command
try:
    main()
finally:
    {afterwards}
"""
LEAVE_A_THREAD = "threading.Thread(target=threading.Event().wait, daemon=True).start()"
# OpenSSL's handler crashes only a thread that it catches at work. This one always crashes.
ADD_A_HANDLER = "libc = ctypes.CDLL(None); libc.__cxa_atexit(libc.abort, None, None)"


def run(during="pass", afterwards="pass"):
    program = PROGRAM.format(during=during, afterwards=afterwards)
    done = subprocess.run([sys.executable, "-c", program, "capacity"], capture_output=True)
    return done.returncode, done.stdout, done.stderr


def test_no_library_is_torn_down_under_a_running_thread():
    assert run(during=f"{LEAVE_A_THREAD}; {ADD_A_HANDLER}") == (3, b"cleaned up", b"")


def test_a_program_that_calls_main_keeps_its_own_threads_and_exit_status():
    assert run(afterwards=f"{LEAVE_A_THREAD}; sys.exit(7)") == (7, b"cleaned up", b"")
