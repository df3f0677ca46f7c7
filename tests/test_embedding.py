"""Texts and pictures to vectors, with the real models, which the first run downloads."""

import json
import logging
import shutil
import sys
from dataclasses import replace

import huggingface_hub
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.special import ndtr

import druthers
from druthers.core.embeddings import Embedder
from druthers.embedding import embed as embedding
from druthers.embedding import pictures
from druthers.embedding.embed import embed
from druthers.embedding.pretrained import DEFAULTS
from druthers.embedding.texts import PARTLY_READ, UNREADABLE
from druthers.embedding.transformer import gelu

TEXT, PICTURE = Embedder("text", "text"), Embedder("picture", "file")
TEXTS = [
    "A horse walks into a bar.",
    "Wie geht's? 你好 \U00020000",
    "word of mouth " * 84 + "word of",
]
# The first numbers of each unit vector, from PyTorch and transformers 5.27.
OF_TEXTS = [
    [-0.0117, -0.0039, 0.0197, 0.0132, -0.0505, 0.0188],
    [-0.0546, 0.0898, 0.0841, -0.0115, 0.0193, -0.0237],
    [-0.0265, -0.0761, -0.0475, 0.0051, -0.0553, -0.0028],
]
OF_FIRST_TOKEN = [-0.0377, 0.014, 0.0406, -0.0206, -0.0494, 0.0122]
OF_DRAWING = [-0.0466, 0.0199, -0.0402, -0.0331, -0.0192, 0.0229]
ANSWERS = pd.DataFrame({"winner": list("aabc"), "loser": list("bccd")})
ITEMS = pd.DataFrame({"item": list("abcd"), "text": ["A cat.", "A dog.", "A tax.", "A fine."]})


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DRUTHERS_CACHE_DIR", str(tmp_path / "cache"))


def drawing():
    y, x = np.mgrid[:300, :420]
    disc = (x - 200) ** 2 + (y - 120) ** 2 < 80**2
    colours = np.dstack([x * 255 // 420, (x // 30 + y // 30) % 2 * 255, disc * 255])
    return Image.fromarray(colours.astype(np.uint8))


@pytest.fixture
def folder(tmp_path):
    """The default text model, as a folder whose settings can be changed."""
    (name, revision), folder = DEFAULTS["text"], tmp_path / "model"
    (folder / "1_Pooling").mkdir(parents=True)
    for file in ("config", "modules", "sentence_bert_config", "tokenizer", "1_Pooling/config"):
        path = huggingface_hub.hf_hub_download(name, f"{file}.json", revision=revision)
        shutil.copyfile(path, folder / f"{file}.json")
    weights = huggingface_hub.hf_hub_download(name, "model.safetensors", revision=revision)
    (folder / "model.safetensors").symlink_to(weights)
    return folder


def change(path, **values):
    path.write_text(json.dumps(json.loads(path.read_text()) | values))


def test_gelu_is_the_exact_one():
    x = np.linspace(-30, 30, 6000, dtype=np.float32).reshape(100, -1)
    assert_allclose(gelu(x.copy()), x * ndtr(x), atol=4e-5)


def test_texts_get_the_vectors_of_the_reference():
    found, remarks = embed(TEXT, [*TEXTS, "", TEXTS[0]], None, 2)
    assert_allclose(found.vectors[:3, :6], OF_TEXTS, atol=2e-4)
    assert_array_equal(found.vectors[4], found.vectors[0])
    assert found.has_vector.tolist() == [True, True, True, False, True]
    assert remarks == ["", PARTLY_READ, "", "empty", ""]
    assert (found.embedder.model, found.embedder.revision) == DEFAULTS["text"]


def test_the_whole_of_a_long_text_counts():
    prompt, replies = "word " * 254, ["The cat sleeps on the mat.", "Taxes are due in April."]
    whole = embed(TEXT, [prompt + reply for reply in replies], None, 1)[0].vectors
    alone = embed(TEXT, replies, None, 1)[0].vectors
    assert np.corrcoef(whole[0] - whole[1], alone[0] - alone[1])[0, 1] > 0.9


def test_texts_that_the_model_cannot_read_do_not_share_a_vector():
    texts = ["อาหารอร่อยมาก", "这家餐厅很糟糕", "\u200b", "😀", "grinning face", "so👍", "so👎"]
    found, remarks = embed(TEXT, texts, None, 1)
    assert remarks == [UNREADABLE] * 3 + [""] * 4
    assert found.has_vector.tolist() == [False] * 3 + [True] * 4
    assert_allclose(found.vectors[3], found.vectors[4], atol=1e-5)
    assert found.vectors[5] @ found.vectors[6] < 0.95
    items = ITEMS.assign(text=[*texts[:2], *ITEMS["text"][2:]])
    with pytest.raises(druthers.InputError, match=r"2 rows .* cannot read.*--text-model .*multi"):
        druthers.fit(ANSWERS, item_features=items, text="text")


def test_a_default_prompt_is_used_unless_the_fit_was_made_without(folder):
    prompts = {"prompts": {"query": "A horse ", "other": "No "}, "default_prompt_name": "query"}
    (folder / "config_sentence_transformers.json").write_text(json.dumps(prompts))
    found = embed(Embedder("text", "text", str(folder)), ["walks into a bar."], None, 1)[0]
    assert_allclose(found.vectors[0, :6], OF_TEXTS[0], atol=2e-4)
    as_released = replace(found.embedder, prompt="")
    bare = embed(as_released, ["walks into a bar.", TEXTS[0]], None, 1)[0].vectors
    assert_allclose(bare[1, :6], OF_TEXTS[0], atol=2e-4)
    assert bare[0] @ found.vectors[0] < 0.9


def test_a_second_run_embeds_only_what_is_new_and_tells_its_progress(monkeypatch, caplog):
    first, remarks = embed(TEXT, TEXTS, None, 1)
    seen, call = [], embedding.TextModel.__call__
    monkeypatch.setattr(
        embedding.TextModel, "__call__", lambda self, texts: seen.extend(texts) or call(self, texts)
    )
    monkeypatch.setattr(embedding.TextModel, "at_once", 1)
    monkeypatch.setattr(embedding, "_FIRST_WORD", 0.0)
    with caplog.at_level(logging.WARNING, "druthers"):
        second, again = embed(TEXT, [*TEXTS, "New.", "Newer."], None, 1)
    assert (seen, again[:3]) == (["New.", "Newer."], remarks)
    assert_array_equal(second.vectors[:3], first.vectors)
    assert "Embedded 1 of 2 texts" in caplog.text


def test_a_damaged_cache_only_costs_time(tmp_path):
    first = embed(TEXT, TEXTS[:1], None, 1)[0]
    next((tmp_path / "cache").iterdir()).write_bytes(b"not a database" * 100)
    with pytest.warns(druthers.DruthersWarning, match="cache of vectors.*Delete it"):
        assert_array_equal(embed(TEXT, TEXTS[:1], None, 1)[0].vectors, first.vectors)


def test_a_folder_has_its_own_pooling_and_length_and_must_stay_as_it_was(folder):
    named = Embedder("text", "text", str(folder))
    as_mean = embed(named, TEXTS[:1], None, 1)[0]
    assert_allclose(as_mean.vectors[0, :6], OF_TEXTS[0], atol=2e-4)
    pooling = {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}
    change(folder / "1_Pooling" / "config.json", **pooling)
    change(folder / "sentence_bert_config.json", max_seq_length=12)
    found, _ = embed(named, [TEXTS[0], "one " * 10, "one " * 20, "one " * 11], None, 1)
    assert_allclose(found.vectors[0, :6], OF_FIRST_TOKEN, atol=2e-4)
    assert_allclose(found.vectors[1], found.vectors[2], atol=1e-5)  # two like windows
    assert np.abs(found.vectors[1] - found.vectors[3]).max() > 1e-3
    with pytest.raises(druthers.InputError, match="has changed since"):
        embed(as_mean.embedder, ["New."], as_mean, 1)


@pytest.mark.parametrize(
    ("file", "values", "message"),
    [
        (
            "1_Pooling/config.json",
            {"pooling_mode_max_tokens": True},
            "pools by mean_tokens and max",
        ),
        ("config.json", {"model_type": "mpnet"}, "model_type is 'mpnet'"),
        ("modules.json", None, "has no file modules.json"),
        ("tokenizer.json", {"model": 3}, "tokenizer.json cannot be read"),
    ],
)
def test_a_model_that_would_be_run_wrongly_is_refused_by_name(folder, file, values, message):
    (folder / "model.safetensors").unlink()
    change(folder / file, **values) if values else (folder / file).unlink()
    with pytest.raises(druthers.InputError, match=f"{message}.*your own vectors"):
        druthers.fit(ANSWERS, item_features=ITEMS, text="text", text_model=folder)


def test_a_name_on_the_hub_is_pinned_to_a_commit():
    name, revision = DEFAULTS["text"]
    found = embed(Embedder("text", "text", f"{name}@{revision}"), TEXTS[:1], None, 1)[0].embedder
    assert (found.model, found.revision) == (name, revision)
    with pytest.raises(druthers.InputError, match="neither a folder nor an open model"):
        embed(Embedder("text", "text", "./no/such/folder"), TEXTS[:1], None, 1)


def test_with_no_network_and_no_model_the_error_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    with pytest.raises(druthers.InputError, match=r"not on this machine.*copy .*hub.*--text-model"):
        druthers.fit(ANSWERS, item_features=ITEMS, text="text")


def test_only_new_texts_need_the_extra(tmp_path, monkeypatch):
    model = druthers.fit(ANSWERS, item_features=ITEMS, text="text")
    model.save(tmp_path / "model.druthers")
    for name in ("huggingface_hub", "safetensors", "tokenizers"):
        monkeypatch.setitem(sys.modules, name, None)
    loaded = druthers.load(tmp_path / "model.druthers")
    assert "sentence-transformers/all-MiniLM-L6-v2 at 1110a24" in str(loaded)
    pd.testing.assert_frame_equal(loaded.ranking(item_features=ITEMS), model.ranking())
    assert loaded.update(ANSWERS, item_features=ITEMS).ranking()["answers"].sum() == 16
    with pytest.raises(druthers.InputError, match=r"pip install 'druthers\[embed\]'"):
        loaded.ranking(item_features=pd.DataFrame({"item": ["e"], "text": ["A bird."]}))


def test_the_labels_may_be_the_texts():
    labelled = ANSWERS.replace(dict(ITEMS.to_numpy()))
    ranking = druthers.fit(labelled, text="item").ranking()
    expected = druthers.fit(ANSWERS, item_features=ITEMS, text="text").ranking()
    assert_allclose(ranking["utility"], expected["utility"], atol=0.03)
    with pytest.raises(druthers.InputError, match="Give them with --item-features"):
        druthers.fit(labelled, text="text")


def test_a_picture_gets_the_vector_of_the_reference(tmp_path):
    drawing().save(tmp_path / "drawing.png")
    found = embed(PICTURE, [str(tmp_path / "drawing.png")], None, 1)[0]
    assert_allclose(found.vectors[0, :6], OF_DRAWING, atol=1e-3)


def test_pictures_are_opened_as_a_viewer_shows_them(tmp_path):
    def seen(picture, name, **options):
        picture.save(tmp_path / name, **options)
        return np.asarray(pictures.opened(tmp_path / name, 256), np.int64)

    plain, grey, exif = drawing(), drawing().convert("L"), Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    assert_array_equal(seen(plain.rotate(90, expand=True), "turned.png", exif=exif), plain)
    assert_array_equal(seen(grey, "grey.png"), grey.convert("RGB"))
    deep = Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)
    assert_allclose(seen(deep, "deep.png"), grey.convert("RGB"), atol=1)
    for name, kind in (("dark.png", np.uint16), ("dark.pgm", np.uint16), ("dark.tif", np.int32)):
        for brightest in (255, 256):
            assert seen(Image.fromarray(np.full((9, 9), brightest, kind)), name).max() == 1
    shades = np.float32([[0.0, 0.2, 1.01, np.nan]])
    assert seen(Image.fromarray(shades), "float.tif")[0, :, 0].tolist() == [0, 51, 255, 0]
    with pytest.raises(pictures.NoWhite):
        seen(Image.fromarray(255 * shades), "unscaled.tif")
    keyed = seen(Image.fromarray(np.uint16([[0, 257]])), "keyed.png", transparency=0)
    assert keyed[0, :, 0].tolist() == [255, 1]
    logo = Image.fromarray(np.uint8([[[255, 255, 255, 255], [255, 255, 255, 0]]]))
    assert seen(logo, "logo.png")[0, :, 0].tolist() == [255, 0]
    assert np.abs(seen(plain.convert("CMYK"), "print.jpg", quality=98) - plain).mean() < 2
    assert (seen(Image.new("RGBA", (9, 9), (0, 0, 0, 0)), "clear.png") == 255).all()
    assert (seen(Image.new("P", (9, 9), 0), "clear.gif", transparency=0) == 255).all()
    assert seen(Image.new("RGB", (4100, 4100)), "large.jpg").shape == (1025, 1025, 3)


def test_pictures_that_cannot_be_read_are_reported_and_their_items_kept(tmp_path, monkeypatch):
    (tmp_path / "study" / "photos").mkdir(parents=True)
    names = ["one.png", "thin.png", "absent.png", "cut.png", "page.svg", "huge.png"]
    paths = [tmp_path / "study" / "photos" / name for name in names]
    drawing().save(paths[0])
    drawing().resize((3000, 1)).save(paths[1])
    paths[3].write_bytes(paths[0].read_bytes()[:800])
    paths[4].write_text("<svg/>")
    Image.new("1", (1000, 1000)).save(paths[5])
    monkeypatch.setattr(pictures, "MOST_PIXELS", 500_000)
    items = pd.DataFrame({"item": list("abcdefg"), "file": [f"photos/{n}" for n in names] + [""]})
    items.to_csv(tmp_path / "study" / "items.csv", index=False)
    monkeypatch.chdir(tmp_path)
    with pytest.warns(druthers.DruthersWarning) as caught:
        model = druthers.fit(ANSWERS, item_features="study/items.csv", picture="file")
    said = [str(warning.message) for warning in caught]
    causes = ["not found", "damaged", "not in a format", "past the limit", "empty"]
    for row, (cause, message) in enumerate(zip(causes, said, strict=True), 4):
        assert f"picture is {cause}" in message
        assert f"(row {row})" in message
    assert sorted(model.ranking()["item"]) == list("abcdefg")
    with pytest.raises(druthers.InputError, match=r"nothing under 'file'.*photos/one.png.*folder"):
        druthers.fit(ANSWERS, item_features=items, picture="file")
