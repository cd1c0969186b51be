#!/usr/bin/env python3
"""Embeds WordNet's definitions with all-MiniLM-L6-v2, and writes them to a .npy file in a seeded order.

It needs Debian's wordnet-base, and onnxruntime, tokenizers<1 and huggingface_hub from PyPI.
"""

import argparse
import importlib
from pathlib import Path

import numpy as np

MODEL = "Xenova/all-MiniLM-L6-v2"
WORDNET = Path("/usr/share/wordnet")
BATCH = 64


def definitions() -> list[str]:
    lines = (line for file in sorted(WORDNET.glob("data.*")) for line in file.read_text().splitlines())
    return sorted({line.split(" | ")[1].split(";")[0].strip() for line in lines if " | " in line})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--count", type=int, help="all of them, about 116,000, by default")
    arguments = parser.parse_args()
    download = importlib.import_module("huggingface_hub").hf_hub_download
    tokenizer = importlib.import_module("tokenizers").Tokenizer.from_file(download(MODEL, "tokenizer.json"))
    tokenizer.enable_padding()
    session = importlib.import_module("onnxruntime").InferenceSession(download(MODEL, "onnx/model.onnx"))

    every = definitions()
    texts = [every[i] for i in np.random.default_rng(0).permutation(len(every))[: arguments.count]]
    rows = np.empty((len(texts), 384), np.float32)
    by_length = np.argsort([len(text) for text in texts])  # so that a batch needs little padding
    for chosen in np.split(by_length, range(BATCH, len(texts), BATCH)):
        encoded = tokenizer.encode_batch([texts[i] for i in chosen])
        ids, mask = np.array([e.ids for e in encoded]), np.array([e.attention_mask for e in encoded])
        states = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
        sums = (states * mask[..., None]).sum(1)
        rows[chosen] = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    np.save(arguments.out, rows)


if __name__ == "__main__":
    main()
