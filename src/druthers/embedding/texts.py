"""A sentence-transformers model whose encoder is BERT, with its own pooling and length."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from druthers.embedding.pretrained import Pretrained
from druthers.embedding.transformer import Layers

_POOLINGS = {"mean": "mean", "mean_tokens": "mean", "cls": "cls", "cls_token": "cls"}
_TOKENS_AT_ONCE = 1024
#: What the tokenizer reads, or fails to read, as one: a Chinese character, or a run of others.
_WORD = re.compile(r"[\u2e80-\u9fff]|[^\s\u2e80-\u9fff]+")
_MOST_UNKNOWN = 1 / 3  # of a text's characters; past this, its vector would be that of the gaps
UNREADABLE = "in a script that the model cannot read"
PARTLY_READ = "partly in a script that the model cannot read"


class TextModel:
    at_once = 256

    def __init__(self, files: Pretrained) -> None:
        from tokenizers import Tokenizer

        config = files.config(
            model_type="bert", hidden_act="gelu", position_embedding_type="absolute"
        )
        pooling, settings = _pooling_config(files), files.json("sentence_bert_config.json")
        self._pooling = _pooling(files, pooling)
        longest = (
            settings.get("max_seq_length")
            or files.json("tokenizer_config.json")["model_max_length"]
        )
        self._longest = int(min(longest, config["max_position_embeddings"]))
        self._lowers, self._depth = (
            settings.get("do_lower_case", False),
            config["num_hidden_layers"],
        )
        path = files.path("tokenizer.json")
        try:
            self._tokenizer = Tokenizer.from_file(str(path)).compile()
        except Exception as error:  # it raises no narrower class
            raise files.unusable(f"its tokenizer.json cannot be read ({error})") from None
        vocabulary = files.json("tokenizer.json")["model"]
        self._unknown = vocabulary.get("unk_id")
        if vocabulary.get("unk_token"):
            self._unknown = self._tokenizer.token_to_id(vocabulary["unk_token"])
        self._prompt = files.embedder.prompt
        self._opening = (
            len(self._ids(self._prompt.strip())) - 1
        )  # the first token, and the prompt's
        if self._opening + 1 >= self._longest:
            raise files.unusable("its default prompt leaves no room for a text")
        pools_prompt = pooling.get("include_prompt", True) or not self._prompt
        self._first_pooled = 0 if pools_prompt else self._opening
        heads, epsilon = config["num_attention_heads"], config["layer_norm_eps"]
        self._layers = Layers(files.weights(), heads, epsilon)

    def __call__(self, texts: Sequence[str]) -> list[tuple[np.ndarray | None, str]]:
        """Each one's vector, which is the mean over all its windows; and what is amiss with it."""
        by_length, remarks = defaultdict(list), []
        for place, text in enumerate(texts):
            ids, remark = self._read(text)
            remarks.append(remark)
            for window in self._windows(ids) if remark != UNREADABLE else ():
                by_length[len(window)].append((place, window))
        vectors: dict[int, np.ndarray] = {}
        for length, windows in sorted(by_length.items()):
            step, weight = max(_TOKENS_AT_ONCE // length, 1), length - self._opening - 1
            for at in range(0, len(windows), step):
                places, batch = zip(*windows[at : at + step], strict=True)
                for place, pooled in zip(places, self._pooled(np.array(batch)), strict=True):
                    vectors[place] = vectors.get(place, 0.0) + weight * pooled
        return [(vectors.get(place), remark) for place, remark in enumerate(remarks)]

    def _ids(self, text: str) -> list[int]:
        # The tokenizer's file has a length and a padding of its own, which are not the model's.
        text = text.lower() if self._lowers else text
        return list(self._tokenizer.encode(text, padding=None, truncation=None).ids)

    def _read(self, text: str) -> tuple[list[int], str]:
        """The tokens of the prompt and the text. All that a model does not know is one token."""
        ids = self._ids(self._prompt + text)
        if self._unknown in ids:
            text = text.translate({ord(sign): self._in_words(sign) for sign in set(text)})
            ids = self._ids(self._prompt + text)
        if len(ids) <= self._opening + 1:
            return ids, UNREADABLE
        if self._unknown not in ids[self._opening :]:
            return ids, ""
        words = _WORD.findall(text)
        unknown = sum(len(word) for word in words if self._unknown in self._ids(word))
        return ids, UNREADABLE if unknown > _MOST_UNKNOWN * len("".join(words)) else PARTLY_READ

    def _in_words(self, sign: str) -> str:
        """An emoji or other symbol that the model does not know becomes its name."""
        is_unknown = unicodedata.category(sign)[0] == "S" and self._unknown in self._ids(sign)
        return f" {unicodedata.name(sign, '').lower()} " if is_unknown else sign

    def _windows(self, ids: list[int]) -> list[list[int]]:
        """Cut from the start, so that texts which open alike differ only in their later windows."""
        opening, body, end = ids[: self._opening], ids[self._opening : -1], ids[-1:]
        room = self._longest - self._opening - 1
        return [opening + body[at : at + room] + end for at in range(0, len(body), room)]

    def _pooled(self, tokens: np.ndarray) -> np.ndarray:
        layers, weights = self._layers, self._layers.weights
        states = weights["embeddings.word_embeddings.weight"][tokens]
        states += weights["embeddings.position_embeddings.weight"][: tokens.shape[1]]
        states += weights["embeddings.token_type_embeddings.weight"][0]
        states = layers.norm("embeddings.LayerNorm", states)
        for at in (f"encoder.layer.{number}" for number in range(self._depth)):
            attended = layers.attention(f"{at}.attention.self", states)
            states += layers.linear(f"{at}.attention.output.dense", attended)
            states = layers.norm(f"{at}.attention.output.LayerNorm", states)
            states += layers.feed_forward(f"{at}.intermediate.dense", f"{at}.output.dense", states)
            states = layers.norm(f"{at}.output.LayerNorm", states)
        if self._pooling == "cls":
            return states[:, 0]
        return np.asarray(states[:, self._first_pooled :].mean(axis=1))


def _pooling_config(files: Pretrained) -> Any:
    paths = {own["type"].rpartition(".")[2]: own["path"] for own in files.json("modules.json")}
    if paths.keys() - {"Normalize"} != {"Transformer", "Pooling"}:
        raise files.unusable(f"it has the modules {', '.join(paths)}")
    return files.json(f"{paths['Pooling']}/config.json")


def _pooling(files: Pretrained, config: dict[str, Any]) -> str:
    modes = [
        str(value) if name == "pooling_mode" else name.removeprefix("pooling_mode_")
        for name, value in config.items()
        if name.startswith("pooling_mode") and value
    ]
    if len(modes) != 1 or modes[0] not in _POOLINGS:
        raise files.unusable(f"it pools by {' and '.join(modes)}, and only mean and cls are run")
    return _POOLINGS[modes[0]]
