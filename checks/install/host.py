"""A release's files on loopback, which is also an npm registry with its package and what that needs."""

import contextlib
import functools
import json
import tarfile
import tempfile
import threading
from collections.abc import Iterator
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


def publish(package: Path, folder: Path, url: str) -> str:
    """Lists an npm package, and gives its name. One that downloads an archive gets it from here."""
    with tempfile.TemporaryDirectory() as unpacked, tarfile.open(package) as packed:
        packed.extractall(unpacked, filter="data")
        file = Path(unpacked) / "package/package.json"
        manifest = json.loads(file.read_text())
        if "artifactDownloadUrls" in manifest:
            file.write_text(json.dumps(manifest | {"artifactDownloadUrls": [url]}))
        with tarfile.open(folder / f"local-{package.name}", "w:gz") as local:
            local.add(file.parent, "package")
    name, version = str(manifest["name"]), manifest["version"]
    entry = manifest | {"dist": {"tarball": f"{url}/local-{package.name}"}}
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(
        json.dumps({"name": name, "dist-tags": {"latest": version}, "versions": {version: entry}})
    )
    return name


@contextlib.contextmanager
def hosting(folder: Path) -> Iterator[tuple[str, str]]:
    """Gives its URL, and the name of Forge's npm package."""
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory=str(folder))) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        for dependency in list(folder.glob("*.tgz")):
            publish(dependency, folder, url)
        yield url, publish(folder / "forge-npm-package.tar.gz", folder, url)
        server.shutdown()
