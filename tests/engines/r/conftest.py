import os

import pytest

from harness.engines.r import install

from conda_channel import ChannelServer

_SETTING_PREFIXES = ("CONDA", "MAMBA", "PIXI", "RATTLER", "XDG_CONFIG", "NETRC", "SSL_CERT")


@pytest.fixture
def start_server(tmp_path, monkeypatch):
    """Starts channel servers, for an `install-r` with an empty home directory and cache."""
    for name in list(os.environ):
        if name.startswith(_SETTING_PREFIXES) or name.upper().endswith(("_PROXY", "_CA_BUNDLE")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("R_PARITY_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(install, "_probe_r_version", lambda prefix: "4.5.0")
    servers = []

    def start(**options):
        servers.append(ChannelServer(**options))
        return servers[-1]

    yield start
    for server in servers:
        server.close()


@pytest.fixture
def mirror(start_server, monkeypatch):
    """A channel server that `CONDA_CHANNEL_ALIAS` names."""
    server = start_server()
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", server.url)
    return server
