"""The errors that trustmpc raises. Each message names the cause and the fix."""


class TrustMPCError(ValueError):
    """An argument, a plant or a file cannot be used."""


class PlantError(TrustMPCError):
    """The plant, its weights or its limits do not make a control problem that can be solved."""


class DataError(TrustMPCError):
    """A file or a table cannot be read as it stands."""
