"""Runs a command, and prints its seconds, its seconds of CPU and its peak kilobytes."""

import os
import sys
import time


def main() -> int:
    started = time.monotonic()
    process = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ)
    _, status, usage = os.wait4(process, 0)
    print(time.monotonic() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
    return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(main())
