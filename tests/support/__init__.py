"""What the tests share. Its fixtures are in tests/conftest.py."""
