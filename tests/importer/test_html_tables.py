from harness.importer.html_tables import html_table_to_text


def test_html_table_is_converted_to_text_rows():
    page = """<style>td { margin: 1.5em }</style><table>
    <tr><th>term</th><th>estimate</th></tr><tr><td>(Intercept)</td><td>37.3</td></tr>
    <tr><td colspan="2">Note: <sup>*</sup>p&lt;0.1, by any test</td></tr></table>"""
    assert [line.strip() for line in html_table_to_text(page).splitlines()] == [
        "term         estimate",
        "(Intercept)  37.3",
        "Note: *p<0.1, by any test",
    ]


def test_non_html_output_is_unchanged():
    assert html_table_to_text("Pr(>F)  <2e-16 <dbl>\n") == "Pr(>F)  <2e-16 <dbl>\n"
