"""A pretrained model's files: fetched whole, fingerprinted, and loaded without running any code of theirs."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

MODULE_FOLDER = "[0-9]*_*"  # a sentence model's, such as 1_Pooling
_CONFIGS = ["config.json", "modules.json", "config_sentence_transformers.json", "sentence_*_config.json"]
_CONFIGS += ["tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"]
_CONFIGS += ["preprocessor_config.json", "processor_config.json"]
_VOCABULARIES = ["vocab.*", "merges.txt", "*.model"]  # read only where there is no tokenizer.json
_DECISIVE = [*_CONFIGS, "model*.safetensors*", "tokenizer.json"]
_PROVENANCE = ("transformers_version", "_name_or_path", "__version__")  # who saved a config, and where
_UNUSED = ("pooler.", "mask_token", "num_batches_tracked")  # weights that checkpoints often leave out


def cached(name: str, revision: str | None = None) -> Path | None:
    """The folder of a hub model in the cache. It may hold only some of the files."""
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(name, "config.json", revision=revision)
    return Path(found).parent if isinstance(found, str) else None


def download(name: str, revision: str | None) -> Path:
    """A folder with all of a hub model's files. The cached revision wins over a later one on the hub."""
    from huggingface_hub import get_cached_repo_tree, snapshot_download

    present = cached(name, revision)
    patterns = _in_modules_too(_DECISIVE + _VOCABULARIES)

    def fetch(*, offline: bool) -> Path:
        commit = present.name if present else revision
        folder = snapshot_download(name, revision=commit, allow_patterns=patterns, local_files_only=offline)
        # Offline, the hub's client checks the folder against the list of files, but only if it has the list.
        get_cached_repo_tree(name, revision=Path(folder).name)
        return Path(folder)

    with suppress(Exception):
        return fetch(offline=True)
    try:
        return fetch(offline=False)
    except Exception as error:
        if present is None:
            raise
        raise OSError(f"its copy in {present} may lack files, and the hub didn't supply them.") from error


def digests(folder: Path) -> dict[str, str]:
    """The SHA-256 of each file that decides the vectors. A config's layout and provenance don't count."""
    patterns = _DECISIVE + ([] if (folder / "tokenizer.json").exists() else _VOCABULARIES)
    found = {}
    for path in sorted({path for pattern in _in_modules_too(patterns) for path in folder.glob(pattern)}):
        if any(map(path.match, _CONFIGS)):
            config = read_config(path)
            if isinstance(config, dict):
                config = {key: value for key, value in config.items() if key not in _PROVENANCE}
            digest = hashlib.sha256(json.dumps(config, sort_keys=True).encode())
        else:
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256")
        found[path.relative_to(folder).as_posix()] = digest.hexdigest()
    return found


def load_network(folder: Path, maker: Any = None) -> Any:
    """From safetensors only, by `AutoModel` or another class. `lacking` names the weights left random."""
    from transformers import AutoModel
    from transformers.utils import logging

    logging.disable_progress_bar()
    network, report = (maker or AutoModel).from_pretrained(
        folder, use_safetensors=True, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
    )
    network.lacking = sorted(report["missing_keys"])
    if needed := [name for name in network.lacking if not any(part in name for part in _UNUSED)]:
        raise ValueError(f"its files lack {len(needed)} of its weights, such as {needed[0]}.")
    return network.eval()


def read_config(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}


def _in_modules_too(patterns: list[str]) -> list[str]:
    return patterns + [f"{MODULE_FOLDER}/{pattern}" for pattern in patterns]
