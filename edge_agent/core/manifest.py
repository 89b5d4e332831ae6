"""`manifest.json`: all that the daemon needs to know about the ONNX files beside it."""

import json
import zlib
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from edge_agent.core.errors import UserError

FORMAT = 2
MANIFEST_FILE = "manifest.json"
MODEL_FILE = "model.onnx"
AHEAD_FILE = "ahead.onnx"  # optional: the part of the work that can wait until the answer is out
MOST_STEPS = 240
LONGEST_WINDOW = 4096

Positive = Annotated[float, Meta(gt=0)]
Share = Annotated[float, Meta(ge=0)]


class Column(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A signal as training saw it."""

    name: str
    units: str | None = None
    low: float
    high: float
    valid: tuple[float, float] | None = None  # what lay outside was a dropout; `predict` treats it so too


class Direction(Struct, frozen=True, kw_only=True):
    """A weighted sum of an estimator's inputs, and its range in training. Inputs that moved together span little."""

    weights: list[float]
    low: float
    high: float


class Kernel(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How the errors of an estimator hang together, as variances. Lab values correct it through this."""

    noise: Positive = 0.3
    offset: Share = 0.3  # an error that stays
    drift: Share = 0.4  # an error that fades over `drift_s`
    drift_s: Positive = 3600
    local: Share = 0  # an error shared by moments whose embeddings lie within `reach`, fading over `local_s`
    reach: Positive = 1
    local_s: Positive = 1e7
    slope: Share = 0  # an error that is linear in the embedding


class Target(Column, frozen=True, kw_only=True):
    spread: list[Positive] = field(default_factory=list)  # the 90% band's half width at each step, before live scores
    error: Share = 0  # the mean error on held-out rows
    member_errors: list[Share] = field(default_factory=list)  # the same for each member of a blend
    resolution: Share = 0  # of a forecast signal that moves in steps, such as whole degrees
    learning: Share = 0  # how readily a forecast corrects itself from the embedding
    kernel: Kernel = Kernel()  # how an estimate does
    cold_errors: list[Share] = field(default_factory=list)  # an estimate's added error 1, 2, 4... steps after a start
    lab_every: Share = 0  # the steps between lab values in service, or 0 if that is not known


class Manifest(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    format: int = FORMAT
    method: str
    targets: Annotated[list[Target], Meta(min_length=1)]
    inputs: list[Column]
    directions: list[Direction] = field(default_factory=list)
    steps: Annotated[int, Meta(ge=0, le=MOST_STEPS)]  # 0 for an estimator
    step_s: Positive  # for a per-row model, the usual duration of a row
    per_row: bool = False
    window: Annotated[int, Meta(ge=1, le=LONGEST_WINDOW)]
    trained_until: float | None = None  # the time of the last row, in Unix seconds
    options: dict[str, Any] = field(default_factory=dict)  # those that trained it
    checksums: dict[str, int] = field(default_factory=dict)  # CRC-32 by file; a flipped weight still loads and runs

    @property
    def columns(self) -> list[Column]:
        """What the network reads, in order. An estimator does not see its targets."""
        return [*self.targets, *self.inputs] if self.steps else self.inputs

    @property
    def valid(self) -> dict[str, tuple[float, float]]:
        return {column.name: column.valid for column in (*self.targets, *self.inputs) if column.valid}


class NewerFormat(UserError):
    """The folder is to be left as it is."""


class _Header(Struct):
    format: Annotated[int, Meta(ge=1)]


def read_manifest(folder: Path) -> Manifest:
    file = folder / MANIFEST_FILE
    try:
        text = file.read_bytes()
        if (found := msgspec.json.decode(text, type=_Header).format) > FORMAT:
            raise NewerFormat(file, f"it has format {found}, and this version reads {FORMAT}", "Upgrade edge-agent")
        document = msgspec.json.decode(text)
        if found == 1:
            manifest = _from_format_1(document)
        elif document.pop("checksum", None) == _checksum(document):
            manifest = msgspec.convert(document, Manifest)
        else:
            raise msgspec.DecodeError("it has changed since it was written")
    except OSError as error:
        cure = "Give a folder that `edge-agent train` or `edge-agent wrap` wrote"
        raise UserError(folder, f"{MANIFEST_FILE} cannot be read ({error.strerror})", cure) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UserError(file, f"it is damaged ({error})", "Copy the folder again, or train the model again") from None
    if any(len(target.spread) != max(manifest.steps, 1) for target in manifest.targets):
        raise UserError(file, "a target's spread does not have one number a step", "Train the model again")
    return manifest


def write_manifest(manifest: Manifest, folder: Path) -> None:
    """Call it once the networks are in the folder."""
    document = msgspec.json.decode(msgspec.json.encode(replace(manifest, checksums=_checksums(folder))))
    document["checksum"] = _checksum(document)
    (folder / MANIFEST_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(document)) + b"\n")


def check_networks(manifest: Manifest, folder: Path) -> None:
    for name, checksum in _checksums(folder).items():
        if checksum != manifest.checksums.get(name):
            cure = "Copy the folder again; for a network of your own, use `edge-agent wrap`"
            raise UserError(folder / name, f"it has changed since {MANIFEST_FILE} was written", cure)


def _from_format_1(document: dict[str, Any]) -> Manifest:
    """It has no checksum of its own, and did not measure what a start costs an estimator."""
    options = document.pop("recipe", {})
    manifest = msgspec.convert(document | {"format": FORMAT, "options": options}, Manifest)
    if manifest.steps or not options or manifest.options.get("paper"):
        return manifest
    every = manifest.options.get("label_every", 0) if not manifest.options.get("step_s") else 0
    targets = [
        replace(target, cold_errors=[times * target.error for times in (4, 4, 3, 3, 2, 1, 0)], lab_every=every)
        for target in manifest.targets
    ]
    return replace(manifest, targets=targets)


def _checksum(document: dict[str, Any]) -> int:
    """Of the content, so that other line ends or indents do not count as damage."""
    return zlib.crc32(json.dumps(document, sort_keys=True).encode())


def _checksums(folder: Path) -> dict[str, int]:
    files = (folder / name for name in (MODEL_FILE, AHEAD_FILE))
    return {file.name: zlib.crc32(file.read_bytes()) for file in files if file.exists()}
