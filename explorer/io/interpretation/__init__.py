"""Resolves what stored values mean. Nothing else in the input layer does.

The order of evidence is: what the user declares, what the file says about itself, and values that
allow only one reading. Decoders verify that reading on every tile. Anything else raises
`InterpretationError`, which names the file, the readings and the option that selects each.
"""
