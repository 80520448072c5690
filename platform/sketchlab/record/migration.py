"""Reads entries of earlier formats as entries of the present format. The stored files are never rewritten."""

import re

from sketchlab.metrics import GAIN, VGG
from sketchlab.record.events import BASE, FORMAT, Comparison, Keys
from sketchlab.record.keys import score_key, training_key

# Formats 1 and 2 identify code by one digest over our files and the user's. Ours alone, at version 1, gave:
_TRAINING_DIGEST, _SCORING_DIGEST = "34fa3ab906f7", "97a4004d2caa"
# A run with code of the user's keeps its digest under these names, until `run` has checked it against that code.
TRAINING_FILES, SCORING_FILES = "the files of the model and loss term", "the files of the metrics"


# Up to format 3 these were not settings.
_SCORING: Keys = {"eval.gain": ["scoot", "fsim"], "eval.vgg_network": VGG}


def migrated(entry: Keys) -> Keys:
    if entry["format"] == FORMAT:
        return entry
    entry = _to_format_3(entry) if entry["format"] < 3 else entry
    match entry["kind"]:
        case "declared":
            return entry | {"amended": list(map(_with_gain_parts, entry.get("amended", [])))}
        case "proposed":
            return _with_gain_parts(entry)
    return entry


def _with_gain_parts(proposed: Keys) -> Keys:
    key = proposed["training_key"]
    return proposed | {
        "settings": proposed["settings"] | _SCORING,
        "training_key": key | ({"eval.gain": _SCORING["eval.gain"]} if key.get("objective") == GAIN.name else {}),
        "score_keys": proposed["score_keys"] | {GAIN.name: score_key(GAIN.name, 1, _SCORING)},
    }


def _to_format_3(entry: Keys) -> Keys:
    match entry["kind"]:
        case "declared":
            return entry | {"study": _study(entry["study"])}
        case "proposed":
            return entry | _keys(entry["identity"])
        case "chosen":
            return entry | {"search": _search(entry["search"], changes={})}
    return entry


def _study(old: Keys) -> Keys:
    bases = {name: _base(base) for name, base in old["bases"].items()}
    return old | {"bases": bases, "gpu_hours": old["budget"]["gpu_hours"], "document": old}


def _base(old: Keys) -> Keys:
    search, ablation = old["search"], old["ablation"] or {}
    rows = {BASE: {}} | ablation.get("variants", {})
    tuned = (rows if ablation.get("retune") else [BASE]) if search else []
    searches = {row: _search(search, rows[row]) for row in tuned}
    count = 0 if search and not search.get("scale") else 1
    seeds = ablation.get("seeds", {"min": count, "max": count})
    return {
        "rows": rows,
        "searches": {row: each for row, each in searches.items() if each["space"]},
        "comparisons": [Comparison.of_variant(row) for row in rows if row != BASE],
        "min_seeds": seeds["min"],
        "max_seeds": seeds["max"],
        "margin": ablation.get("margin"),
        "published": ablation.get("published", {}),
    }


def _search(old: Keys, changes: Keys) -> Keys:
    space = {
        key: {"kind": kind, "values": dimension[kind], "when": dimension["when"]}
        for key, dimension in old["space"].items()
        for kind in ("choice", "log", "range")
        if dimension[kind] and key not in changes
    }
    return old | {"space": space, "confirm_top": old["confirm"]["top"], "confirm_seeds": old["confirm"]["seeds"]}


def _keys(identity: Keys) -> Keys:
    facts = identity | _SCORING | {"objective's lower_is_better": identity["objective"] == "fid"}
    training, scoring = facts.pop("training code"), facts.pop("scoring code")
    own_metrics = [re.split("[:.]", metric)[-1].lower() for metric in facts["eval.metrics"] if ":" in metric]
    ours = ["scoot", "fsim", *(metric for metric in facts["eval.metrics"] if ":" not in metric)]
    code = {TRAINING_FILES: training} if ":" in facts["model.name"] or facts.get("loss.own") else {}
    # Version 0 stands for any earlier code.
    versions = dict.fromkeys([*ours, *own_metrics], int(scoring == _SCORING_DIGEST or bool(own_metrics)))
    versions["training"] = int(training == _TRAINING_DIGEST or bool(code))
    if facts["objective"] in own_metrics and facts["data.val"]:
        code[SCORING_FILES] = scoring
    return {
        "objective": facts["objective"],
        "training_key": training_key(facts, versions),
        "code": code,
        "score_keys": {name: score_key(name, versions[name], facts) for name in ours}
        | {name: score_key(name, scoring, facts) for name in own_metrics},
    }
