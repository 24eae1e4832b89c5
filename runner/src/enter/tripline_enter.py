"""Starts the running Python command again under `tripline enter`, and never returns.

The lines that `tripline enter --install` adds to conftest.py or a script execute this text.
"""

from __future__ import annotations

import ctypes
import gc
import os
import subprocess
import sys


def typed_words() -> list[str]:
    """The words after the interpreter's name, with its own flags."""
    if hasattr(sys, "orig_argv"):
        return list(sys.orig_argv[1:])
    count = ctypes.c_int()
    words = ctypes.POINTER(ctypes.c_wchar_p)()
    ctypes.pythonapi.Py_GetArgcArgv(ctypes.byref(count), ctypes.byref(words))
    return [words[index] for index in range(1, count.value)]


def release_streams() -> None:
    """pytest has led the standard streams to files of its own by now."""
    capture = sys.modules.get("_pytest.capture")
    if capture is not None:
        for thing in gc.get_objects():
            if type(thing) is capture.CaptureManager:
                thing.stop_global_capturing()
    sys.stdout.flush()
    sys.stderr.flush()


def can_start_again() -> bool:
    """A prompt, a notebook or a worker has its code from elsewhere than its words."""
    is_interactive = hasattr(sys, "ps1") or sys.argv[0] in ("", "-")
    return not (is_interactive or "ipykernel" in sys.modules or "PYTEST_XDIST_WORKER" in os.environ)


def return_to_first_folder() -> None:
    """A launcher may have changed its folder, so that its own name no longer leads to it."""
    script, first = sys.argv[0], os.environ.get("PWD", ".")
    if not os.path.exists(script) and os.path.exists(os.path.join(first, script)):
        os.chdir(first)


def main() -> None:
    release_streams()
    if not can_start_again():
        sys.exit(
            "tripline: this Python cannot be started again in a sandbox.\n"
            "Start it with `tripline enter -- COMMAND`, or set TRIPLINE_UNGUARDED=1 to go on with no guard."
        )
    words = typed_words()
    return_to_first_folder()
    # pytest-cov and debugpy have set these, to tell a subprocess that they are at work already.
    marks = ("COV_CORE_", "DEBUGPY_RUNNING")
    variables = {name: value for name, value in os.environ.items() if not name.startswith(marks)}
    if "_pytest.config" in sys.modules:
        variables["TRIPLINE_FROM_PYTEST"] = "1"
    command = ["tripline", "enter", "--", sys.executable]
    if "debugpy" in sys.modules and "--connect" in words:
        # The editor ends its session with this process, and takes the new one as a child of it.
        at = words.index("--connect")
        words[at:at] = ["--parent-session-pid", str(os.getpid())]
        os._exit(subprocess.call(command + words, env=variables))
    os.execvpe(command[0], command + words, variables)


main()
