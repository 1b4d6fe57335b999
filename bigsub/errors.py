"""Errors that a user can act on. Each message names the cause and the remedy."""


class BigsubError(Exception):
    """The base of every error that bigsub raises on purpose."""


class InputError(BigsubError, ValueError):
    """A file, an array or a setting that cannot be used as given."""


class TooLittleError(InputError):
    """The data is too little for any model."""


class DamagedError(BigsubError):
    """Stored data is missing or fails its checksum."""


class ConflictError(BigsubError):
    """Another writer committed first."""


class StorageError(BigsubError):
    """An object store does not answer, or refuses."""


class ClusterError(BigsubError):
    """The cluster cannot run the job."""


class UnfinishedError(BigsubError):
    """Part of the work is done, and the message names what is not."""


class NoImagesError(InputError):
    """A file of arrays holds none that could be images."""


class TooNarrowError(InputError):
    """A store's type cannot hold some values. The arguments are a message and a type that can."""

    def __str__(self) -> str:
        return str(self.args[0])
