"""Exceptions and warnings."""


class DruthersError(Exception):
    """Something the user can mend. The message says what, where and how."""


class InputError(DruthersError, ValueError):
    """Answers, features or options that cannot be used."""


class ModelFileError(DruthersError):
    """A model file that is damaged, foreign or from a newer release."""


class WriteError(DruthersError, OSError):
    """A file, or standard output, that could not be written. It has the system's `errno`."""

    def __str__(self) -> str:
        return f"Cannot write {self.filename}: {self.strerror}."


class FitError(DruthersError):
    """A fit that broke down and has no result to give."""


class JudgeError(DruthersError):
    """A judge that kept failing. The answers that it did give are kept."""


class DruthersWarning(UserWarning):
    """Something in the data or the fit that may change how the result should be read."""


class ConvergenceWarning(DruthersWarning):
    """The fit stopped before it had settled. Its result is still usable."""
