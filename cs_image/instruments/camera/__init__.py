"""Single-pixel cameras: pattern generation, and image recovery from detector readings.

Terms used throughout this package:

frame
    One image on the mirror device or projector.
reading
    The detector's output for one frame.
group
    The frames whose weighted readings form one measurement: a single frame, a complementary pair,
    or three phases of a sinusoid.
baseline
    The mean reading of a group. It is the same for all groups that pass half of the light, so its
    change over time is the drift of the lamp or of the detector's offset.
white frame
    The frame with every pixel on. Its measurement, the DC row, determines the image mean.
"""
