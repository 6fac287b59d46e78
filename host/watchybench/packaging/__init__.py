"""Generated text becomes a folder that a build system takes, once it is known to fit."""
