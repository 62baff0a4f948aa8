"""Files named by a path or by an https URL, which is downloaded once."""

import hashlib
import http.client
import re
import sys
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path
from typing import Any, BinaryIO

from tqdm import tqdm

from dnnlib.errors import SteadyGANError, describe_os_error
from dnnlib.files import atomic_write, cache_folder
from dnnlib.signatures import LFS_POINTER

PATIENCE_SECONDS = 60.0  # for each answer of the server, not for the whole download
CHUNK_BYTES = 1 << 20
_URL = re.compile(r"([a-z][a-z0-9+.-]+)://", re.IGNORECASE)  # two letters or more: C:// is a drive
_FILE_URL = re.compile(r"file://(?:localhost)?(/(?!/).*)", re.IGNORECASE)  # on this machine only
_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body)", re.IGNORECASE)
_NETWORK_ERRORS = (OSError, http.client.HTTPException, ValueError)  # ValueError: a malformed address
_NOT_HTTPS = "not an https address. Use one, or fetch the file and give its path"


class _Refused(Exception):
    """Its message is the reason, without the address."""


def local_file(source: str | Path, notice: str = "") -> Path:
    """Pass a URL as text: `Path` would collapse its two slashes. `notice` is shown before a download."""
    if not (isinstance(source, str) and _URL.match(source)):
        try:
            return Path(source).expanduser()
        except RuntimeError:
            raise SteadyGANError(f"Cannot find the home folder that {source} refers to.") from None
    if local := _FILE_URL.match(source):
        return Path(urllib.request.url2pathname(local[1]))
    url = source.partition("#")[0]
    try:
        if not url.lower().startswith("https://"):
            raise _Refused(f"it is {_NOT_HTTPS}")
        path = cache_path(url)
        if not path.is_file():
            if notice:
                print(notice, file=sys.stderr)
            _download(url, path)
    except _Refused as reason:
        raise SteadyGANError(f"Cannot download {url}: {reason}.") from None
    except _NETWORK_ERRORS as error:
        raise SteadyGANError(f"Cannot download {url}: {_describe(error)}.") from None
    return path


class _HttpsRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, req: Any, fp: Any, code: int, msg: str, headers: Any, newurl: str) -> Any:
        if not newurl.lower().startswith("https://"):
            fp.close()
            raise _Refused(f"it redirects to {newurl}, which is {_NOT_HTTPS}")
        return super().redirect_request(req, fp, code, msg, headers, newurl)


def cache_path(url: str) -> Path:
    # The digest tells addresses apart; the name keeps the suffix, and lets people tidy the folder.
    name = urllib.parse.unquote(urllib.parse.urlsplit(url).path).rpartition("/")[2]
    safe_name = re.sub(r"[^A-Za-z0-9._-]", "_", name)[-100:].rstrip(".") or "file"
    digest = hashlib.sha256(url.encode(errors="backslashreplace")).hexdigest()[:16]
    return cache_folder("downloads") / f"{digest}-{safe_name}"


def _download(url: str, path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _Refused(f"{describe_os_error(error)}. Set STEADYGAN_CACHE to a writable folder") from None
    escaped = urllib.parse.quote(url, safe="%/:?&=@+,;!$'()*[]")  # pasted addresses may hold spaces
    request = urllib.request.Request(escaped, headers={"User-Agent": "steadygan"})
    opener = urllib.request.build_opener(_HttpsRedirects)
    with opener.open(request, timeout=PATIENCE_SECONDS) as response, atomic_write(path) as file:
        if response.status != http.HTTPStatus.OK:
            raise _Refused(f"the server answered {response.status} {response.reason}, not with a whole file")
        _copy(response, file, label=path.name.partition("-")[2])


def _copy(response: http.client.HTTPResponse, file: BinaryIO, label: str) -> None:
    promised, received = response.length, 0
    with tqdm(desc=f"Downloading {label}", total=promised, unit="B", unit_scale=True, disable=None) as bar:
        while chunk := _read(response):
            # By content: some servers label every file text/html.
            if not received and _WEB_PAGE.match(chunk):
                raise _Refused("the server sent a web page, not a file. Use the file's direct link")
            if not received and chunk.startswith(LFS_POINTER):
                raise _Refused("the server sent a Git LFS pointer, not the file. Use the file's download link")
            file.write(chunk)
            received += len(chunk)
            bar.update(len(chunk))
    if promised is not None and received != promised:
        raise _Refused(f"the connection closed after {received:,} of {promised:,} bytes. Try again")
    if not received:
        raise _Refused("the server sent an empty file")


def _read(response: http.client.HTTPResponse) -> bytes:
    try:
        return response.read(CHUNK_BYTES)
    except _NETWORK_ERRORS as error:  # `atomic_write` would take it for a failure of the disk
        raise _Refused(f"{_describe(error)}. Try again") from None


def _describe(error: Exception) -> str:
    if isinstance(error, urllib.error.HTTPError):
        error.close()
        return f"the server answered {error.code} {str(error.reason).partition(chr(10))[0].rstrip('.')}"
    if isinstance(error, http.client.IncompleteRead):
        return "the connection closed before the end of the file"
    cause = error.reason if isinstance(error, urllib.error.URLError) else error
    if isinstance(cause, TimeoutError):
        return f"the server was silent for {PATIENCE_SECONDS:g} seconds"
    return str(cause) or type(cause).__name__
