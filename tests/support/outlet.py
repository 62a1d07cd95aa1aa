"""Run as a script: an LSL outlet named `eeg`, whose two channels send 0 and the argument for two minutes at most."""

import sys
import time

import pylsl

from lab.engines.lsl import CONFIGURATION

pylsl.set_config_content(CONFIGURATION.format(peers="127.0.0.1"))
outlet = pylsl.StreamOutlet(pylsl.StreamInfo("eeg", "EEG", 2, 100, "float32", "headset-1"))
for _ in range(1200):
    outlet.push_chunk([[0, float(sys.argv[1])]] * 10)
    time.sleep(0.1)
