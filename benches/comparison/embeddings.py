"""Real sentence embeddings: texts from R's packages, through all-MiniLM-L6-v2."""

from pathlib import Path

import numpy as np

from . import data

MODEL = "Xenova/all-MiniLM-L6-v2"
#: Embedding takes minutes, so the results are cached in the build directory.
CACHE_DIRECTORY = Path(__file__).parents[2] / "target"
BATCH_SIZE = 256


def load_titles():
    """Returns about 56,000 unit vectors of 384 dimensions."""
    return load_embeddings("titles", "ggplot2movies", "movies", "title")


def load_tweets():
    """Returns about 20,000 unit vectors of 384 dimensions."""
    return load_embeddings("tweets", "dslabs", "trump_tweets", "text")


def load_embeddings(name, package, table, column):
    path = CACHE_DIRECTORY / f"{name}.npy"
    if not path.exists():
        CACHE_DIRECTORY.mkdir(exist_ok=True)
        np.save(path, embed_texts(data.load_texts(package, table, column)))
    return np.load(path)


def embed_texts(texts):
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    tokens = [encoding.ids for encoding in tokenizer.encode_batch(texts)]
    lengths = np.array(list(map(len, tokens)))
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    vectors = np.empty((len(texts), 384), np.float32)
    # Texts of one length need no padding.
    for length in np.unique(lengths):
        row_indices = np.flatnonzero(lengths == length)
        for batch in np.array_split(row_indices, -(-len(row_indices) // BATCH_SIZE)):
            ids = np.array([tokens[row] for row in batch])
            inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            vectors[batch] = session.run(None, inputs)[0].mean(1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
