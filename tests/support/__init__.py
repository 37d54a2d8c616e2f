"""The test harness. The fixtures that hand it out are in tests/conftest.py."""
