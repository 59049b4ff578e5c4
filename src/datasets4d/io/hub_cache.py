"""The Hub client's cache of whole files: finding what is there, whoever downloaded it, and downloading more."""

from pathlib import Path
from typing import Any

from huggingface_hub import constants, hf_hub_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from huggingface_hub.utils import httpx
from tqdm import tqdm

from datasets4d.io import http
from datasets4d.io.access import Access
from datasets4d.io.source import Progress
from datasets4d.runtime.errors import DataError, Refused, Unreachable


def repo_folders(repo: str, access: Access) -> list[str]:
    """The repo's folder in each cache that is searched. Downloads go to the first."""
    name = f"datasets--{repo.replace('/', '--')}"
    return [f"{cache}/{name}" for cache in (access.cache_dir, constants.HF_HUB_CACHE) if cache]


def download(repo: str, commit: str, path: str, access: Access, progress: Progress | None, *, again: bool) -> Path:
    """Have `huggingface_hub` download a file, through Xet where the Hub offers that. `again` replaces a bad copy."""
    name = f"hf://datasets/{repo}@{commit}/{path}"

    def attempt() -> str:
        try:
            return hf_hub_download(
                repo,
                path,
                repo_type="dataset",
                revision=commit,
                token=access.token,
                cache_dir=access.cache_dir,
                endpoint=constants.ENDPOINT,
                force_download=again,
                tqdm_class=_relay_to(progress),
            )
        except (OSError, ValueError, RuntimeError, httpx.HTTPError) as error:
            if getattr(error, "errno", None):  # this machine's own, such as a full disk
                raise
            raise _failure_of(name, error) from None

    return Path(http.with_retries(name, attempt))


def _failure_of(name: str, error: BaseException) -> Exception:
    """A download's error as ours. The client's own messages hold signed URLs."""
    if constants.is_offline_mode():
        return http.offline(name)
    retried = isinstance(error, LocalEntryNotFoundError)  # the client has tried its first request several times
    if isinstance(error.__cause__, HfHubHTTPError | httpx.TransportError):
        error = error.__cause__
    if isinstance(error, HfHubHTTPError):
        url = str(error.response.url)
        failure = http.failure_of(name, error.response)
        if isinstance(failure, Refused) and http.on_hub(url):
            return DataError(f"{name}: the file is missing") if failure.code == "EntryNotFound" else failure
        if isinstance(failure, Refused):  # the next try gets a new signature
            failure = http.Transient(url, f"status {failure.status}")
    else:
        failure = http.Transient(constants.ENDPOINT, http.describe(error))
    return Unreachable(f"{name}: the Hub keeps failing at {failure.host}, last with {failure}") if retried else failure


def _relay_to(progress: Progress | None) -> Any:
    class Relay(tqdm):
        """A bar that shows nothing, so that callers can show one for all their files."""

        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(disable=True)

        def update(self, n: Any = 1) -> None:
            if progress:
                progress(n)

        def ignore(self, *args: Any, **options: Any) -> None:
            pass

        # Xet also counts the bytes on the wire. Without these methods it would report them through `update` too.
        update_transfer = set_transfer_postfix_str = set_postfix_str = ignore

    return Relay
