"""The mirrors, credentials, proxies, certificates and timeouts of `install-r`, on loopback."""

import json
import socket
import ssl
import subprocess
import time
from base64 import b64encode

import pytest

from harness.engines.r import conda
from harness.engines.r.download import DownloadError
from harness.engines.r.mirrors import DEFAULT_URL, load_network_settings
from harness.errors import InvalidInputError

from conda_channel import install_packages

SECRET = "made-up-secret"
BASIC = "Basic " + b64encode(f"me:{SECRET}".encode()).decode()
MINIFORGE_URLS = [DEFAULT_URL, "https://backup.invalid/conda-forge"]
MINIFORGE = f"channels: [conda-forge]\nmirrored_channels: {{conda-forge: {MINIFORGE_URLS}}}"


@pytest.fixture
def write_file(start_server, tmp_path):
    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    return write


@pytest.fixture
def miniforge(write_file, tmp_path, monkeypatch):
    """Miniforge with its base environment active, so its .condarc outranks the user's."""
    write_file("miniforge/.condarc", MINIFORGE)
    monkeypatch.setenv("CONDA_EXE", str(tmp_path / "miniforge/bin/conda"))
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path / "miniforge"))


def contains_secret(text):
    return SECRET in text or BASIC in text


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (".condarc", "channel_alias: URL/"),
        (".condarc", "custom_multichannels: {conda-forge: [URL/conda-forge]}"),
        (".config/conda/.condarc", "custom_channels:\n  conda-forge: URL"),
        (".conda/condarc.d/work.yml", "channels: [defaults, URL/conda-forge]"),
        (".condarc", "channels: [URL/conda-forge/linux-64/]"),
        (".mambarc", "mirrored_channels:\n  conda-forge: [URL/conda-forge]"),
        (".pixi/config.toml", 'default-channels = ["URL/conda-forge"]'),
        (".pixi/config.toml", f'[mirrors]\n"{DEFAULT_URL}" = ["URL/conda-forge"]'),
        (".config/rattler/config.toml", f'[mirrors]\n"{DEFAULT_URL[:-12]}" = ["URL"]'),
    ],
)
def test_explicit_mirror_outranks_miniforge(miniforge, write_file, file, text):
    write_file(file, text.replace("URL", "https://mirror.invalid"))
    assert load_network_settings().urls == ["https://mirror.invalid/conda-forge"]


def test_settings_have_the_precedence_that_conda_gives_them(miniforge, write_file, monkeypatch):
    def assert_host(host):
        assert load_network_settings().urls == [f"https://{host}.invalid/conda-forge"]

    assert load_network_settings().urls == MINIFORGE_URLS
    write_file(".mambarc", "mirrored_channels: {conda-forge: [https://a.invalid/conda-forge]}")
    assert_host("a")
    write_file(".conda/condarc", "channel_alias: https://b.invalid")
    assert_host("b")
    write_file(".condarc", "channel_alias: https://c.invalid")
    assert_host("c")
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", "https://d.invalid")
    assert_host("d")
    write_file(".conda/condarc", "custom_channels: {conda-forge: 'https://e.invalid'}")
    write_file(".condarc", "custom_channels: {other: 'https://other.invalid'}")
    assert_host("e")
    write_file(
        "work.yml", "custom_multichannels: {conda-forge: ['https://$NAME.invalid/conda-forge']}"
    )
    monkeypatch.setenv("CONDARC", "~/work.yml")
    monkeypatch.setenv("NAME", "f")
    assert_host("f")
    monkeypatch.setenv("CONDA_CHANNELS", "bioconda, https://g.invalid/conda-forge")
    assert_host("g")


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        (".condarc", f"channels: [{SECRET}", "cannot read conda's settings"),
        (".condarc", f"proxy_servers: http://me:{SECRET}@proxy.invalid", "must be a mapping"),
        (".condarc", f"channels:\n\t- {SECRET}", r"condarc:2: .* not a valid YAML mapping"),
        (".condarc", f"channel_alias:https://me:{SECRET}@a.invalid", "not a valid YAML mapping"),
        (".condarc", f"custom_channels: {{conda-forge: {SECRET}@a.invalid}}", "is not a URL"),
        (".condarc", f"mirrored_channels: {{conda-forge: [{SECRET}@a.invalid]}}", "is not a URL"),
        (".condarc", "remote_read_timeout_secs: soon", "must be a number"),
        (".condarc", "ssl_verify: /no/such.pem", "cannot read certificates from /no/such.pem"),
        (".pixi/config.toml", f'default-channels = ["{SECRET}', "cannot read pixi's"),
        (".rattler/credentials.json", f'{{"{SECRET}', "cannot read the credentials"),
    ],
)
def test_malformed_setting_is_an_error_before_any_request(mirror, write_file, file, text, message):
    write_file(file, text)
    with pytest.raises(InvalidInputError, match=message) as caught:
        install_packages()
    assert not contains_secret(str(caught.value))
    assert not mirror.requests


@pytest.fixture(params=["url", "url token", "netrc", "BearerToken", "BasicHTTP", "CondaToken"])
def private_mirror(request, start_server, write_file):
    """A server that requires a credential. Its host is localhost, and other servers' 127.0.0.1."""
    server = start_server()
    server.url = server.url.replace("127.0.0.1", "localhost")
    server.channel_url = f"{server.url}/conda-forge"
    server.require_authorization(f"Bearer {SECRET}" if request.param == "BearerToken" else BASIC)
    if request.param in ("url token", "CondaToken"):
        server.on_request = lambda path: None if path.startswith(f"/t/{SECRET}/") else 401
    match request.param:
        case "url":
            server.channel_url = server.channel_url.replace("//", f"//me:{SECRET}@")
        case "url token":
            server.channel_url = f"{server.url}/t/{SECRET}/conda-forge"
        case "netrc":
            write_file(".netrc", f"machine localhost login me password {SECRET}")
        case kind:
            value = {"username": "me", "password": SECRET} if kind == "BasicHTTP" else SECRET
            write_file(".rattler/credentials.json", json.dumps({"localhost": {kind: value}}))
    return server


def set_pixi_mirrors(write_file, upstream_url, *mirror_urls):
    text = f'default-channels = ["{upstream_url}"]\n[mirrors]\n"{upstream_url}" = {[*mirror_urls]}'
    write_file(".pixi/config.toml", text)


def test_mirror_gets_its_own_credential_which_is_never_printed_or_written(
    private_mirror, start_server, write_file, tmp_path
):
    upstream, lines = start_server(), []
    set_pixi_mirrors(write_file, f"{upstream.url}/conda-forge", private_mirror.channel_url)
    assert "r-base" in install_packages(report_progress=lines.append)
    authorize = private_mirror.on_request
    private_mirror.on_request = lambda path: 403 if "r-extra" in path else authorize(path)
    with pytest.raises(DownloadError, match="HTTP status 403") as caught:
        install_packages("extra", report_progress=lines.append)
    files = [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    contents = [path.read_text("latin-1") for path in files]
    assert not contains_secret(str([lines, str(caught.value), files, contents]))
    assert not upstream.requests


def test_upstream_credential_is_not_sent_to_its_mirror(private_mirror, start_server, write_file):
    public = start_server()
    set_pixi_mirrors(write_file, private_mirror.channel_url, f"{public.url}/conda-forge")
    assert "r-base" in install_packages()
    assert not contains_secret(str(public.requests))
    assert not private_mirror.requests


def test_credential_does_not_follow_redirects(private_mirror, start_server, write_file):
    storage, authorize = start_server(), private_mirror.on_request
    private_mirror.on_request = lambda path: (
        authorize(path) or f"{storage.url}/first{path[path.index('/conda-forge') :]}"
    )
    storage.on_request = lambda path: "first" in path and path.replace("first", "second")
    write_file(".condarc", f"channels: ['{private_mirror.channel_url}']")
    assert "r-base" in install_packages()
    assert any(path.startswith("/second") for path in storage.request_counts)
    assert not contains_secret(str(storage.requests))


def test_credential_follows_a_redirect_on_the_same_server(mirror, monkeypatch):
    mirror.require_authorization(BASIC)
    authorize = mirror.on_request
    mirror.on_request = lambda path: authorize(path) or ("moved" not in path and f"/moved{path}")
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", mirror.url.replace("//", f"//me:{SECRET}@"))
    assert "r-base" in install_packages()


def test_next_mirror_is_tried_without_the_credential(private_mirror, start_server, write_file):
    public, authorize, lines = start_server(), private_mirror.on_request, []
    private_mirror.on_request = lambda path: authorize(path) or ("r-base" in path and 404)
    urls = [private_mirror.channel_url, f"{public.url}/conda-forge"]
    write_file(".mambarc", f"mirrored_channels: {{conda-forge: {urls}}}")
    assert "r-base" in install_packages(report_progress=lines.append)
    assert "HTTP status 404; trying the next mirror" in str(lines)
    assert not contains_secret(str([public.requests, lines]))


@pytest.mark.parametrize("url_part", ["noarch/repodata", "r-base"])
@pytest.mark.parametrize("is_mid_body", [False, True])
def test_stalled_server_times_out_and_installs_nothing(
    mirror, monkeypatch, tmp_path, url_part, is_mid_body
):
    def block_request(path):
        if url_part in path:
            mirror.closed.wait(60)

    def split_body(path, content):
        yield content[:100]
        block_request(path)
        yield content[100:]

    with monkeypatch.context() as patch:
        patch.setenv("CONDA_REMOTE_READ_TIMEOUT_SECS", "1")
        patch.setattr(
            mirror, *[("on_request", block_request), ("split_body", split_body)][is_mid_body]
        )
        with pytest.raises(DownloadError, match=f"{url_part}.*: the server sent nothing for 1 s"):
            install_packages()
    assert not list(tmp_path.glob("cache/r-*"))
    assert "r-base" in install_packages()
    assert not (tmp_path / "cache/downloads").exists()


def test_unanswered_tls_handshake_times_out(start_server, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        monkeypatch.setenv("CONDA_CHANNEL_ALIAS", f"https://127.0.0.1:{listener.getsockname()[1]}")
        monkeypatch.setenv("CONDA_REMOTE_READ_TIMEOUT_SECS", "0.2")
        with pytest.raises(DownloadError, match="sent nothing"):
            install_packages()


def test_download_that_takes_longer_than_the_timeout_succeeds(mirror, write_file):
    def split_body(path, content):
        for index in range(12):
            time.sleep(0.2 * ("noarch/repodata" in path or "r-base" in path))
            yield content[index * len(content) // 12 : (index + 1) * len(content) // 12]

    mirror.split_body = split_body
    write_file(".condarc", "remote_read_timeout_secs: 2")
    assert "r-base" in install_packages()


def test_truncated_response_is_retried(mirror):
    mirror.split_body = lambda path, content: [
        content[:100] if mirror.request_counts[path] == 1 else content
    ]
    assert "r-base" in install_packages()


@pytest.mark.parametrize(
    ("file", "message"),
    [("r-base-4.5.0-0.tar.bz2", "checksum differs"), ("repodata.json.zst", "not return the index")],
)
def test_wrong_content_is_an_error(mirror, tmp_path, file, message):
    mirror.files[file] = b"<html>Please log in</html>"
    with pytest.raises(DownloadError, match=message):
        install_packages()
    assert not list(tmp_path.glob("cache/r-*"))


def test_directory_with_an_uncompressed_index_is_a_mirror(mirror, tmp_path, monkeypatch):
    (directory := tmp_path / "a copy/conda-forge/noarch").mkdir(parents=True)
    for name in mirror.files.keys() - {"repodata.json.zst"}:
        (directory / name).write_bytes(mirror.files[name])
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", directory.parent.parent.as_uri())
    assert "r-base" in install_packages()


@pytest.mark.parametrize("stalls", [False, True])
def test_default_channel_is_asked_for_its_sharded_index_first(mirror, monkeypatch, stalls):
    monkeypatch.setattr(conda, "DEFAULT_URL", f"{mirror.url}/conda-forge")
    monkeypatch.setenv("CONDA_REMOTE_READ_TIMEOUT_SECS", "2")
    mirror.on_request = lambda path: stalls and "shards" in path and mirror.closed.wait(60) and 404
    assert "r-base" in install_packages()
    assert "shards" in mirror.requests[0]


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (".condarc", "proxy_servers: {http: 'URL', https: }"),
        (".condarc", "proxy_servers: {'http://127.0.0.1': 'URL'}"),
        (".pixi/config.toml", '[proxy-config]\nhttp = "URL"'),
        ("HTTP_PROXY", "URL"),
    ],
)
def test_proxy_is_used(mirror, start_server, write_file, monkeypatch, file, text):
    proxy = start_server()
    text = text.replace("URL", proxy.url.replace("//", f"//me:{SECRET}@"))
    (monkeypatch.setenv if file.isupper() else write_file)(file, text)
    assert "r-base" in install_packages()
    assert all(f"Proxy-Authorization: {BASIC}" in request for request in proxy.requests)
    assert not mirror.requests


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (".condarc", "proxy_servers: {http: ''}"),
        (".condarc", "proxy_servers:\n  http:\n"),
        (".condarc", "proxy_servers: {'http://127.0.0.1': false}"),
        (".pixi/config.toml", '[proxy-config]\nnon-proxy-hosts = ["127.0.0.1"]'),
        ("NO_PROXY", "127.0.0.1"),
        ("http_proxy", ""),
    ],
)
def test_proxy_is_bypassed(mirror, start_server, write_file, monkeypatch, file, text):
    proxy = start_server()
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    (write_file if file.startswith(".") else monkeypatch.setenv)(file, text)
    assert "r-base" in install_packages()
    assert not proxy.requests


def test_proxy_credential_does_not_follow_a_redirect(mirror, start_server, monkeypatch):
    proxy = start_server()
    proxy.on_request = lambda url: url.replace("127.0.0.1", "localhost")
    monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("//", f"//me:{SECRET}@"))
    monkeypatch.setenv("NO_PROXY", "localhost")
    assert "r-base" in install_packages()
    assert contains_secret(str(proxy.requests))
    assert not contains_secret(str(mirror.requests))


@pytest.fixture
def tls_mirror(start_server, tmp_path, monkeypatch):
    """A mirror with a self-signed certificate, which is in ~/ca.pem."""
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem "
        "-out ca.pem -subj /CN=mirror -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key.pem")
    server = start_server(tls_context=context)
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", server.url)
    return server


@pytest.mark.subprocess
@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("REQUESTS_CA_BUNDLE", "PATH"),
        ("SSL_CERT_FILE", "PATH"),
        ("CONDA_SSL_VERIFY", "PATH"),
        (".condarc", "ssl_verify: ~/ca.pem"),
        (".condarc", "ssl_verify: false"),
        (".pixi/config.toml", "tls-no-verify = true"),
    ],
)
def test_private_certificate_needs_a_setting(
    tls_mirror, write_file, tmp_path, monkeypatch, file, text
):
    with pytest.raises(DownloadError, match="certificate verify failed") as caught:
        install_packages()
    assert "REQUESTS_CA_BUNDLE" in caught.value.hint
    text = text.replace("PATH", str(tmp_path / "ca.pem"))
    (monkeypatch.setenv if file.isupper() else write_file)(file, text)
    assert "r-base" in install_packages()


@pytest.mark.subprocess
def test_https_mirror_is_tunnelled_through_the_proxy(tls_mirror, start_server, monkeypatch):
    proxy = start_server()
    monkeypatch.setenv("HTTPS_PROXY", proxy.url.replace("//", f"//me:{SECRET}@"))
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "~/ca.pem")
    assert "r-base" in install_packages()
    assert len(proxy.requests) == len(tls_mirror.requests)
    assert contains_secret(str(proxy.requests))
    assert not contains_secret(str(tls_mirror.requests))


@pytest.mark.parametrize("password", ["a b", "a/b#c", "a@b:c"])
def test_unescaped_password_is_sent_and_not_printed(mirror, monkeypatch, password):
    user_info, lines = f"me:{SECRET}{password}", []
    mirror.require_authorization("Basic " + b64encode(user_info.encode()).decode())
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", mirror.url.replace("//", f"//{user_info}@"))
    assert "r-base" in install_packages(report_progress=lines.append)
    assert f"(at {mirror.url}/conda-forge)" in lines[0]


@pytest.mark.parametrize("credential", [f"//a.invalid/t/{SECRET}", f"//me:{SECRET}@a.invalid"])
@pytest.mark.parametrize("key", ["https://a.invalid", "https://a.invalid/conda-forge/", "URL"])
def test_pixi_mirror_of_any_prefix_omits_the_upstream_credential(write_file, credential, key):
    url = f"https:{credential}/conda-forge"
    key = key.replace("URL", url)
    target = "https://b.invalid" + "/conda-forge" * ("conda-forge" in key)
    text = f'default-channels = ["{url}"]\n[mirrors]\n"{key}" = ["{target}"]'
    write_file(".pixi/config.toml", text)
    assert load_network_settings().urls == ["https://b.invalid/conda-forge"]


def test_alias_without_a_scheme_does_not_select_the_default_channel(write_file):
    write_file(".condarc", "channel_alias: mirror.invalid/conda")
    with pytest.raises(InvalidInputError, match="`channel_alias` is not a URL"):
        load_network_settings()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_directory_in_a_file_of_any_encoding_is_a_mirror(write_file, tmp_path, encoding):
    (tmp_path / ".condarc").write_text("# Universität\nchannels: [~/a b/conda-forge]", encoding)
    assert load_network_settings().urls == [(tmp_path / "a b/conda-forge").as_uri()]


@pytest.mark.parametrize(
    ("status", "url", "expected"),
    [
        (401, "http://HOST", "no credential was found"),
        (401, f"http://me:{SECRET}@HOST", "401\n"),
        (407, "http://HOST", "the proxy's credential"),
        (404, "http://HOST/conda-forge", "remove /conda-forge"),
    ],
)
def test_http_error_names_its_cause(mirror, monkeypatch, status, url, expected):
    mirror.on_request = lambda path: status
    monkeypatch.setenv(
        "CONDA_CHANNEL_ALIAS", url.replace("HOST", mirror.url.removeprefix("http://"))
    )
    with pytest.raises(DownloadError) as caught:
        install_packages()
    assert expected in f"{caught.value.message}\n{caught.value.hint}"
