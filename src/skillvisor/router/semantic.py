"""Closeness in meaning, from a sentence-embedding model in ONNX form. Needs the `semantic` extra."""

import os
from collections.abc import Sequence
from functools import lru_cache
from hashlib import file_digest
from typing import Any

from skillvisor.errors import SkillvisorError
from skillvisor.skill.digest import hash_bytes
from skillvisor.state.database import Database

try:
    import huggingface_hub
    import numpy
    import onnxruntime
    from tokenizers import Tokenizer, Truncation
except ImportError as error:
    raise SkillvisorError(
        "missing_extra",
        f"[search] names a model, but the package {error.name} is not installed.",
        "Install Skillvisor with its `semantic` extra, or remove `model` from config.toml.",
    ) from None

_MAX_TOKENS = 256
_MAX_CHARACTERS = 4000
_MODEL_FILES = ("onnx/model.onnx", "model.onnx")


class Embedder:
    def __init__(self, model: str) -> None:
        """`model` is an absolute path to a folder, or a name on the Hugging Face hub."""
        try:
            weights, tokenizer = _files_in(model) if os.path.isabs(model) else _files_from_hub(model)
            self._tokenizer = Tokenizer.from_file(tokenizer).compile()
            # Its idle threads would spin, taking a core from the agent that asked.
            options = onnxruntime.SessionOptions()
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")
            self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        # The hub, the tokenizer and the runtime share no base class.
        except Exception as error:
            fix = "Set `model` to a name on the hub, or to an absolute folder with tokenizer.json and model.onnx."
            raise SkillvisorError("bad_model", f"The model {model} cannot be loaded: {error}", fix) from error
        self._embed_task = lru_cache(maxsize=2048)(self._embed)
        with open(weights, "rb") as file:
            self._identity = file_digest(file, "sha256").digest()

    def closeness(self, cache: Database, task: str, summaries: Sequence[str]) -> list[float]:
        """The cosine of `task` with each summary. A summary is embedded once; the task is never stored."""
        keys = [hash_bytes(self._identity + summary.encode()) for summary in summaries]
        vectors = {key: cache.value("SELECT vector FROM embeddings WHERE key = ?", key) for key in keys}
        new = {key: self._embed(text).tobytes() for key, text in zip(keys, summaries, strict=True) if not vectors[key]}
        if new:
            cache.query_each("INSERT INTO embeddings VALUES (?, ?) ON CONFLICT DO NOTHING", new.items())
        vectors |= new
        wanted = self._embed_task(task)
        return [float(numpy.frombuffer(vectors[key], numpy.float32) @ wanted) for key in keys]

    def _embed(self, text: str) -> Any:
        encoded = self._tokenizer.encode(text[:_MAX_CHARACTERS], padding=None, truncation=Truncation(_MAX_TOKENS))
        given = {"input_ids": encoded.ids, "attention_mask": encoded.attention_mask, "token_type_ids": encoded.type_ids}
        inputs = {one.name: numpy.array([given[one.name]], numpy.int64) for one in self._session.get_inputs()}
        mean = self._session.run(None, inputs)[0][0].mean(axis=0)
        return (mean / (numpy.linalg.norm(mean) or 1)).astype(numpy.float32)


embedder_for = lru_cache(maxsize=2)(Embedder)


def _files_in(folder: str) -> tuple[str, str]:
    paths = [os.path.join(folder, name) for name in _MODEL_FILES]
    return next(filter(os.path.isfile, paths), paths[0]), os.path.join(folder, "tokenizer.json")


def _files_from_hub(name: str) -> tuple[str, str]:
    def path_of(file: str) -> str:
        # The hub is contacted only for a file that is not here yet.
        cached = huggingface_hub.try_to_load_from_cache(name, file)
        return cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(name, file)

    return path_of(_MODEL_FILES[0]), path_of("tokenizer.json")
