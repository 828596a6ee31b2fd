"""Text to token ids, through Hugging Face `tokenizers`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from zoology_bench.errors import InputError, one_line, require
from zoology_bench.tasks.io.sources import on_hub

# What ends a document. A tokenizer.json does not say, so it is the first of these that it has.
ENDS = ("<|endoftext|>", "<|end_of_text|>", "<eos>", "</s>", "[SEP]")
SMALLEST = 257  # every byte, and the end of a document
PIECE, BATCH = 2**16, 2**20  # characters; an encoding takes a hundred times the room of its text


def load(name: str) -> Any:
    """From a tokenizer.json, a folder that has one, or the Hub."""
    from tokenizers import Tokenizer

    path = Path(name).expanduser()
    path = path / "tokenizer.json" if path.is_dir() else path
    remote = on_hub(name) and path.suffix.lower() != ".json"
    require(remote or path.is_file(), f"The tokenizer {path} does not exist.")
    try:
        if remote:
            tokenizer = Tokenizer.from_pretrained(name)
        else:
            tokenizer = Tokenizer.from_str(path.read_text("utf-8-sig"))
    except Exception as error:
        raise InputError(f"Cannot load the tokenizer {name} ({one_line(error)}).") from error
    tokenizer.no_truncation()
    tokenizer.no_padding()
    if getattr(tokenizer.model, "dropout", None):
        tokenizer.model.dropout = None
    return tokenizer


def train(texts: Iterable[str], size: int) -> Any:
    """A byte-level BPE. It has fewer than `size` tokens if the text runs out of pairs."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=[ENDS[0]],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator((piece for text in texts for piece in _pieces(text)), trainer)
    return tokenizer


def vocab_size(tokenizer: Any) -> int:
    return int(1 + max(tokenizer.get_vocab().values()))


def encode(tokenizer: Any, texts: Iterable[str]) -> Iterator[list[int]]:
    """The ids of all the documents, each followed by its end."""
    tokenizer.encode_special_tokens = True  # their names in a document are plain text
    end = [token for token in map(tokenizer.token_to_id, ENDS) if token is not None][:1]
    for batch in _batches(texts):
        encoded = tokenizer.encode_batch_fast(
            [piece for piece, _ in batch], add_special_tokens=False
        )
        for encoding, (_, is_last) in zip(encoded, batch, strict=True):
            yield encoding.ids + end * is_last


def _batches(texts: Iterable[str]) -> Iterator[list[tuple[str, bool]]]:
    batch, size = [], 0
    for pieces in (list(_pieces(text)) for text in texts):
        for number, piece in enumerate(pieces, 1):
            batch.append((piece, number == len(pieces)))
            if (size := size + len(piece)) >= BATCH:
                yield batch
                batch, size = [], 0
    yield batch


def _pieces(text: str) -> Iterator[str]:
    """A long text is cut before a space, where a word would begin anyway."""
    start = 0
    while len(text) - start > PIECE:
        space = text.rfind(" ", start + 1, start + PIECE)
        yield text[start : (start := space if space > 0 else start + PIECE)]
    yield text[start:]
