"""The one split, and slices of it."""

from datasets import ReadInstruction

from datasets4d.runtime.errors import unknown

SPLIT = "test"


def positions_in(split: object, count: int) -> list[int]:
    """Which of `count` cases a split has: `test`, or a slice in the syntax of `datasets`, such as `test[:10%]`."""
    if str(split) == "all":
        return list(range(count))
    try:
        instruction = split if isinstance(split, ReadInstruction) else ReadInstruction.from_spec(str(split))
        parts = instruction.to_absolute({SPLIT: count})
    except ValueError as error:
        raise ValueError(f"{unknown('split', str(split), [SPLIT])}, or a slice such as test[:10%] ({error})") from None
    return [position for part in parts for position in range(part.from_, part.to)]
