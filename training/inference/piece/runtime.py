"""ONNX Runtime Web, which runs the network in the browser. It is too large to ship, so it is downloaded once."""

import hashlib
import tarfile

from dnnlib.download import local_file
from dnnlib.errors import SteadyGANError

PACKAGE, VERSION = "onnxruntime-web", "1.31.1"
ADDRESS = f"https://packages.invalid/{PACKAGE}/-/{PACKAGE}-{VERSION}.tgz"
SHA256 = "bdccdb9fbb9ab537247c0c734e9b1d2b1b338b4f2a09faa58f0dc1cfa27c312c"
# The build for WebGPU can also draw without a GPU, but ten times more slowly than the plain one.
_FILES = {
    "package/dist/ort.wasm.bundle.min.mjs": "wasm-script",
    "package/dist/ort-wasm-simd-threaded.wasm": "wasm-binary",
    "package/dist/ort.webgpu.bundle.min.mjs": "webgpu-script",
    "package/dist/ort-wasm-simd-threaded.asyncify.wasm": "webgpu-binary",
}
_ELSEWHERE = f"`npm pack {PACKAGE}@{VERSION}` fetches the file on any machine; give it as --runtime."


def runtime_files(copy: str | None) -> dict[str, bytes]:
    """Each backend's script and binary, from the user's copy of the package or else from the cache."""
    try:
        path = local_file(copy or ADDRESS, f"Downloading ONNX Runtime Web {VERSION} (35 MB, MIT licence).")
    except SteadyGANError as error:
        raise SteadyGANError(f"{error} {_ELSEWHERE}") from None
    with path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != SHA256:
            remedy = _ELSEWHERE if copy else "Delete it, and it is downloaded again."
            raise SteadyGANError(f"{path} is not {PACKAGE} {VERSION}: its checksum differs. {remedy}")
    with tarfile.open(path, "r|gz") as archive:
        wanted = ((_FILES[each.name], archive.extractfile(each)) for each in archive if each.name in _FILES)
        return {name: content.read() for name, content in wanted if content}
