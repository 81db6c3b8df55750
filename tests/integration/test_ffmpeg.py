import json
import subprocess

import pytest

pytestmark = pytest.mark.integration


def test_the_example_converts_a_video_once_it_is_approved(new_cluster):
    cluster = new_cluster("examples.media")
    sources = ["-f", "lavfi", "-i", "testsrc=duration=2:size=640x360", "-f", "lavfi", "-i", "sine=duration=2"]
    subprocess.run(["ffmpeg", "-v", "error", *sources, cluster.folder / "my clip.mov"], check=True)
    cluster.worker()
    cluster.api()
    bot, person = ({"JOBSEAL_URL": cluster.url, "JOBSEAL_KEY": cluster.key(role)} for role in ("submitter", "approver"))

    id = cluster.command("submit", "convert", "video=my clip.mov", "width=320", "mute=true", "-y", **bot).stdout.strip()
    assert "scale=320:-2 -an" in cluster.command("approvals", **person).stdout
    assert cluster.app.job(id).info().attempt == 0
    assert cluster.command("approve", id, **person).returncode == 0
    assert cluster.command("watch", id, "--output", "made", **bot).returncode == 0

    probe = ["ffprobe", "-v", "error", "-show_streams", "-of", "json", cluster.folder / "made/converted.mp4"]
    (stream,) = json.loads(subprocess.run(probe, check=True, capture_output=True).stdout)["streams"]
    assert (stream["codec_name"], stream["width"], stream["height"]) == ("h264", 320, 180)
