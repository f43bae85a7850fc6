from threadhand_tools.documents.formats.xlsx import header_text


def test_a_header_keeps_its_fields_and_ampersands():
    coded = '&L&"Arial,Bold"&12R&&D: &A&RPage &P of &N'
    assert header_text(coded) == "R&D: (sheet name) Page (page number) of (page count)"
