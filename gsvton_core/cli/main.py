"""The entry point, which runs a command and prints expected errors without a traceback."""

import sys
from collections.abc import Sequence
from contextlib import closing

from ..errors import TryOnError
from .arguments import build_parser
from .dispatch import run_command
from .terminal import TerminalRuntime, suppress_native_logs

_INTERRUPTED_EXIT_CODE = 130


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    try:
        with suppress_native_logs(), closing(TerminalRuntime()) as runtime:
            # Imported late: --help needs no torch, and doctor must run on a broken install.
            if arguments.command == "doctor":
                from .doctor import run_doctor

                return run_doctor(runtime)
            if arguments.command == "cache":
                from .cache_command import run_cache

                run_cache(arguments, runtime)
                return 0
            run_command(arguments, runtime)
    except (TryOnError, OSError) as error:
        print(f"gsvton: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED_EXIT_CODE
    print(f"Wrote {arguments.out}")
    return 0
