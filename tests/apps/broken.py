"""A module that fails before it gets to its tool."""

import a_library_that_is_not_installed


def transcribe():
    return a_library_that_is_not_installed
