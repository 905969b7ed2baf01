"""What every detector offers, whichever network is inside."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from bsgi.core.flags import Flag
from bsgi.core.image import Geometry, View
from bsgi.detection import suitability
from bsgi.detection.occlusion import occlusion_map
from bsgi.detection.preparation import Framing, view_digest
from bsgi.detection.quality import quality_flags
from bsgi.errors import InputError
from bsgi.models.card import ModelCard
from bsgi.models.detection import BANDS, Detection, Occlusion
from bsgi.models.devices import choose_device, exact_convolutions, one_thread
from bsgi.models.model import Arrays, Model, Prediction
from bsgi.reading import Entry, entries_of_rows
from bsgi.tables.cases import Case

Network = TypeVar("Network", bound=nn.Module)
DISAGREEMENT = 0.4  # a spread of scores that is worth a flag


class Detector(Model[View]):
    """Scores planar gamma views. `network` maps (N, 1, H, W) images from `prepare` to (N,) scores."""

    network_type: ClassVar[type[nn.Module]]

    def __init__(self, card: ModelCard, arrays: Arrays, device: str = "auto") -> None:
        super().__init__(card, arrays)
        self.network = load_network(self.network_type, arrays, device).eval().requires_grad_(False)

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def prepare(self, counts: np.ndarray, spacing: tuple[float, ...] | None = None) -> Tensor:
        """A (rows, columns) array and its pixel size in mm, as the (H, W) tensor that the network sees."""
        pixels = np.asarray(counts, dtype=np.float32)
        if pixels.ndim != 2 or not pixels.size or not np.isfinite(pixels).all():
            raise InputError(f"An image must be a 2D array of finite numbers; this one has the shape {pixels.shape}.")
        view = View((pixels,), Geometry(None if spacing is None else tuple(spacing)))
        return torch.from_numpy(self._prepare(view, "single")[0]).to(self.device)

    def read(self, case: Case | Entry) -> View:
        """An `Entry` is a row with the view's other head and its study, as other rows of its table name them."""
        return (case if isinstance(case, Entry) else entries_of_rows([case])[0]).read()

    def digest(self, given: View) -> int:
        return view_digest(given)

    def objection(self, given: View) -> str:
        reason = suitability.objection(given, self.card.input["ranges"])
        return reason and f"Unlike the images that the model {self.card.name!r} learnt from: {reason}."

    def answer(self, given: View) -> Prediction:
        (detection,) = self.detect([given])
        return Prediction(detection.score, self.band(detection.score), (*given.flags, *detection.flags))

    def detect(self, views: Sequence[View]) -> list[Detection]:
        """Score each view, without asking for objections. A view's result never depends on the others."""
        with torch.inference_mode(), one_thread(), exact_convolutions():
            return [self._flagged(view) for view in views]

    def heatmaps(self, view: View, detection: Detection, occlusion: Occlusion | None = None) -> dict[str, np.ndarray]:
        """Each projection's map on the source grid: by occlusion if asked, or if the model has no lesion map."""
        if occlusion is None and detection.lesion_maps:
            return detection.lesion_maps
        settings, maps = occlusion or Occlusion(), {}
        for projection in view.projections():
            prepared, framing = self._prepare(view, projection)
            image = torch.from_numpy(prepared).to(self.device)
            drops = occlusion_map(self.network, image, settings.window, settings.stride, settings.fill)
            maps[projection] = framing.back(drops)
        return maps

    def heatmap_meaning(self, occlusion: Occlusion | None = None) -> str:
        return "Mean drop in score when the pixel is covered"

    def breast_score(self, detections: Sequence[Detection]) -> float:
        return float(np.mean([detection.score for detection in detections]))

    def band(self, score: float) -> str:
        return BANDS[int(np.searchsorted(self.card.thresholds["bands"], score))]

    def _flagged(self, view: View) -> Detection:
        detection = self._detect(view)
        flags = [*self.training_flags(view), *(() if suitability.basic_objection(view) else quality_flags(view))]
        if view.geometry.spacing_mm is None and "pixel_mm" in self.card.input["ranges"]:
            flags.append(
                Flag("size_assumed", "pixel size unknown: scored as if the image spanned a breast camera's field")
            )
        if detection.projection_spread > DISAGREEMENT:
            flags.append(Flag("projections_disagree", "projections disagree"))
        if detection.flip_spread > DISAGREEMENT:
            flags.append(Flag("mirror_disagrees", "score changes when the image is mirrored"))
        return replace(detection, flags=tuple(flags))

    @abstractmethod
    def _prepare(self, view: View, projection: str) -> tuple[np.ndarray, Framing]:
        """One projection as the network's (H, W) input, and the way back to the source grid."""

    @abstractmethod
    def _detect(self, view: View) -> Detection: ...


def load_network(network_type: type[Network], arrays: Arrays, device: str) -> Network:
    with torch.random.fork_rng(devices=[]):  # building draws starting weights, which must not move the user's seed
        network = network_type()
    network.load_state_dict({name: torch.from_numpy(arrays[name]) for name in network.state_dict()})
    return network.to(choose_device(device), memory_format=torch.channels_last)  # type: ignore[call-overload]


def network_arrays(network: nn.Module) -> dict[str, np.ndarray]:
    return {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}
