"""Makes an agent's terminal behave as the user's own."""

import termios
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress


@contextmanager
def mirrored(users: int, inner: int) -> Iterator[Callable[[], None]]:
    """Keys pass through unchanged meanwhile. Call the result now and then to follow the window's size."""

    def follow_size() -> None:
        with suppress(termios.error):
            termios.tcsetwinsize(inner, termios.tcgetwinsize(users))

    settings = termios.tcgetattr(users)
    termios.tcsetattr(inner, termios.TCSANOW, settings)
    follow_size()
    tty.setraw(users, termios.TCSANOW)
    try:
        yield follow_size
    finally:
        termios.tcsetattr(users, termios.TCSADRAIN, settings)
