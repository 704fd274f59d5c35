"""The `skillvisor` command."""

import gc
import sys


def main() -> None:
    # Start-up is mostly imports, which leave nothing to collect.
    gc.disable()
    from skillvisor.cli import fast

    fast.run_and_exit(sys.argv[1:])
    from skillvisor.cli.app import run

    gc.freeze()
    # Analysis makes many short-lived objects and few cycles.
    gc.set_threshold(50_000)
    gc.enable()
    sys.exit(run(sys.argv[1:]))


if __name__ == "__main__":
    main()
