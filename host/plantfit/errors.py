"""The errors that a user can cause. Each message names the cause and the remedy."""


class PlantfitError(Exception):
    """The base of every error that a user can cause. Its message says what to do.

    >>> try:
    ...     plantfit.reveal("motor")
    ... except plantfit.PlantfitError as error:
    ...     print(error)
    'motor' is not a mystery plant. Those are numbered, as in mystery-7.
    """


class DataError(PlantfitError):
    """A file or an array cannot be used as it is."""


class WriteError(PlantfitError, OSError):
    """A file cannot be written, or must not be."""


class FitError(PlantfitError):
    """The data cannot give the model asked for."""


class DesignError(PlantfitError):
    """The model is too poor, or the specification is out of reach."""


class TableError(PlantfitError):
    """A table cannot be compiled or read."""


class RigError(PlantfitError):
    """A rig file is wrong, or a request does not suit the rig."""


class BoardError(PlantfitError):
    """The board cannot be reached, or refuses a request."""
