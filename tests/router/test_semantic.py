"""The model here is real ONNX, but tiny: a table in which words of one subject share a direction."""

import json
import sys

import pytest

from tests.router.catalogue import names

SUBJECTS = [["[UNK]"], ["pdf", "paperwork"], ["kubernetes", "cluster"], ["postgresql", "database"], ["release"]]


@pytest.fixture
def model(tmp_path):
    onnx, numpy, tokenizers = (pytest.importorskip(name) for name in ("onnx", "numpy", "tokenizers"))
    vocabulary = {word: subject for subject, words in enumerate(SUBJECTS) for word in words}
    table = numpy.eye(len(SUBJECTS), dtype=numpy.float32)[list(vocabulary.values())]
    table[0] = 0
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("Gather", ["table", "input_ids"], ["states"])],
        "lookup",
        [onnx.helper.make_tensor_value_info("input_ids", onnx.TensorProto.INT64, [1, None])],
        [onnx.helper.make_tensor_value_info("states", onnx.TensorProto.FLOAT, [1, None, len(SUBJECTS)])],
        [onnx.numpy_helper.from_array(table, "table")],
    )
    opsets = [onnx.helper.make_opsetid("", 17)]
    onnx.save(onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8), tmp_path / "model.onnx")
    numbers = {word: number for number, word in enumerate(vocabulary)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(numbers, unk_token="[UNK]"))
    tokenizer.normalizer = tokenizers.normalizers.Lowercase()
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    return tmp_path


def choose(machine, folder):
    machine.configure({"config.toml": f"[search]\nmodel = {json.dumps(str(folder))}"})


def test_a_model_finds_a_skill_that_shares_no_word_with_the_task(stocked, model):
    assert names(stocked, "paperwork") == []
    choose(stocked, model)
    assert [names(stocked, task)[0] for task in ("paperwork", "cluster", "database")] == ["pdf", "deploy", "sql-tuning"]
    assert stocked.sql("SELECT COUNT(*) FROM embeddings") == [(4,)]
    stocked.ok("revoke", "pdf", "--reason", "leaks")
    assert "pdf" not in names(stocked, "paperwork")


def test_a_folder_without_a_model_is_an_error(stocked, model):
    choose(stocked, model / "absent")
    assert stocked.fails("search", "pdf", status=1)["code"] == "bad_model"


def test_without_the_extra_the_error_says_what_to_install(stocked, tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "skillvisor.router.semantic", raising=False)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    choose(stocked, tmp_path)
    assert "semantic" in stocked.fails("search", "pdf", status=1)["fix"]
