"""The failures that are shown as a plain message, without a traceback."""


class FactloomError(Exception):
    """A run could not go on. Finished work is kept."""

    exit_code = 1


class InputError(FactloomError):
    """The input, the config or the run folder is wrong."""

    exit_code = 2
