"""``csimage recover``, which accepts four kinds of input.

`command` selects the kind from the options, and passes a `job.RecoveryJob` to its handler:

====================  ======================  ====================
Input                 Options                 Handler
====================  ======================  ====================
A measurement file    none                    `measurement_file`
Camera readings       `CameraOptions`         `camera`, `watch`
Missing pixels        `InpaintingOptions`     `inpainting`
MRI k-space           `KspaceOptions`         `kspace`
====================  ======================  ====================
"""
