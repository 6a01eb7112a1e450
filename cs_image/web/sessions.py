"""The server-side state of each browser tab."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from functools import lru_cache
from threading import Lock

from cs_image.errors import InputError, check_choice
from cs_image.imaging.samples import SAMPLES
from cs_image.web.images import (
    IMAGE_SIZES,
    DemoImage,
    downscale_image,
    load_sample,
    make_name_unique,
)
from cs_image.web.runs import Run, Settings

_MAX_SESSION_COUNT = 64  # Each session keeps its uploads in memory.


@dataclass
class Session:
    """The uploads of one browser tab, and the ID of its latest request for a run."""

    uploads: dict[str, DemoImage] = field(default_factory=dict)
    latest_request_id: int = 0
    # Measuring is serialized, so the superseded runs of a dragged slider end before they measure.
    _measurement_lock: Lock = field(default_factory=Lock)

    @property
    def image_labels(self) -> dict[str, str]:
        """The menu labels of the samples and the uploads, by image key."""
        sample_labels = {name: name for name in SAMPLES}
        return sample_labels | {key: image.label for key, image in self.uploads.items()}

    def add_upload(self, image: DemoImage) -> str:
        """Store `image` under a unique name, and return its key."""
        key = f"upload {len(self.uploads)}"
        self.uploads[key] = make_name_unique(image, self.uploads.values())
        return key

    def start_run(
        self, image_key: str, size: int, settings: Settings, is_cancelled: Callable[[], bool]
    ) -> Run:
        """Downscale and measure an image, or raise `CancelledError` if the run is superseded."""
        if image_key not in (*SAMPLES, *self.uploads):
            raise InputError("the demo no longer has this photo; upload it again")
        check_choice("size", str(size), [str(choice) for choice in IMAGE_SIZES])
        with self._measurement_lock:
            if is_cancelled():
                raise CancelledError
            image = self.uploads.get(image_key) or load_sample(image_key)
            return Run(downscale_image(image, size), settings, is_cancelled)


@lru_cache(maxsize=_MAX_SESSION_COUNT)
def get_session(session_hash: str | None) -> Session:
    """Return the session of a tab, creating it on first use.

    `gradio.State` is unsuitable: it holds a connection open per tab, and a browser allows six.
    """
    return Session()
