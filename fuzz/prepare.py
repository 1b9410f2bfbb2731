"""Sets up `cargo fuzz`: its manifest, and starting inputs from the filetests. Run `cargo build` first."""

import random
import re
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).parent.parent
COMMAND = ROOT / "target/debug/onnxprep"
HEADER = '<ir_version: 10, opset_import: ["": 18]>\n'
ANNOTATIONS = """"onnxprep.donate_inputs": "true", "onnxprep.max_dims": "{\\"N\\": 8}"
device: 0, priority: 1.5
device: 1, after: ["a"], stage: 1
context: 2, exclude: ["inplace"]
device: 2

__ipu_number = 1, __exclude_patterns = ["InPlace"], __schedule_priority = 2.0
after: ["b"], after_derived: ["b"]
"""


def corpus(target: str) -> Path:
    folder = ROOT / "fuzz/corpus" / target
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def options(seed: int) -> bytes:
    """The bytes by which the pipeline's target picks its options. Most are 0, or few models would pass."""
    draw = random.Random(seed)
    return bytes(draw.randrange(256) if draw.random() < 0.4 else 0 for _ in range(4))


def main() -> None:
    shutil.copyfile(ROOT / "fuzz/Cargo.toml.in", ROOT / "fuzz/Cargo.toml")
    files = sorted(ROOT.glob("tests/filetests/*/*.onnxtxt"))
    cases = [
        case for file in files for case in re.split(r"^## .*\n", file.read_text(), flags=re.MULTILINE)[1:]
    ]
    for number, case in enumerate(cases):
        text = corpus("text") / f"{number}.onnxtxt"
        text.write_text(case if "<ir_version" in case else HEADER + case)
        (corpus("pipeline") / str(number)).write_bytes(options(number) + text.read_bytes())
        passes = ["--passes", "place,inplace" if number % 2 else "none"]
        subprocess.run(
            [COMMAND, text, corpus("lift") / f"{number}.onnx", *passes], capture_output=True, check=False
        )
    (corpus("annotations") / "all").write_text(ANNOTATIONS)
    subprocess.run(
        [COMMAND, "plan", ROOT / "fuzz/planned.onnxtxt", "-o", corpus("plan") / "plan.json"], check=True
    )


if __name__ == "__main__":
    main()
