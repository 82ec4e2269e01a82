"""The errors that users can cause. Their messages are written to be shown as they are."""


class CollannotError(Exception):
    """Something is wrong with the call or its input; the message names the cause."""


class AudioError(CollannotError):
    """One file cannot be analysed. Other files are not affected."""


class UntrustedCodeError(CollannotError):
    """A backbone needs its authors' Python code, and the call did not say `trust_remote_code`."""
