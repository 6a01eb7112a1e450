"""Detection and repair of faulty camera readings.

`repair` is the entry point. It calls `alignment` for dropped and duplicated readings, and then
`grouped_readings` or `single_readings` for outliers, clipping and drift. All of them compare the
readings with the fast reconstructions of `preview`, and record what they detect for the `report`.
docs/cameras.md lists the faults.
"""
