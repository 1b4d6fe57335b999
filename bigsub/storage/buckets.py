"""Requests to object stores. Each process takes credentials from its own environment."""

import errno
import os
import random
import re
import time
from collections.abc import Callable
from datetime import timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from bigsub.errors import InputError, StorageError
from bigsub.messages import note

T = TypeVar("T")
#: Passing errors are tried again for so long, with pauses that grow between these seconds.
RETRY_SECONDS = 90.0
FIRST_PAUSE, LONGEST_PAUSE = 0.1, 5.0
#: Answers that blame the request, and yet ask for it again.
PASSING_CODES = ("ConditionalRequestConflict", "OperationAborted", "RequestTimeout")
_SETTINGS = ("AWS_", "GOOGLE_", "AZURE_")
_PROFILE_FILES = {
    "AWS_CONFIG_FILE": "~/.aws/config",
    "AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials",
}


class OddKeyError(OSError):
    """A key that is no path, and that obstore therefore cannot reach."""

    def __init__(self, url: str) -> None:
        super().__init__(errno.EINVAL, "A key has // or a control character. Rename it", url)


def environment() -> tuple[tuple[str, str], ...]:
    return tuple(item for item in os.environ.items() if item[0].startswith(_SETTINGS))


@lru_cache(256)
def client_of(url: str, retries: int, settings: tuple[tuple[str, str], ...], process: int) -> Any:
    try:
        from obstore.store import from_url
    except ImportError:
        raise InputError(f"{url} needs the obstore package. Install bigsub's s3 extra.") from None

    account = _s3_account(url, dict(settings)) if url.startswith("s3") else {}
    endpoints = [value for name, value in settings if name.startswith("AWS_ENDPOINT")]
    is_plain = any(e.startswith("http:") for e in [*endpoints, account.get("endpoint", "")])
    options: Any = {"allow_http": True} if is_plain else None
    pauses = {"init_backoff": FIRST_PAUSE, "max_backoff": LONGEST_PAUSE}
    retrying: Any = {
        "backoff": {name: timedelta(seconds=pause) for name, pause in pauses.items()},
        "max_retries": retries,
        "retry_timeout": timedelta(seconds=RETRY_SECONDS),
    }
    try:
        return from_url(url, client_options=options, retry_config=retrying, **account)
    except Exception as error:
        raise InputError(f"{url} is not a URL that bigsub can use: {_cause(error)}.") from None


def _s3_account(url: str, given: dict[str, str]) -> dict[str, Any]:
    """The options of the user's AWS profile. Without one, obstore reads the environment."""
    has_keys = any(name.startswith(("AWS_ACCESS_KEY_ID", "AWS_SKIP_SIGNATURE")) for name in given)
    files = (Path(given.get(name, usual)).expanduser() for name, usual in _PROFILE_FILES.items())
    has_profile = "AWS_PROFILE" in given or any(map(os.path.isfile, files))
    account = _profile(given) if has_profile and not has_keys else {}
    if has_keys or account:
        return account
    has_role = any(name.startswith(("AWS_WEB_IDENTITY", "AWS_CONTAINER_")) for name in given)
    if not has_role and given.get("AWS_EC2_METADATA_DISABLED", "").lower() == "true":
        raise InputError(
            f"{url} needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY to be set, or a profile in "
            "~/.aws."
        )
    return {}


def _profile(given: dict[str, str]) -> dict[str, Any]:
    from boto3 import Session
    from botocore.exceptions import BotoCoreError, ClientError
    from obstore.auth.boto3 import Boto3CredentialProvider

    try:
        session = Session(region_name=given.get("AWS_REGION"))
        if session.get_credentials() is None:
            return {}
        # Temporary keys are renewed when they have 15 minutes left, so these never outlive them.
        provider = Boto3CredentialProvider(session, ttl=timedelta(minutes=10))
        provider()
        endpoint = session.client("s3").meta.endpoint_url
    except (BotoCoreError, ClientError, ValueError) as error:
        # Its text can quote a file or a program that holds keys.
        raise InputError(
            f"The AWS profile {given.get('AWS_PROFILE', 'default')} cannot be used "
            f"({type(error).__name__}). Check it with `aws sts get-caller-identity`."
        ) from None
    return {"credential_provider": provider, "endpoint": given.get("AWS_ENDPOINT", endpoint)}


def _code(error: Exception) -> str | None:
    found = re.search(r"<Code>(\w+)</Code>", str(error))
    return found[1] if found else None


def _is_passing(error: Exception) -> bool:
    text = str(error).partition("\n\nDebug source")[0]
    # A process with no credentials ends up asking a metadata service that is not there.
    if "/latest/api/token" in text:
        return False
    is_outage = re.search(r"HTTP error|status code: (408|429|50[0234])", text)
    return bool(is_outage) or _code(error) in PASSING_CODES


def _cause(error: Exception) -> str:
    """A server's answer can quote the key that signed the request, so only its code is shown."""
    text = str(error).partition("\n\nDebug source")[0]
    if code := _code(error):
        return f"the server answered {code}"
    return re.sub(r"https?://\S+", "the server", text.partition("<")[0].splitlines()[0]).strip(
        " .:"
    )


def request(bucket: str, url: str, send: Callable[[Any], T]) -> T:
    """Call `send` with the bucket's client, again and again during an outage.

    Its errors become bigsub's and the built-in ones, and name `url`.
    """
    client = client_of(bucket, 0, environment(), os.getpid())
    started, pause = time.monotonic(), FIRST_PAUSE
    from obstore import exceptions

    while True:
        try:
            return send(client)
        except (FileNotFoundError, exceptions.BaseError) as error:
            if not _is_passing(error) or time.monotonic() > started + RETRY_SECONDS:
                raise _explained(error, bucket, url) from None
            if pause < LONGEST_PAUSE <= 2 * pause:
                note(f"{_explained(error, bucket, url)} Trying for up to {RETRY_SECONDS:g} s.")
        time.sleep(pause * random.uniform(0.5, 1))
        pause = min(2 * pause, LONGEST_PAUSE)


def retrying_client(url: str) -> Any:
    """For a library that makes its own requests."""
    return client_of(url, round(RETRY_SECONDS / FIRST_PAUSE), environment(), os.getpid())


def list_odd_keys(bucket: str, prefix: str) -> list[dict[str, Any]]:
    """obstore gives up on a whole listing for one key that is no path."""
    from botocore.exceptions import BotoCoreError, ClientError
    from botocore.session import Session

    where = {"Bucket": bucket.partition("://")[2], "Prefix": f"{prefix}/".lstrip("/")}
    names = {"endpoint_url": "AWS_ENDPOINT", "region_name": "AWS_REGION"}
    settings = {option: os.environ.get(name) for option, name in names.items()}
    try:
        lister = Session().create_client("s3", **settings).get_paginator("list_objects_v2")
        found = [item for page in lister.paginate(**where) for item in page.get("Contents", ())]
    except (BotoCoreError, ClientError) as error:
        raise StorageError(f"{bucket}/{prefix} cannot be listed: {type(error).__name__}.") from None
    fields = {"path": "Key", "size": "Size", "e_tag": "ETag", "last_modified": "LastModified"}
    files = (item for item in found if not item["Key"].endswith("/"))
    return [{ours: item[theirs] for ours, theirs in fields.items()} for item in files]


def _explained(error: Exception, bucket: str, url: str) -> Exception:
    from obstore import exceptions

    code = _code(error)
    if code == "NoSuchBucket":
        return InputError(f"There is no bucket {bucket}. Create it first.")
    if code == "InvalidObjectState":
        return PermissionError(errno.EACCES, "It is archived, and must be restored", url)
    if isinstance(error, exceptions.AlreadyExistsError) and not _is_passing(error):
        return FileExistsError(url)
    if isinstance(error, exceptions.InvalidPathError):
        return OddKeyError(url)
    if isinstance(error, FileNotFoundError):
        return FileNotFoundError(errno.ENOENT, "No such object", url)
    return StorageError(f"{url} cannot be reached: {_cause(error)}.")
