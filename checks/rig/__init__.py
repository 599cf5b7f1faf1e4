"""What the checks and benchmarks share. Each of their folders reaches it by a link named `rig`.

`forge` is a private Forge, `upstream` the mock provider, `traffic` made-up requests, and `measure` figures and targets.
"""
