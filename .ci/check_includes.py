"""Check that each directory of cpp/ includes only itself and the directories before it in LAYERS."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

# From the lowest layer to the highest. Every directory that holds a file must be listed.
LAYERS = [
    "base",
    "simd",
    "tuning",
    "parallel",
    "matrix",
    "kernels",
    "linalg",
    "pca",
    "kmeans/common",
    "kmeans/filter",
    "kmeans/rows",
    "kmeans/dataset",
    "kmeans/assignment",
    "kmeans/lloyd",
    "kmeans/init",
    "kmeans/refine",
    "kmeans/metrics",
    "kmeans",
    "bindings",
]
# These files fix the order of floating-point additions, so they must not include the machine model.
SHAPE_ONLY_FILES = [
    "parallel/partition.hpp",
    "matrix/reshaped_view.hpp",
    "kernels/product_kernel.hpp",
    "kernels/reduce.hpp",
    "kernels/spmm.cpp",
    "kernels/spmm_unpacked.hpp",
    "kernels/syrk.cpp",
    "linalg/qr.cpp",
    "linalg/symmetric_eigensolver.cpp",
    "pca/moments.cpp",
    "pca/scatter_plan.cpp",
    "kmeans/assignment/chunk_size.hpp",
]
INCLUDE_PATTERN = re.compile(r'\s*#\s*include\s*(?P<delimiter>["<])(?P<path>[^">]+)')


def find_violations(source_root: Path) -> Iterator[str]:
    """Yield one message for each file outside LAYERS, and for each include that breaks their order."""
    files = {path.relative_to(source_root).as_posix() for path in source_root.rglob("*") if path.is_file()}
    if not files:
        yield f"{source_root}: no files found."
    for file in sorted(files):
        path = source_root / file
        layer = str(PurePosixPath(file).parent)
        if layer not in LAYERS:
            yield f"{path}: directory {layer} is not in LAYERS of {Path(__file__).name}."
            continue
        allowed_layers = LAYERS[: LAYERS.index(layer) + 1]
        if file in SHAPE_ONLY_FILES:
            allowed_layers.remove("tuning")
        for line_number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), start=1):
            if not (match := INCLUDE_PATTERN.match(line)):
                continue
            header = match["path"]
            if header in files:
                if str(PurePosixPath(header).parent) not in allowed_layers:
                    yield f"{path}:{line_number}: {header} is not in a layer that this file may include."
            elif match["delimiter"] == '"':
                yield f"{path}:{line_number}: {header} is not the path of a file relative to {source_root}."


if __name__ == "__main__":
    violations = list(find_violations(Path(__file__).resolve().parent.parent / "cpp"))
    sys.exit("\n".join(violations) or 0)
