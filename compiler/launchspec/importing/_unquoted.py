"""Arguments that have variables outside quotes, and so may not stay one word."""

from launchspec.importing.draft import Word


class Unquoted(Word):
    """An argument with a variable outside quotes, whose blanks split it."""


class Bare(Unquoted):
    """An argument that is nothing but such variables. It vanishes where they are empty."""
