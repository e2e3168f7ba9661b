from tests.support.processes import ROOT


async def test_strict_mypy_accepts_good_usage_and_catches_mistakes(spawn):
    mypy = spawn("-m", "mypy", "--follow-imports=silent", ROOT / "tests/features/typed_usage.py")
    assert await mypy.wait(timeout=110) == 0, mypy.log
