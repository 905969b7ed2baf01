"""Memory that `bsgi analyze` needs to score a full-size exam with the full-size network on a CPU.

python benchmarks/accuracy/mri_full_size.py [CHECKPOINT]. The network is untrained, so its score means nothing.
"""

import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

sys.path.extend([str(Path(__file__).parents[1]), str(Path(__file__).parents[2] / "Testing")])

from bsgi.models import ModelCard, save_model
from bsgi.mri.learning.network import BreastResNet
from bsgi.mri.learning.pretrained import checkpoint_path, load_start
from bsgi.mri.learning.recipes import SEARCHES
from bsgi.tables import read_table
from builders.mr_dicom import write_full_size
from harness import DATA, cold_command


def save_untrained(folder: Path, start: str) -> None:
    design = SEARCHES["witowski"].design
    network = BreastResNet(design)
    if start:
        load_start(network, checkpoint_path(start))
    card = ModelCard(
        name="untrained",
        task="mri",
        recipe="witowski",
        score_meaning="Nothing.",
        input={"coarsest_voxel_mm": 1.1},
        thresholds={"cutoff": 0.5},
        training={"description": "Not trained."},
        simulated=False,
        performance={},
        # The exam, its mirror image and one affine change: further passes repeat the last.
        parameters={"design": asdict(design), "test_augmentations": 3},
    )
    save_model(folder, card, {f"00/{name}": tensor.numpy() for name, tensor in network.state_dict().items()})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        exam, model, out = (Path(scratch, name) for name in ("exam", "model", "out"))
        write_full_size(exam, DATA)
        save_untrained(model, "".join(sys.argv[1:]))
        seconds, peak_mb = cold_command("analyze", exam, "--model", model, "--device", "cpu", "--out", out)
        (row,) = read_table(out / "views.csv").rows()
    print(f"Status {row['status']} {row['reason']}, score {row['score']}: {seconds:.0f} s, {peak_mb / 1024:.1f} GB.")
