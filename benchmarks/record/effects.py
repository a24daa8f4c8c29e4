"""Records tests/data/effects.json: what torchvision's colour operations do to a picture."""

import json
from pathlib import Path

import torch
from torchvision.transforms import v2

HEIGHT, WIDTH = 15, 20  # enough pixels for equalising to do something
OUT = Path(__file__).parents[2] / "tests/data/effects.json"


def as_text(image: torch.Tensor) -> str:
    return bytes(image.movedim(0, -1).flatten().tolist()).hex()


def main() -> None:
    torch.manual_seed(0)
    image = torch.randint(20, 230, (3, HEIGHT, WIDTH), dtype=torch.uint8)
    image[:, 0, 0] = 100
    bilinear = v2.InterpolationMode.BILINEAR
    augment = v2.TrivialAugmentWide(interpolation=bilinear)
    space = augment._AUGMENTATION_SPACE
    cases: list[dict[str, object]] = []
    for operation, (name, (magnitudes, signed)) in enumerate(space.items()):
        table = magnitudes(31, HEIGHT, WIDTH)
        for level in (7, -11) if signed else (17,):
            magnitude = 0.0 if table is None else float(table[abs(level)]) * (level / abs(level))
            result = augment._apply_image_or_video_transform(
                image, name, magnitude, bilinear, {"others": None}
            )
            cases.append({"operation": operation, "level": level, "pixels": as_text(result)})
    for hue in (-0.5, -0.1, 0.3):
        cases += [{"hue": hue, "pixels": as_text(v2.functional.adjust_hue(image, hue))}]
    OUT.write_text(
        json.dumps({"height": HEIGHT, "width": WIDTH, "pixels": as_text(image), "cases": cases})
        + "\n"
    )


if __name__ == "__main__":
    main()
