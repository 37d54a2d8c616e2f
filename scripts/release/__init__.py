"""The release build: the wheel, a zipapp archive for each platform, and the krew manifest."""

from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
