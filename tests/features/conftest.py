from tests.core.conftest import gate, notes

__all__ = ["gate", "notes"]
