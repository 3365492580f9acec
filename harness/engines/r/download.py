"""Downloads files from one mirror, and sends the mirror's credential to no other host.

rattler's HTTP client is unsuitable: it has no read timeout, and after a redirect to another host
it sends a URL's token in `Referer`, and `Authorization` again on a second redirect.
"""

import json
import netrc
import os
import re
import socket
import ssl
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatchcase
from http import HTTPStatus
from http.client import HTTPException, IncompleteRead
from pathlib import Path
from threading import Event
from typing import Any, override
from urllib.error import HTTPError, URLError
from urllib.parse import unquote, urlsplit
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

import truststore

from harness.engines.r.mirrors import CHANNEL, NetworkSettings, redact_credentials
from harness.errors import InvalidInputError, SourceLocation, VerificationError
from harness.version import __version__

_CHUNK_BYTES = 1 << 18
_TRANSIENT_STATUSES = frozenset({408, 429, 500, 502, 503, 504})
_NETWORK_HINT = "check the network, and any mirror or proxy in conda's or pixi's settings"
_PROXY_HINT = "check the proxy's credential, as in HTTPS_PROXY=http://USER:PASSWORD@HOST:PORT"


class DownloadError(VerificationError):
    """A mirror did not deliver a file."""

    status: int | None = None  # of the HTTP response, if there was one


def _is_transient(cause: BaseException | str) -> bool:
    if isinstance(cause, HTTPError):
        return cause.code in _TRANSIENT_STATUSES
    if isinstance(cause, socket.gaierror):
        return cause.errno == socket.EAI_AGAIN
    return isinstance(cause, ConnectionError | IncompleteRead)


def _format_basic_authorization(user: str, password: str) -> str:
    return "Basic " + b64encode(f"{user}:{password}".encode()).decode()


def _resolve_credential(url: str, credentials_path: Path) -> tuple[str, str]:
    """Return `url` without its user and password, and its `Authorization` header, if any.

    The sources, in order, are `url` itself, the file at `credentials_path`, and netrc.
    """
    if match := re.fullmatch(r"(https?://)([^:]*):?(.*)@(.*)", url):
        return match[1] + match[4], _format_basic_authorization(*map(unquote, match.group(2, 3)))
    parts = urlsplit(url)
    host, store = parts.hostname or "", {}
    try:
        with suppress(FileNotFoundError):
            store = dict(json.loads(credentials_path.read_bytes()))
    except ValueError, TypeError, OSError:
        location = SourceLocation(str(credentials_path))
        raise InvalidInputError("cannot read the credentials", "correct them", location) from None
    # `*.example.com` also covers example.com.
    wildcards = [key for key in store if key.startswith("*.") and fnmatchcase(f".{host}", key)]
    match store.get(host) or store.get(max(wildcards, key=len, default="")):
        case {"BearerToken": token} | {"OAuth": {"access_token": token}}:
            return url, f"Bearer {token}"
        case {"BasicHTTP": {"username": user, "password": password}}:
            return url, _format_basic_authorization(user, password)
        case {"CondaToken": token} if "/t/" not in parts.path:
            return parts._replace(path=f"/t/{token}{parts.path}").geturl(), ""
    with suppress(OSError, netrc.NetrcParseError, KeyError):  # A `default` entry names no host.
        user, _, password = netrc.netrc(os.getenv("NETRC") or Path.home() / ".netrc").hosts[host]
        return url, _format_basic_authorization(user, password)
    return url, ""


def _create_tls_context(settings: NetworkSettings) -> ssl.SSLContext:
    """Return a context that trusts the `ca_bundle` of `settings`, or else the system's roots."""
    bundle = settings.ca_bundle
    if settings.verifies_tls and not bundle:
        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not settings.verifies_tls:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif bundle:
        try:
            context.load_verify_locations(*((None, bundle) if bundle.is_dir() else (bundle,)))
        except OSError:
            hint = "`ssl_verify` or REQUESTS_CA_BUNDLE must name an existing file in PEM format"
            raise InvalidInputError(f"cannot read certificates from {bundle}", hint) from None
    return context


class _RoutingHandler(ProxyHandler):
    """Chooses the proxy and the credential anew for each request, including each redirect."""

    def __init__(self, settings: NetworkSettings, url: str, authorization: str) -> None:
        super().__init__({"http": "", "https": ""})
        self._settings, self._origin, self._authorization = settings, urlsplit(url), authorization

    @override
    def proxy_open(self, req: Request, proxy: str, type: str) -> Any:
        url, proxies = urlsplit(req.full_url), self._settings.proxies
        is_same_origin = url.netloc == self._origin.netloc and type in (
            self._origin.scheme,
            "https",
        )
        if self._authorization and is_same_origin:
            req.add_unredirected_header("Authorization", self._authorization)
        req.remove_header("Proxy-authorization")  # urllib copies it to a redirect
        keys = [f"{type}://{url.hostname}", type, "all"]
        proxy = next((proxies[key] for key in keys if key in proxies), "")
        domains = tuple(f".{host.lstrip('*.')}" for host in self._settings.non_proxy_hosts)
        if not proxy or f".{url.hostname}".endswith(domains):
            return None
        return super().proxy_open(req, proxy, type)


class Mirror:
    """One location of the channel. Threads may share it."""

    def __init__(self, url: str, settings: NetworkSettings) -> None:
        self.public_url = redact_credentials(url)
        self.settings = settings
        self.cancelled = Event()  # ends the downloads in progress
        self._url, self._authorization = _resolve_credential(url, settings.credentials_path)

    def download(
        self, path: str, destination: Path, is_intact: Callable[[], bool] = lambda: True
    ) -> None:
        """Save the channel's file `path` as `destination`, and retry after a transient error.

        Raises `DownloadError` on failure, or if `is_intact` then returns false.
        """
        for attempt in range(self.settings.max_retries + 1):
            try:
                self._transfer(path, destination)
            except (OSError, HTTPException, ValueError) as error:
                cause = error.reason if type(error) is URLError else error
                can_retry = _is_transient(cause) and attempt < self.settings.max_retries
                if not can_retry or self.cancelled.wait(min(8, 2**attempt / 4)):
                    raise self._build_error(path, cause) from None
            else:
                if is_intact():
                    return
                raise self._build_error(path, "its checksum differs from the one in the index")

    def _transfer(self, path: str, destination: Path) -> None:
        if not self._url.startswith(("http:", "https:", "file:")):
            raise URLError("only http, https and file URLs are supported")
        # Threads do not share a context, which truststore locks during a handshake.
        opener = build_opener(
            _RoutingHandler(self.settings, self._url, self._authorization),
            HTTPSHandler(context=_create_tls_context(self.settings)),
        )
        opener.addheaders = [("User-Agent", f"r-parity/{__version__}")]
        response = opener.open(f"{self._url}/{path}", timeout=self.settings.timeout_seconds)
        with response, destination.open("wb") as file:
            while not self.cancelled.is_set() and (chunk := response.read1(_CHUNK_BYTES)):
                file.write(chunk)
            if getattr(response, "length", 0):
                raise IncompleteRead(b"")

    def _build_error(self, path: str, cause: BaseException | str) -> DownloadError:
        reason, hint, status = redact_credentials(str(cause)), _NETWORK_HINT, None
        match cause:
            case HTTPError():
                status = cause.code
                cause.close()
                reason = f"HTTP status {status}"
                if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
                    hint = "check this host's credential, in its URL, ~/.netrc or RATTLER_AUTH_FILE"
                    if not self._authorization and self._url == self.public_url:
                        reason += ", and no credential was found for this host"
                elif status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
                    hint = _PROXY_HINT
                elif status == HTTPStatus.NOT_FOUND and self.public_url.endswith(f"/{CHANNEL}" * 2):
                    hint = f"remove /{CHANNEL} from the mirror's URL, as it is appended"
            case OSError() if reason.startswith("Tunnel connection failed: 407"):
                hint = _PROXY_HINT
            case FileNotFoundError():
                status = HTTPStatus.NOT_FOUND
            case TimeoutError():
                reason = f"the server sent nothing for {self.settings.timeout_seconds:g} s"
                hint = "run it again, or raise CONDA_REMOTE_READ_TIMEOUT_SECS"
            case ssl.SSLCertVerificationError():
                hint = "set REQUESTS_CA_BUNDLE to the file with your network's certificates"
            case IncompleteRead():
                reason = "the connection closed early"
            case ValueError():  # Its text may quote a part of a credential.
                reason = "the mirror's URL, its credential or the proxy's URL is malformed"
        error = DownloadError(f"cannot download {self.public_url}/{path}: {reason}", hint)
        error.status = status
        return error
