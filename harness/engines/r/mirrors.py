"""Reads the mirrors of conda-forge, and the network settings, of conda, mamba and pixi."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.request import getproxies

import rattler
import yaml
from rattler.exceptions import ConfigError

from harness.data.files import decode_source
from harness.errors import InvalidInputError, SourceLocation

CHANNEL = "conda-forge"
DEFAULT_URL = rattler.Channel(CHANNEL).base_url.rstrip("/")
_SCALAR_DEFAULTS = frozendict(
    channel_alias="", ssl_verify="true", remote_read_timeout_secs="60", remote_max_retries="5"
)
_SETTING_TYPES = frozendict(
    channels=list,
    custom_channels=dict,
    custom_multichannels=dict,
    mirrored_channels=dict,
    proxy_servers=dict,
)
_CONFIG_HINT = "correct it, as it may name your mirror"


@dataclass(frozen=True, repr=False)
class NetworkSettings:
    """How to reach conda-forge. The URLs of mirrors and proxies may contain credentials."""

    urls: Sequence[str]  # in the order in which to try them
    proxies: Mapping[str, str]  # by `scheme` or `scheme://host`; an empty value means no proxy
    non_proxy_hosts: Sequence[str]
    verifies_tls: bool
    ca_bundle: Path | None
    credentials_path: Path  # in rattler's JSON format
    timeout_seconds: float  # for each read, not for a whole file
    max_retries: int


def redact_credentials(text: str) -> str:
    """Return `text` without the passwords and tokens that a URL may contain."""
    return re.sub(r"(?<=://).*@|(?<=/)t/[^/\s]+/", "", text)


def _iterate_conda_config_paths() -> Iterator[Path]:
    """Yield conda's configuration paths in increasing order of precedence."""
    home, get = Path.home(), os.environ.get

    def list_paths(*directories: str | Path | None) -> Iterator[Path]:
        for directory in filter(None, directories):
            yield from (Path(directory, name) for name in (".condarc", "condarc"))
            yield from sorted(Path(directory, "condarc.d").glob("*.y*ml"))

    root = get("CONDA_ROOT") or ((exe := get("CONDA_EXE")) and Path(exe).parent.parent)
    xdg_directory = (xdg := get("XDG_CONFIG_HOME")) and Path(xdg, "conda")
    yield from list_paths("/etc/conda", "/var/lib/conda", root, get("MAMBA_ROOT_PREFIX"))
    yield from list_paths(xdg_directory, home / ".config/conda", home / ".conda")
    yield from (home / ".condarc", home / ".mambarc")
    yield from list_paths(get("CONDA_PREFIX"))
    yield from (Path(path).expanduser() for path in (get("CONDARC"), get("MAMBARC")) if path)


def _load_conda_sources() -> list[dict[str, Any]]:
    """Return the settings of the environment and of each file, highest precedence first."""
    sources = []
    for path in filter(Path.is_file, _iterate_conda_config_paths()):
        location = SourceLocation(str(path))
        try:
            items = (yaml.safe_load(decode_source(path.read_bytes(), location)) or {}).items()
        except OSError as error:
            message = f"cannot read conda's settings: {error.strerror}"
            raise InvalidInputError(message, _CONFIG_HINT, location) from None
        except (yaml.YAMLError, AttributeError) as error:  # Its text may quote a credential.
            mark = getattr(error, "problem_mark", None)
            raise InvalidInputError(
                "cannot read conda's settings: the file is not a valid YAML mapping",
                "write `key: value` with a space after the colon, and indent with spaces",
                location.with_line(mark and mark.line + 1),
            ) from None
        sources.append({key: value for key, value in items if value not in (None, "")})
        for key, expected_type in _SETTING_TYPES.items():
            if not isinstance(sources[-1].get(key, expected_type()), expected_type):
                message = f"`{key}` must be a {'list' if expected_type is list else 'mapping'}"
                raise InvalidInputError(message, _CONFIG_HINT, location)
    for tool in ("CONDA", "MAMBA"):
        values = {
            key: os.getenv(f"{tool}_{key.upper()}") for key in [*_SCALAR_DEFAULTS, "channels"]
        }
        sources.append({k: v.split(",") if k == "channels" else v for k, v in values.items() if v})
    return sources[::-1]


def _normalize_urls(value: Any, suffix: str = "") -> list[str]:
    """Return the URLs in the string or list `value`, with variables expanded and `suffix` added.

    As in conda, an absolute path is a `file` URL, and a URL may end in a platform's directory.
    """
    items = value if isinstance(value, list) else [value]
    texts = [os.path.expandvars(str(item)).strip() for item in items]
    texts = [Path(x).expanduser().as_uri() if x.startswith(("/", "~/")) else x for x in texts]
    return [
        re.sub(rf"((?<={CHANNEL})/(noarch|(linux|osx|win)-\w+))?/*$", "", text) + suffix
        for text in texts
        if "://" in text
    ]


def _require_urls(key: str, value: Any, suffix: str = "") -> list[str]:
    """Return `_normalize_urls` of the setting `key`, which must have a URL unless it is empty."""
    if not (urls := _normalize_urls(value, suffix)) and value:
        raise InvalidInputError(f"conda's `{key}` is not a URL", "start it with https://")
    return urls


def _select_urls(sources: Sequence[dict[str, Any]], alias: str, pixi: rattler.Config) -> list[str]:
    def list_entries(key: str, suffix: str = "") -> list[list[str]]:
        values = [source.get(key, {}).get(CHANNEL) for source in sources]
        if key == "custom_multichannels":  # It may also list the names of channels.
            return [_normalize_urls(value) for value in values]
        return [_require_urls(key, value, suffix) for value in values]

    def filter_channels(channels: Any) -> list[str]:
        return [url for url in _normalize_urls(channels) if CHANNEL in url.split("/")[-1]]

    # conda's order, and then the keys that conda does not read.
    candidates = [
        *(filter_channels(source.get("channels")) for source in sources),
        *list_entries("custom_multichannels"),
        *list_entries("custom_channels", f"/{CHANNEL}"),
        _require_urls("channel_alias", alias, f"/{CHANNEL}"),
        filter_channels(pixi.default_channels),
        *list_entries("mirrored_channels"),
        [DEFAULT_URL],
    ]
    # A list that starts with the default URL, as Miniforge's does, is not a choice of mirror.
    urls = min(filter(None, candidates), key=lambda urls: urls[0] == DEFAULT_URL)
    # The longest matching prefix applies, as in pixi. A token is part of the upstream's path, so
    # it is removed before the rest of that path is appended to a mirror's URL.
    public_url = redact_credentials(f"{urls[0]}/")
    mirrors = {redact_credentials(f"{k.rstrip('/')}/"): v for k, v in pixi.mirrors.items()}
    for prefix in sorted(filter(public_url.startswith, mirrors), key=len, reverse=True):
        if mirror_urls := _normalize_urls(mirrors[prefix], public_url[len(prefix) - 1 : -1]):
            return mirror_urls
    return urls


def load_network_settings() -> NetworkSettings:
    """Return the user's settings. Raises `InvalidInputError` if one is malformed."""
    try:
        pixi = rattler.Config.load_from_default_locations("pixi")
    except ConfigError:
        raise InvalidInputError("cannot read pixi's config.toml", _CONFIG_HINT) from None
    sources = _load_conda_sources()
    scalars = {
        key: os.path.expandvars(str(next((s[key] for s in sources if key in s), default)))
        for key, default in _SCALAR_DEFAULTS.items()
    }
    pixi_proxies = {"http": pixi.proxy_http, "https": pixi.proxy_https}
    proxies = {scheme: url for scheme, url in pixi_proxies.items() if url} | getproxies()
    for source in reversed(sources):
        for key, url in source.get("proxy_servers", {}).items():
            proxies[key] = os.path.expandvars(str(url or ""))
    ssl_verify = scalars["ssl_verify"]
    is_disabled = ssl_verify.lower() in ("false", "no", "n", "off", "0")
    if is_disabled or ssl_verify.lower() in ("true", "yes", "y", "on", "1", "truststore"):
        ssl_verify = os.getenv("REQUESTS_CA_BUNDLE") or os.getenv("CURL_CA_BUNDLE") or ""
    try:
        timeout_seconds = float(scalars["remote_read_timeout_secs"])
        max_retries = int(scalars["remote_max_retries"])
    except ValueError:
        timeout_seconds = max_retries = 0
    if not (0 < timeout_seconds < 1e6 and max_retries >= 0):
        raise InvalidInputError(
            "`remote_read_timeout_secs` must be a number > 0, and `remote_max_retries` an integer"
            " >= 0",
            "correct conda's settings",
        )
    default_credentials = (
        os.getenv("RATTLER_AUTH_FILE") or Path.home() / ".rattler/credentials.json"
    )
    return NetworkSettings(
        _select_urls(sources, scalars["channel_alias"], pixi),
        proxies,
        pixi.proxy_non_proxy_hosts,
        not (is_disabled or pixi.tls_no_verify),
        Path(ssl_verify).expanduser() if ssl_verify else None,
        Path(pixi.authentication_override_file or default_credentials),
        timeout_seconds,
        max_retries,
    )
