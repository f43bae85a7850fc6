import pytest

from threadhand_tools.documents.document import Source, Unreadable, open_document


async def lines_of(html):
    document = await open_document(Source("The page", "html", f"https://a.test/b/\n{html}".encode()), (), 2_000)
    while not document.is_whole:
        await document.grow()
    return [line for line in document.lines_from(1) if line]


@pytest.mark.parametrize(
    ("html", "lines"),
    [
        ("10<sup>6</sup> H<sub>2</sub>O x<sup>n+1</sup> Acme<sup>®</sup>", ["10^6 H_2O x^(n+1) Acme®"]),
        ("<code>a <del>b </del>c</code><pre><s>d</s>\ne</pre>", ["`a ~~b~~ c`", "```", "~~d~~", "e", "```"]),
        ("<del>100</del> <ins>900</ins>", ["~~100~~ [Inserted: 900]"]),
        (
            "<table><tr><th>A<th>B<th>C<tr><td rowspan=2>a<td>1<td rowspan=2>z"
            "<tr><td>2|3<tr><td colspan=2>b<td>4</table>",
            [
                *("| A | B | C |", "| --- | --- | --- |", "| a | 1 | z |"),
                *("| [merged with the cell above] | 2\\|3 | [merged with the cell above] |", "| b |  | 4 |"),
            ],
        ),
        (
            "<table><tr><td><h1>Bill</h1><table><tr><td>Tea<td>2<tr><td>Cake<td>3</table></table>",
            ["# Bill", "| Tea | 2 |", "| --- | --- |", "| Cake | 3 |"],
        ),
        ("<ol type=a start=2><li>x<ul><li>y</ul><li value=5>z</ol>", ["b. x", "   * y", "e. z"]),
        (
            "<input type=checkbox checked>Paid <input value=Ann> <select><option>EU<option selected>US</select>",
            ["☑ Paid [Ann] [Choice: EU, US (selected)]"],
        ),
        ("<span aria-hidden=true>$12</span> <noscript>plain</noscript><p hidden>no", ["$12 plain"]),
        ("<iframe src=map></iframe><svg><text>Q1</text></svg>", ["[Embedded page: https://a.test/b/map][Drawing: Q1]"]),
        ("<math><mfrac><mn>1</mn><mn>2</mn></mfrac><msup><mi>x</mi><mn>2</mn></msup></math>", ["$(1/2)x^2$"]),
        ("<ruby>東<rt>とう</rt>京<rp>(</rp><rt>きょう</rt><rp>)</rp></ruby>", ["東(とう)京(きょう)"]),
        ('<span style="text-decoration: line-through">$100</span> $80', ["~~$100~~ $80"]),
        ("<embed src=/a.pdf><p>After", ["[Embedded file: https://a.test/a.pdf]", "After"]),
        ("<svg><foreignObject><p>Node</p></foreignObject></svg>", ["[Drawing: Node]"]),
        ("<center>1</center><center>2</center><progress value=7 max=10>", ["1", "2", "[7 of 10]"]),
        ("<p><template shadowrootmode=open>Shown</template><template>Not</template>", ["Shown"]),
        (
            "<table><tr><td>SSO<td><svg aria-label=No></svg><td><i class=tick aria-label=Yes></i>"
            "<tr><td>a<td style=visibility:hidden>b<td>c</table>",
            ["| SSO | [Drawing: No] | [Yes] |", "| --- | --- | --- |", "| a |  | c |"],
        ),
        (
            "<table><form><tr><td rowspan=2>a<td>1</tr><tr><td>2</tr></form></table>",
            ["| a | 1 |", "| --- | --- |", "| [merged with the cell above] | 2 |"],
        ),
        ("<header>One</header><nav>Two</nav>", ["One", "Two"]),
        ("<div>" * 1_000 + "Deep" + "</div>" * 1_000 + "After", ["Deep", "After"]),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
async def test_a_page_reads_as_a_browser_shows_it(html, lines):
    assert await lines_of(html) == lines


async def test_nesting_past_the_limit_names_it():
    with pytest.raises(Unreadable, match="nested past the limit of 5,000"):
        await lines_of("<div>" * 6_000 + "Deep")


async def test_a_list_of_50000_items():
    assert (await lines_of("<ol>" + "<li>x" * 50_000))[-1] == "50000. x"
