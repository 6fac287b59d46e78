"""The board `micropython`: a device behind mpremote, or MicroPython's unix port."""
