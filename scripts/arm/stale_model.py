"""Writes a gateway whose model is no better than "no change", with a simulated history to retrain it on."""

import sys
from pathlib import Path

from tests.retraining.test_retrain import Gateway

if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir(parents=True)
    Gateway(folder, capsys=None).live()
