"""Real SIFT descriptors, computed from photographs that Debian ships: a million rows and 10,000 queries."""

import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

_PACKAGES = ["lomiri-wallpapers-16.04", "mate-backgrounds", "palapeli-data", "plasma-workspace-wallpapers"]
_FOR_QUERIES = ["BytheWater", "Dune", "cincinnati-bridge", "panther-chameleon-female"]
_FOR_ROWS = [
    "Bridge_by_Sander_Klootwijk",
    "ColdRipple",
    "ColorfulCups",
    "Dragonfly_by_Bolly",
    "EveningGlow",
    "FallenLeaf",
    "Garden",
    "GreenMeadow",
    "Grey",
    "LadyBird",
    "OneStandsOut",
    "Path",
    "Picture_0B_by_freespace",
    "Picture_1A_by_freespace",
    "Wine_by_Jakkub_Mede",
    "Wood",
    "YellowFlower",
    "aitzgorri_by_Aitzol_Berasategi",
    "castle-maintenon",
    "citrus-fruits",
    "european-honey-bee",
    "friends_by_Aitzol_Berasategi",
    "greentock_by_Peter_Nerlich",
    "life_by_Aitzol_Berasategi",
    "picosdeeuropa_by_Aitzol_Berasategi",
    "seeding_by_Clements_Engelhardt",
    "sunset_by_Aitzol_Berasategi",
]


def load(cache: Path) -> tuple[Bytes, Bytes]:
    """Reads the two files in `cache`, first making them from `cache`/photos, which is fetched if absent."""
    base_file, queries_file = cache / "sift_base.npy", cache / "sift_queries.npy"
    if not (base_file.exists() and queries_file.exists()):
        photos = cache / "photos"
        if not photos.exists():
            _fetch(photos)
        queries = _describe(photos, _FOR_QUERIES)
        np.save(base_file, _describe(photos, _FOR_ROWS)[:1_000_000])
        np.save(queries_file, np.random.default_rng(0).permutation(queries)[:10_000])
    return np.load(base_file), np.load(queries_file)


def _fetch(photos: Path) -> None:
    photos.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=photos.parent) as name:
        scratch = Path(name)
        subprocess.run(["apt-get", "download", *_PACKAGES], cwd=scratch, check=True)
        for archive in list(scratch.glob("*.deb")):
            subprocess.run(["dpkg-deb", "--extract", archive, scratch / "files"], check=True)
        chosen = scratch / "photos"
        chosen.mkdir()
        for photo in _FOR_QUERIES + _FOR_ROWS:
            # Plasma keeps a folder of sizes for each wallpaper.
            patterns = [f"{photo}/contents/images/2560x1600.jpg", f"{photo}.jpg"]
            found = [file for pattern in patterns for file in (scratch / "files").rglob(pattern)]
            if not found:
                raise FileNotFoundError(f"the packages have no photograph {photo}; those of Debian 12 do")
            (chosen / f"{photo}.jpg").write_bytes(found[0].read_bytes())
        chosen.rename(photos)


def _describe(photos: Path, names: list[str]) -> Bytes:
    import cv2

    def descriptors(name: str) -> Bytes:
        grey = cv2.imdecode(np.fromfile(photos / f"{name}.jpg", np.uint8), cv2.IMREAD_GRAYSCALE)
        detector = cv2.SIFT_create(contrastThreshold=0.01)
        return np.asarray(detector.detectAndCompute(grey, None)[1], np.uint8)

    cv2.setNumThreads(1)
    with ThreadPoolExecutor(cv2.getNumberOfCPUs()) as pool:
        return np.concatenate(list(pool.map(descriptors, names)))
