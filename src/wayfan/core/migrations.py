"""Bring what an earlier release stored up to today's format. It is done in memory, and the file stays as it is.

To change what a kind of file holds, append a step to its list in `_STEPS`, which raises its version. A step is a pure
function, and gives each new key the value that the earlier release behaved by. No other code asks how old a file is.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from wayfan.core.errors import WayfanError
from wayfan.core.staleness import UNKNOWN

Stored = dict[str, Any]

FORMER_NAMES = {"origin.yaml": ("overrides.json", "sweep.json")}


def upgrade(kind: str, stored: Stored, path: Path | str = "The file") -> Stored:
    """Return `stored` in today's format, without its `format_version`. A newer one is refused, naming `path`."""
    version = stored.get("format_version", 1)
    newest = version_of(kind)
    if not isinstance(version, int) or not 1 <= version <= newest:
        raise WayfanError(
            f"{path} has format version {version!r:.20}, but this wayfan reads 1 to {newest}. Upgrade wayfan."
        )
    content = {key: value for key, value in stored.items() if key != "format_version"}
    try:
        for step in _STEPS[kind][version - 1 :]:
            content = step(content)
    except (AttributeError, LookupError, TypeError) as error:
        raise WayfanError(f"{path} is damaged, or is not wayfan's {kind} ({error!r:.80}).") from error
    return content


def stamped(kind: str, content: Stored) -> Stored:
    """Return `content` with today's `format_version`, ready to be stored."""
    return {"format_version": version_of(kind)} | content


def version_of(kind: str) -> int:
    return len(_STEPS[kind]) + 1


# Version 1 to 2. Version 1 gained keys without a new version, so its earliest files lack them.

_SECTIONS_1 = {"seed", "data_params", "raster_params", "vector_params", "model_params", "matching_params"}
_DATA_1 = {
    "metric": None,
    "collision_metres": None,
    "collision_between_steps": None,
    "earlier_starts": 0,
    "val_min_history": 0,
    "folds_like_val": False,
}
_FORMATS_1: dict[str, Stored] = {
    "av2": {"multi_agent": False},
    "table": {"compose_accents": False, "max_speed": None, "step_by": "time", "test_windows": "ends"},
}
_STEP_SECONDS_1 = {"lyft": 0.1, "av2": 0.1, "ethucy": 0.4}
_REDUCTIONS_1 = {
    "medians of end points": "end_medians",
    "medians of paths": "path_medians",
    **{f"cover within {metres} m": f"cover_{metres}" for metres in (0.5, 1, 2, 4)},
    "cover by speed": "cover_speed",
}


def _experiment_2(tree: Stored) -> Stored:
    """Only complete settings, as a run keeps them, get old values. A user's file follows today's defaults."""
    if "base" in tree or not all(tree.get(section) is not None for section in _SECTIONS_1):
        return tree

    def with_old_data_keys(owner: Stored) -> Stored:
        data = owner["data_params"]
        return owner | {"data_params": data and _DATA_1 | _FORMATS_1.get(data.get("format"), {}) | data}

    tree = with_old_data_keys(tree)
    tree["model_params"] = {"length_scale": 1.0, "time_scale": 1.0} | tree["model_params"]
    tree["vector_params"] = {"max_map_lines": 0} | tree["vector_params"]
    if tree["model_params"].get("model_type") == "constant_velocity":
        tree["model_params"] = {
            "across_gaps": tree["data_params"].get("format") == "table",
            "velocity_steps": 3,
        } | tree["model_params"]
    if tree.get("extra_data"):
        tree["extra_data"] = [
            with_old_data_keys(entry) if "data_params" in entry else entry for entry in tree["extra_data"]
        ]
    return tree


def _origin_2(overrides: Stored) -> Stored:
    """Only the keys of --set were stored, and a refit was known by its name."""
    parent = overrides["name"].removesuffix("_full")
    return {
        "declared": None,
        "overridden": list(overrides.get("keys") or overrides.get("overrides", ())),
        "made_from": {parent: UNKNOWN} if overrides["is_refit"] and parent != overrides["name"] else {},
    }


def _unknown_fingerprints(fingerprints: Stored) -> Stored:
    """Version 1 hashed the scene store's bytes, which cannot be made again."""
    known = {"folds": fingerprints["folds"]}
    return dict.fromkeys([*(name for name in fingerprints if name != "side"), "context"], UNKNOWN) | known


def _checkpoint_2(checkpoint: Stored) -> Stored:
    if "history" in checkpoint:
        checkpoint = {"first_loss": None, "bad_steps": 0} | checkpoint
    if "experiment" not in checkpoint:  # weights alone
        return checkpoint
    data = checkpoint["experiment"]["data_params"]
    step_seconds = _STEP_SECONDS_1.get(data["format"]) or data.get("step_seconds") or 1 / (data.get("frame_rate") or 1)
    changes = {
        "experiment": _experiment_2(checkpoint["experiment"]),
        "fingerprints": _unknown_fingerprints(checkpoint["fingerprints"]),
    }
    return {"step_seconds": step_seconds, "channels": []} | checkpoint | changes


def _blend_2(blend: Stored) -> Stored:
    def with_named_reduction(state: Stored) -> Stored:
        reduction = state.get("reduction") or ("paired" if state.get("is_paired") else state["reducer"])
        kept = {key: value for key, value in state.items() if key != "is_paired"}
        return {"temperature": 1} | kept | {"reduction": _REDUCTIONS_1.get(reduction, reduction)}

    state = blend["blender"]
    if blend["method"] in ("paired", "gmm", "kmeans", "mean", "reduce", "hill_climb"):
        state = with_named_reduction(state)
    elif blend["method"] in ("set_transformer", "stack") and (start := state["settings"].get("start")):
        state = state | {"settings": state["settings"] | {"start": with_named_reduction(start)}}
    if blend["method"] in ("set_transformer", "stack"):
        state = state | {"settings": {"length_scale": 1.0} | state["settings"]}
    return blend | {"blender": state}


def _oof_2(provenance: Stored) -> Stored:
    return {"units": "m"} | provenance | {"data": UNKNOWN, "context": UNKNOWN}


def _search_2(tree: Stored) -> Stored:
    return _experiment_2(tree) | {"search_params": {"confirm": False, "method": "ppo"} | tree["search_params"]}


def _search_state_2(state: Stored) -> Stored:
    state = _checkpoint_2(state)
    if "applied_steps" in state:
        state = {"step": state["applied_steps"]} | state
    return state | {"data": UNKNOWN} if "data" in state else state


def _metrics_2(metrics: Stored) -> Stored:
    """Its intervals may rest on too few scenes."""
    return (
        metrics
        if "effective_scenes" in metrics or "samples" not in metrics
        else metrics | {"ci95": None, "intervals": {}}
    )


def _sweep_2(origin: Stored) -> Stored:
    return {"fingerprints": _unknown_fingerprints(origin["fingerprints"])}


def _trial_2(trial: Stored) -> Stored:
    """A failure of the machine was recorded as the trial's own."""
    if not any(sign in (trial.get("error") or "") for sign in ("Free some disk space", "No space left", "CUDA error")):
        return trial
    return trial | {"state": "running", "error": None, "starts": 0}


def _episodes_2(record: Stored) -> Stored:
    episodes = [{"strength": None, "query_steps": episode["query_samples"]} | episode for episode in record["episodes"]]
    return {
        "made_from": dict.fromkeys(("weights", "settings", "data", "context"), UNKNOWN),
        "cross_validate": any(episode["strength"] is not None for episode in episodes),
        "episodes": episodes,
    }


_STEPS: dict[str, list[Callable[[Stored], Stored]]] = {
    "blend": [_blend_2],
    "bundle": [],
    "calibration": [],
    "checkpoint": [_checkpoint_2],
    "episodes": [_episodes_2],
    "experiment": [_experiment_2],
    "export": [],
    "fit record": [],
    "metrics": [_metrics_2],
    "oof": [_oof_2],
    "origin": [_origin_2],
    "policy": [],
    "public scores": [],
    "run record": [],
    "search": [_search_2],  # a search's experiment, which has an experiment's version
    "search history": [],
    "search state": [_search_state_2],
    "submission record": [],
    "sweep": [_sweep_2],
    "trial": [_trial_2],
    "wandb record": [],
}
