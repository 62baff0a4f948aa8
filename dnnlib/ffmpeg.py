"""Finding ffmpeg, and naming a user's file to it."""

from pathlib import Path

from dnnlib.errors import SteadyGANError, import_extra


def find_ffmpeg(purpose: str = "Writing MP4") -> str:
    try:
        return str(import_extra("imageio_ffmpeg", "video", purpose).get_ffmpeg_exe())
    except RuntimeError as error:  # on platforms for which its wheel has no binary
        raise SteadyGANError(f"{purpose} needs ffmpeg: {error}") from None


def file_input(path: Path) -> list[str]:
    """ffmpeg's flags for a user's file. Its name is never read as a flag or a URL, and a playlist fetches nothing."""
    return ["-protocol_whitelist", "file", "-i", f"file:{path}"]
