"""ffmpeg as a command tool, behind an approval.

jobseal dev examples.media:app
jobseal submit convert video=clip.mov width=320 --intent "For the newsletter" --confirm
jobseal approve JOB
jobseal watch JOB --output .
"""

from typing import Annotated, Literal

from pydantic import Field

from jobseal import App, Artifact

app = App("media")


@app.command(
    "ffmpeg",
    [
        *("-nostdin", "-hide_banner", "-loglevel", "warning"),
        # Only plain containers: a playlist could point ffmpeg at other files.
        *("-format_whitelist", "mov,matroska,avi,gif", "-i", "{video}"),
        *("-vf", "scale={width}:-2"),
        ("-t", "{seconds}"),
        ("-an", "{mute}"),
        "{out}/converted.{format}",
    ],
    effect="write",
    approval="always",
    timeout=600,
    cpu=1200,
    max_file_size="2GB",
)
def convert(
    video: Artifact,
    width: Annotated[int, Field(ge=16, le=3840, multiple_of=2)] = 640,
    format: Literal["mp4", "webm", "gif"] = "mp4",
    seconds: Annotated[float, Field(gt=0)] | None = None,
    mute: bool = False,
) -> None:
    """Convert a video, scaling it to a width."""
