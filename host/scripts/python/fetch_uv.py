"""fetch_uv.py DESTINATION DECLARATION: takes uv out of its wheel, from the package index that this host uses.

A host's own Python may be as old as 3.6, and may have no pip.
"""

import base64
import hashlib
import html
import io
import os
import platform
import re
import sys
import zipfile
from urllib import parse, request

TESTED = "0.13.15"


def indexes(declaration: str) -> "list[str]":
    named = [os.environ.get(name, "") for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL", "UV_INDEX")]
    config = os.environ.get("XDG_CONFIG_HOME", os.path.expanduser("~/.config"))
    for file in (os.environ.get("UV_CONFIG_FILE", "uv.toml"), config + "/uv/uv.toml", "/etc/uv/uv.toml", declaration):
        if os.path.isfile(file):
            with open(file, encoding="utf-8", errors="replace") as text:
                named += re.findall(r"""(?m)^\s*(?:-i|(?:--)?index-url|url)[\s=]+["']?([^\s"']+)""", text.read())
    found = [re.sub(r"^[\w-]+=", "", word) for each in named for word in each.split()]
    # The public index comes last, and not at all where a setting of the host has put another in its place.
    return found if any(named[:3]) else [*found, "https://pypi.org/simple"]


def read(url: str, login: "parse.SplitResult") -> bytes:
    parts = parse.urlsplit(url)
    if parts.scheme in ("", "file"):
        file = request.url2pathname(parts.path)
        if os.path.isdir(file) and not os.path.exists(file + "index.html"):
            return "".join(f'<a href="{name}">' for name in os.listdir(file)).encode()
        with open(file + "index.html" if os.path.isdir(file) else file, "rb") as data:
            return data.read()
    ask = request.Request(parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl())
    if login.username and login.hostname == parts.hostname:
        secret = parse.unquote(f"{login.username}:{login.password or ''}").encode()
        ask.add_unredirected_header("Authorization", "Basic " + base64.b64encode(secret).decode())
    with request.urlopen(ask, timeout=30) as answer:
        return bytes(answer.read())


def wheel_from(index: str) -> bytes:
    page, login = index.rstrip("/") + "/uv/", parse.urlsplit(index)
    machine = platform.machine()
    system = "macosx" if sys.platform == "darwin" else "linux"
    ranked = []
    for link in re.findall(r"""href=["']([^"']+)""", read(page, login).decode()):
        match = re.search(r"(?:^|/)uv-([\d.]+)-py3-none-([^/#]+)\.whl", link)
        if match and system in match[2] and machine in match[2]:
            # The build for musl is static, and so runs in any container.
            order = (match[1] == TESTED, [int(part) for part in match[1].split(".")], "musl" in match[2])
            ranked.append((order, parse.urljoin(page, html.unescape(link))))
    if not ranked:
        raise OSError(f"it has no uv for {system} on {machine}")
    url, _, digest = max(ranked)[1].partition("#")
    wheel = read(url, login)
    if digest.startswith("sha256=") and digest[7:] != hashlib.sha256(wheel).hexdigest():
        raise OSError("the wheel does not have the checksum that the index gives")
    return wheel


def main(destination: str, declaration: str) -> int:
    for index in indexes(declaration):
        try:
            wheel = zipfile.ZipFile(io.BytesIO(wheel_from(index)))
        except (OSError, ValueError, zipfile.BadZipFile) as error:
            print(f"No uv from {parse.urlsplit(index).hostname or index}: {error}")
            continue
        os.makedirs(os.path.dirname(destination), exist_ok=True)
        with open(destination + ".new", "wb") as program:
            program.write(wheel.read(next(name for name in wheel.namelist() if name.endswith("/scripts/uv"))))
        os.chmod(destination + ".new", 0o755)
        os.replace(destination + ".new", destination)
        return 0
    return 1


sys.exit(main(*sys.argv[1:]))
