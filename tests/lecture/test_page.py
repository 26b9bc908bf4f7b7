import re
from dataclasses import replace

from trustmpc import lecture


def test_the_page_shows_each_verdict_as_it_is_and_needs_no_other_file():
    finding = lecture.unstable_mix()
    failed = lecture.Verdict("a <claim>", "its criterion", False, "its numbers")
    page = lecture.html([finding, replace(finding, verdicts=[failed])])
    assert "1 of 2 claims" in page
    assert f"<b>Borne out.</b> {finding.verdicts[0].claim}" in page
    assert "<b>Not borne out.</b> a &lt;claim&gt;" in page
    assert page.count("<svg") == 2
    assert page.rindex("</svg>") < page.index("its criterion") < page.index("its numbers")
    assert all(link.startswith("#") for link in re.findall(r'(?:href|src)="([^"]*)', page))
