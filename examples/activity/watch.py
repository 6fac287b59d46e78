"""Names the wearer's activity every two seconds, from the Watchy's BMA423 accelerometer.

mpremote cp activity.py features.py : + run watch.py
"""

import struct
import sys
import time
from array import array

import activity
import features
from machine import I2C, Pin

ADDRESS, DATA = 0x18, 0x12
SETTINGS = (
    (0x7C, 0x00),  # Leave power saving.
    (0x40, 0xA8),  # 100 samples a second, filtered.
    (0x41, 0x01),  # A range of 4 g.
    (0x7D, 0x04),  # Start the accelerometer.
)
COUNTS_A_G = 32768 / 4

sda, scl = (12, 11) if "S3" in sys.implementation._machine else (21, 22)  # Watchy v3, or an older one.
bus = I2C(0, sda=Pin(sda), scl=Pin(scl))
for register, value in SETTINGS:
    bus.writeto_mem(ADDRESS, register, bytes([value]))
    time.sleep_ms(2)

x, y, z = (array("f", [0] * features.WINDOW) for _ in range(3))
row = array("f", [0] * activity.FEATURES)
while True:
    due = time.ticks_ms()
    for i in range(features.WINDOW):
        due = time.ticks_add(due, 1000 // features.RATE)
        time.sleep_ms(max(0, time.ticks_diff(due, time.ticks_ms())))
        x[i], y[i], z[i] = (n / COUNTS_A_G for n in struct.unpack("<hhh", bus.readfrom_mem(ADDRESS, DATA, 6)))
    features.fill(row, x, y, z)
    print(activity.CLASSES[activity.label(row)])
