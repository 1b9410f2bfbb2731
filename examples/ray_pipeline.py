"""Runs the stages of `onnxprep split` as a pipeline: one Ray actor for each stage, on stock ONNX Runtime.

    onnxprep rewrite model.onnx placed.onnx --devices 2
    onnxprep split placed.onnx stages
    python examples/ray_pipeline.py stages in.npz out.npz --micro-batches 4

The inputs are divided along their first axis, which the model must leave symbolic. While one stage works on
a micro-batch, the stage before it takes the next. With `--address` the actors run on a Ray cluster, and the
stage files are sent to them, so only this machine needs the folder.
"""

import argparse
import json
import os
import site
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray

Tensors = dict[str, NDArray[Any]]
SECONDS_TO_FIND_DEVICES = 120


class StageActor:
    """Holds one stage's session."""

    def __init__(self, model: str, files: Tensors, provider: str) -> None:
        self.folder = tempfile.TemporaryDirectory()
        for name, content in files.items():
            content.tofile(Path(self.folder.name, name))
        self.session = ort.InferenceSession(Path(self.folder.name, model), providers=[provider])

    def run(self, inputs: list[str], outputs: list[str], *values: Any) -> Any:
        results = self.session.run(outputs, dict(zip(inputs, values, strict=True)))
        return results if len(outputs) > 1 else results[0]

    def close(self) -> None:
        del self.session
        self.folder.cleanup()


class Pipeline:
    """The actors for a folder of stages. Stages of one device share one bundle of Ray's resources."""

    def __init__(self, ray: Any, folder: Path, use_gpus: bool) -> None:
        self.ray = ray
        self.manifest = json.loads((folder / "manifest.json").read_text(encoding="utf-8"))
        stage_counts = Counter(stage["device"] for stage in self.manifest["stages"])
        bundle = {"GPU": 1.0} if use_gpus else {"CPU": 0.01}
        self.devices = ray.util.placement_group([bundle] * len(stage_counts), strategy="SPREAD")
        if not self.devices.wait(SECONDS_TO_FIND_DEVICES):
            raise SystemExit(f"error: Ray has no room for {len(stage_counts)} devices of {bundle}")
        provider = "CUDAExecutionProvider" if use_gpus else "CPUExecutionProvider"
        self.actors: list[Any] = []
        for stage in self.manifest["stages"]:
            names = [stage[key] for key in ("file", "data") if key in stage]
            files = ray.put({name: np.asarray(np.memmap(folder / name, mode="r")) for name in names})
            device = list(stage_counts).index(stage["device"])
            strategy = ray.util.scheduling_strategies.PlacementGroupSchedulingStrategy(self.devices, device)
            actor = ray.remote(StageActor).options(
                num_cpus=0,
                num_gpus=1 / stage_counts[stage["device"]] if use_gpus else 0,
                scheduling_strategy=strategy,
            )
            self.actors.append(actor.remote(stage["file"], files, provider))

    def submit(self, feeds: Tensors) -> list[Any]:
        """Queues one micro-batch at every stage, and gives references to the model's outputs.

        Values go from actor to actor by reference, and never through this process.
        """
        values: dict[str, Any] = {name: self.ray.put(value) for name, value in feeds.items()}
        for stage, actor in zip(self.manifest["stages"], self.actors, strict=True):
            inputs = stage["inputs"] + [name for name in stage.get("optional_inputs", []) if name in feeds]
            outputs = stage["outputs"]
            call = actor.run.options(num_returns=len(outputs))
            results = call.remote(inputs, outputs, *(values[name] for name in inputs))
            values.update(zip(outputs, results if len(outputs) > 1 else [results], strict=True))
        return [values[name] for name in self.manifest["outputs"]]

    def run(self, feeds: Tensors, micro_batches: int) -> Tensors:
        missing = [name for name in self.manifest["inputs"] if name not in feeds]
        if missing:
            raise SystemExit(f"error: the inputs lack {', '.join(missing)}")
        queued = [self.submit(batch) for batch in divide(feeds, self.manifest["inputs"], micro_batches)]
        by_output = zip(*(self.ray.get(references) for references in queued), strict=True)
        joined = (np.concatenate(parts) if len(parts) > 1 else parts[0] for parts in by_output)
        return dict(zip(self.manifest["outputs"], joined, strict=True))

    def close(self) -> None:
        self.ray.wait([actor.close.remote() for actor in self.actors], num_returns=len(self.actors))
        self.ray.util.remove_placement_group(self.devices)


def divide(feeds: Tensors, batched: list[str], count: int) -> list[Tensors]:
    """At most `count` micro-batches. Scalars, and inputs that override a weight, go whole into each."""
    batched = [name for name in batched if feeds[name].ndim]
    sizes = {len(feeds[name]) for name in batched}
    if count > 1 and len(sizes) != 1:
        raise SystemExit("error: the inputs have no common first axis; use --micro-batches 1")
    count = max(1, min([count, *sizes]))
    parts = {name: np.array_split(feeds[name], count) for name in batched}
    return [feeds | {name: pieces[index] for name, pieces in parts.items()} for index in range(count)]


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """Ray, joined to the cluster or started on this machine."""
    with tempfile.TemporaryDirectory() as home:
        if not address:
            keep_ray_local(Path(home))
        import ray  # Only now: it reads its settings when it is imported.

        ray.init(address=address or "local", include_dashboard=False)
        try:
            yield ray
        finally:
            ray.shutdown()


def keep_ray_local(home: Path) -> None:
    """Makes Ray use the loopback address, report no usage, and not ask a cloud's metadata service."""
    os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")
    # Even with reports off, Ray probes for a cloud unless the home folder describes a cluster.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.update(PYTHONUSERBASE=site.getuserbase(), HOME=str(home), USERPROFILE=str(home))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("stages", type=Path, help="the folder that `onnxprep split` wrote")
    parser.add_argument("inputs", type=Path, help="an .npz file with the model's inputs")
    parser.add_argument("outputs", type=Path, help="the .npz file to write")
    parser.add_argument("--micro-batches", type=int, default=1, help="how many to divide the batch into")
    parser.add_argument("--address", help="a Ray cluster, such as `auto`; without it, Ray starts here")
    parser.add_argument("--gpus", action="store_true", help="one GPU for each device (needs onnxruntime-gpu)")
    arguments = parser.parse_args()

    feeds = dict(np.load(arguments.inputs))
    with connected(arguments.address) as ray:
        pipeline = Pipeline(ray, arguments.stages, arguments.gpus)
        try:
            outputs: dict[str, Any] = pipeline.run(feeds, arguments.micro_batches)
        finally:
            pipeline.close()
    np.savez(arguments.outputs, **outputs)


if __name__ == "__main__":
    main()
