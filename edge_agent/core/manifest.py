"""`manifest.json`: all that the daemon needs to know about the ONNX files beside it."""

import zlib
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from edge_agent.core.errors import UserError

FORMAT = 1
MANIFEST_FILE = "manifest.json"
MODEL_FILE = "model.onnx"
AHEAD_FILE = "ahead.onnx"  # optional: the part of the work that can wait until the answer is out
MOST_STEPS = 240
LONGEST_WINDOW = 4096

Positive = Annotated[float, Meta(gt=0)]
Share = Annotated[float, Meta(ge=0)]


class Column(Struct, frozen=True, kw_only=True):
    """A signal as training saw it."""

    name: str
    units: str | None = None
    low: float
    high: float
    valid: tuple[float, float] | None = None  # what lay outside was a dropout; `predict` treats it so too


class Kernel(Struct, frozen=True, kw_only=True):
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
    learning: Share = 0  # how readily a forecast corrects itself from the embedding
    kernel: Kernel = Kernel()  # how an estimate does


class Manifest(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    method: str
    targets: Annotated[list[Target], Meta(min_length=1)]
    inputs: list[Column]
    steps: Annotated[int, Meta(ge=0, le=MOST_STEPS)]  # 0 for an estimator
    step_s: Positive  # for a per-row model, the usual duration of a row
    per_row: bool = False
    window: Annotated[int, Meta(ge=1, le=LONGEST_WINDOW)]
    trained_until: float | None = None  # the time of the last row, in Unix seconds
    options: dict[str, Any] = field(default_factory=dict, name="recipe")  # those that trained it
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
    format: int


def read_manifest(folder: Path) -> Manifest:
    file = folder / MANIFEST_FILE
    try:
        text = file.read_bytes()
        if (found := msgspec.json.decode(text, type=_Header).format) > FORMAT:
            raise NewerFormat(file, f"it has format {found}, and this version reads {FORMAT}", "Upgrade edge-agent")
        manifest = msgspec.json.decode(text, type=Manifest)
    except OSError as error:
        cure = "Give a folder that `edge-agent train` or `edge-agent wrap` wrote"
        raise UserError(folder, f"{MANIFEST_FILE} cannot be read ({error.strerror})", cure) from None
    except msgspec.DecodeError as error:
        raise UserError(file, f"it is damaged ({error})", "Copy the folder again, or train the model again") from None
    if any(len(target.spread) != max(manifest.steps, 1) for target in manifest.targets):
        raise UserError(file, "a target's spread does not have one number a step", "Train the model again")
    return manifest


def write_manifest(manifest: Manifest, folder: Path) -> None:
    """Call it once the networks are in the folder."""
    manifest = msgspec.structs.replace(manifest, checksums=_checksums(folder))
    (folder / MANIFEST_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")


def check_networks(manifest: Manifest, folder: Path) -> None:
    for name, checksum in _checksums(folder).items():
        if checksum != manifest.checksums.get(name):
            cure = "Copy the folder again; for a network of your own, use `edge-agent wrap`"
            raise UserError(folder / name, f"it has changed since {MANIFEST_FILE} was written", cure)


def _checksums(folder: Path) -> dict[str, int]:
    files = (folder / name for name in (MODEL_FILE, AHEAD_FILE))
    return {file.name: zlib.crc32(file.read_bytes()) for file in files if file.exists()}
