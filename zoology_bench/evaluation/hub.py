"""A pretrained causal language model, from a folder or the Hugging Face Hub."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

from zoology_bench.errors import InputError, one_line, require
from zoology_bench.tasks.io.sources import on_hub

CONFIG = "config.json"
KERNELS = "transformers.integrations.hub_kernels.get_kernel"


def is_pretrained(name: str | Path) -> bool:
    """Give the name as it was typed: a Path drops the ./ that marks it as local."""
    return on_hub(str(name)) or (Path(name).expanduser() / CONFIG).is_file()


def load_pretrained(name: str | Path, **options: Any) -> tuple[Any, Any]:
    """The model, in float32 and evaluation mode, and its tokenizer. Its own code is never run."""
    require(
        is_pretrained(name),
        f"{name} is neither a folder with a {CONFIG} nor a Hub name such as distilbert/distilgpt2.",
    )
    require(
        find_spec("transformers") is not None,
        "Pretrained models need transformers: pip install 'zoology-bench[pretrained]'",
    )
    # Unasked, it would have the Hub convert a model's files.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    from transformers import AutoModelForCausalLM, AutoTokenizer

    folder = Path(name).expanduser()
    safe = {"trust_remote_code": False, "local_files_only": folder.exists()}
    options = {"dtype": torch.float32, "output_loading_info": True} | options | safe
    # On a GPU, RWKV would fetch a kernel's code from the Hub. Refused, it does without.
    with quiet(), patch(KERNELS, side_effect=FileNotFoundError("it asks for a kernel")):
        try:
            loaded: Any = AutoModelForCausalLM.from_pretrained(str(folder), **options)
            tokenizer = AutoTokenizer.from_pretrained(str(folder), **safe)
        except Exception as error:
            own_code = "trust_remote_code" in str(error)
            cause = "it needs code of its own, which is never run" if own_code else one_line(error)
            raise InputError(f"Cannot load {name} ({cause}).") from error
        model, loading = loaded
        # transformers fills in what is missing: random weights, or a tokenizer without words.
        missing = sorted(loading["missing_keys"])
        require(not missing, f"{name} has no weights for {', '.join(missing[:3])}.")
        require(bool(ordinary_ids(tokenizer)), f"{name} has no tokenizer files.")
        require(_is_causal(model.eval(), tokenizer), f"{name} is not causal: it reads ahead.")
    return model, tokenizer


def ordinary_ids(tokenizer: Any) -> list[int]:
    """The vocabulary without its special and added tokens."""
    special = {*tokenizer.all_special_ids, *tokenizer.added_tokens_decoder}
    return sorted({*tokenizer.get_vocab().values()} - special)


@contextmanager
def quiet() -> Iterator[None]:
    """Without the progress bars and advice of transformers, which also speaks in `forward`."""
    from huggingface_hub.utils import logging as hub
    from transformers.utils import logging

    levels = {library: library.get_verbosity() for library in (hub, logging)}
    bars = logging.is_progress_bar_enabled()
    for library in levels:
        library.set_verbosity(library.CRITICAL)
    logging.disable_progress_bar()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for library, level in levels.items():
            library.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()


@torch.no_grad()
def _is_causal(model: Any, tokenizer: Any) -> bool:
    """Encoders such as BERT load as causal language models too."""
    first, *_, last = ordinary_ids(tokenizer)[: model.get_input_embeddings().num_embeddings]
    rows = torch.tensor([[first, last, first], [first, last, last]], device=model.device)
    one, other = model(rows, use_cache=False).logits[:, :-1]
    return bool((one - other).abs().max() <= 1e-4 * one.abs().max())
