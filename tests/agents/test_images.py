"""Images go by reference."""

import base64
import io
import json

import PIL.Image
import pytest

from tests.harness.model_server import Say, answer, use
from tests.ledger import audit


@pytest.fixture
def photo(office, key):
    PIL.Image.new("RGB", (2000, 40), "red").save(written := io.BytesIO(), "png")
    return office.app.upload_image(written.getvalue(), name="red.png", tenant=key)


def size_of(url):
    return PIL.Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).size


def test_a_model_with_vision_sees_the_users_images_and_the_tools(office, key, photo):
    steps = use(("halve", {"image": "file-1"})), use(("halve", {"image": "file-2"}), ("weigh", {"file": "file-2"}))
    job, script = office.run("sighted", key, *steps, *answer(), images=[photo])
    assert [action["state"] for action in job.result["actions"]] == ["succeeded"] * 3
    assert [size_of(url) for url in script.asked[-1].images] == [(1568, 31), (1000, 20), (500, 10)]
    assert 'arguments={"image": "file-2"}' in script.asked[-1].user and "2000 by 40 pixels" in script.asked[0].user
    made = office.app.job(job.id).result().files
    assert [PIL.Image.open(file.path).size for file in made] == [(1000, 20), (500, 10)]
    assert {file.name for file in job.artifacts} == {"half.png", "half-2.png"}
    assert script.asked[0].images[0][-60:] not in json.dumps(audit.dump(office.redis.client, office.ledger.keys))


def test_a_model_without_it_gets_each_image_in_words_once(office, key, photo):
    steps = Say("describe", "A red <strip>."), use(("halve", {"image": "file-1"})), Say("describe", "A smaller one.")
    _, script = office.run("blind", key, *steps, *answer(), images=[photo])
    assert [len(asked.images) for asked in script.asked] == [1, 0, 1, 0, 0]
    assert '"A red \\u003cstrip>."' in script.asked[1].user and "A smaller one." in script.asked[3].user


def test_without_a_describer_it_is_told_that_it_cannot_see(office, key, photo):
    _, script = office.run("clerk", key, *answer(), images=[photo])
    assert "which you cannot see" in script.asked[0].user and not script.asked[0].images
