"""What can go wrong, other than by a call's own exception."""

from concurrent.futures import BrokenExecutor


class Error(RuntimeError):
    """Anagrammer has refused or failed to do something."""


class BrokenPool(Error, BrokenExecutor):
    """The pool has lost its server, or was interrupted. It takes no more calls."""


class CallFailed(Error):
    """A call has ended without returning or raising: its interpreter died, say, or its job was cancelled."""


class CallTimeout(CallFailed, TimeoutError):
    """A call has overrun its `timeout`, and was stopped."""


class StartFailed(CallFailed, BrokenExecutor):
    """No host could start the call: Python or a package is missing there, or `setup` or `initializer` has failed."""


class JobFailed(Error):
    """A job that a `Client` has waited for did not succeed."""


class RemoteTraceback(Exception):
    """The `__cause__` of a call's exception. Its text is the traceback on the call's host."""
