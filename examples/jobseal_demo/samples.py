"""Pictures to work on when the user brings none."""

from pathlib import Path

from PIL import Image, ImageOps

# A window on the Mandelbrot set (centre and half its width), and the colours to draw it in.
_VIEWS = {
    "coast": ((-0.65, 0.0), 1.6, ("#081229", "#f9e9b8", "#2f7fb8")),
    "valley": ((-0.745, 0.113), 0.012, ("#1b0b2e", "#ffe9a8", "#d9534f")),
    "branches": ((-0.1, 0.925), 0.07, ("#04201c", "#f1ffe0", "#35b58a")),
}


def draw(folder: Path) -> list[Path]:
    paths = []
    for name, ((x, y), half, (dark, light, middle)) in _VIEWS.items():
        shades = Image.effect_mandelbrot((1200, 900), (x - half, y - 0.75 * half, x + half, y + 0.75 * half), 200)
        paths.append(folder / f"{name}.jpg")
        ImageOps.colorize(ImageOps.autocontrast(shades), dark, light, middle, midpoint=60).save(paths[-1], quality=90)
    return paths
