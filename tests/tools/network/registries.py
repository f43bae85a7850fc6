"""One package, `tide`, as the registries of cargo, Go and Maven serve it. Its one fact is the word `high`."""

import hashlib
import io
import json
import tarfile
import zipfile

BINARY = "application/octet-stream"


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return packed.getvalue()


def cargo_files(base_url):
    packed = io.BytesIO()
    files = {"Cargo.toml": b'[package]\nname = "tide"\nversion = "1.0.0"\n', "src/lib.rs": b"// high"}
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(f"tide-1.0.0/{name}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    checksum = hashlib.sha256(packed.getvalue()).hexdigest()
    release = {"name": "tide", "vers": "1.0.0", "deps": [], "cksum": checksum, "features": {}, "yanked": False}
    return {
        "/cargo/config.json": (BINARY, json.dumps({"dl": f"{base_url}/crates"}).encode()),
        "/cargo/ti/de/tide": (BINARY, json.dumps(release).encode()),
        "/crates/tide/1.0.0/download": (BINARY, packed.getvalue()),
    }


def go_files():
    module, folder = "module code.test/tide\n", "/go/code.test/tide/@v"
    archive = zipped({"code.test/tide@v1.0.0/go.mod": module, "code.test/tide@v1.0.0/level": "high"})
    return {
        f"{folder}/v1.0.0.info": (BINARY, b'{"Version": "v1.0.0"}'),
        f"{folder}/v1.0.0.mod": (BINARY, module.encode()),
        f"{folder}/v1.0.0.zip": (BINARY, archive),
    }


def maven_files():
    """A parent POM, which Maven downloads without any plug-in."""
    pom = (
        b"<project><modelVersion>4.0.0</modelVersion><groupId>test</groupId><artifactId>tide</artifactId>"
        b"<version>1</version><packaging>pom</packaging><description>high</description></project>"
    )
    path = "/maven/test/tide/1/tide-1.pom"
    return {path: (BINARY, pom), f"{path}.sha1": (BINARY, hashlib.sha1(pom).hexdigest().encode())}
