"""Small images, and a mask of scratches for them."""

import numpy as np

from cs_image import sample

GRAY_IMAGE = sample("camera")[300:396, 250:346]
COLOR_IMAGE = sample("chelsea")[80:176, 150:246]
SCRATCHES = (np.add(*np.indices((96, 96))) % 24 < 4) | (np.arange(96) % 40 < 3)
