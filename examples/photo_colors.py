"""Reduce a photo to 16 colors: each pixel is a row of red, green and blue, and each center a color.

Usage: python photo_colors.py [PHOTO], by default on a photo that ships with matplotlib.
Needs matplotlib. Writes photo_colors.png.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.cbook import get_sample_data
from PIL import Image  # installed with matplotlib

import eigenmeans as em

path = sys.argv[1] if len(sys.argv) > 1 else get_sample_data("grace_hopper.jpg", asfileobj=False)
with Image.open(path) as image:
    photo = np.asarray(image.convert("RGB"))
pixels = photo.reshape(-1, 3)

model = em.KMeans(16, random_state=0).fit(pixels)
palette = model.cluster_centers_.round().astype(np.uint8)
reduced = palette[model.labels_].reshape(photo.shape)

bit_count = 4 * len(pixels) + 24 * len(palette)  # an index per pixel, and the palette
compression_ratio = 24 * len(pixels) / bit_count
print(f"{len(pixels):,} pixels in {len(palette)} colors take {compression_ratio:.1f} times fewer bits")
print(f"root mean square error per channel: {np.sqrt(model.distortion_ / 3):.1f} of 255")

figure, panels = plt.subplots(1, 2, figsize=(9, 5.5), layout="constrained")
for ax, values, title in zip(panels, (photo, reduced), ("original", "16 colors"), strict=True):
    ax.imshow(values)
    ax.set_title(title)
    ax.set_axis_off()
figure.savefig("photo_colors.png")
