"""`$n` means the same on both databases, whatever text stands around it."""

from hypothesis import given
from hypothesis import strategies as st

ARGUMENTS = 12
words = st.lists(st.sampled_from(["$1", "$2", "$10", "?", ":a", "'", '"', "--", "[", "]", "`", ";", "\\", " ", "é"]))
texts = words.map("".join)


@st.composite
def queries(draw):
    """A query, its arguments, and the row that it must give."""
    arguments = draw(st.lists(texts, min_size=1, max_size=ARGUMENTS))
    numbers = list(range(1, len(arguments) + 1))
    columns, row = [], []
    for number in draw(st.permutations(numbers + draw(st.lists(st.sampled_from(numbers), max_size=3)))):
        literal, name, comment = draw(texts), draw(texts), draw(texts)
        quoted_literal, quoted_name = literal.replace("'", "''"), name.replace('"', '""')
        remark = draw(st.sampled_from(["", f"/* {comment} */", f"-- {comment}\n"]))
        columns.append(f"'{quoted_literal}' {remark} || CAST(${number} AS text) AS \"c{quoted_name}\"")
        row.append(literal + arguments[number - 1])
    return f"SELECT {', '.join(columns)}", arguments, row


async def test_only_real_placeholders_are_bound_and_each_to_its_own_argument(jobs):
    cases = []

    @given(queries())
    def collect(case):
        cases.append(case)

    collect()
    assert len(cases) > 20
    async with jobs.transaction() as transaction:
        for sql, arguments, row in cases:
            assert list(await transaction.fetchrow(sql, *arguments)) == row, sql
