"""Each output format, the files that the manual names, and names that look like markup."""

import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
import yaml

from tests.reports.check.shop import EXAMPLE, Shop
from tests.support.commands import run_ballast
from tests.support.in_process import call_ballast, json_from

LARGER = EXAMPLE.with_name("larger-web.yaml")
HOSTILE = "<script>x</script>|[a](b)`c`*d*\n::error ::e%0A,\x1b]]>&"


@pytest.fixture
def hostile(tmp_path):
    """The arguments for a finding whose object, file and cluster have names like markup."""
    manifest, saved = tmp_path / "<b>a,b::c.yaml", tmp_path / "saved.json"
    manifest.write_text(yaml.safe_dump(Shop().budget("web", HOSTILE, minAvailable=1)))
    saved.write_text(EXAMPLE.read_text().replace("example-shop", "<script>y</script>"))
    return "check", manifest, "--snapshot", saved, "-o"


def test_the_first_taste_is_what_the_readme_shows_whatever_the_hash_seed():
    arguments = "check", "examples/check/larger-web.yaml", "--snapshot", "examples/check/shop.json"
    done = run_ballast(*arguments, PYTHONHASHSEED="1")
    assert (done.returncode, done.stdout) == (1, call_ballast(*arguments).stdout)
    readme = (EXAMPLE.parents[2] / "README.md").read_text()
    shown = re.search(r"^FAIL  .*?(?=```)", readme, re.MULTILINE | re.DOTALL)[0]
    assert shown in done.stdout
    assert call_ballast("check", "--snapshot", EXAMPLE).returncode == 0


def test_a_finding_in_helms_output_names_its_template():
    comments = "".join(f"---\n# Source: shop/templates/{each}.yaml\n" for each in ("other", "web"))
    rendered = comments + LARGER.read_text()
    finding = json_from("check", "-", "--snapshot", EXAMPLE, stdin=rendered)["findings"][0]
    place = finding["file"], finding["line"], finding["template"]
    assert place == ("standard input", 7, "shop/templates/web.yaml")


def test_junit(hostile):
    root = ElementTree.fromstring(call_ballast(*hostile, "junit").stdout.encode())
    [case] = root.findall(".//testcase[failure]")
    assert (root.get("failures"), case.get("line"), case.get("file")) == ("1", "1", str(hostile[1]))
    assert "<script>x</script>" in case.find("failure").get("message")


def test_annotations(hostile):
    error, *notices = call_ballast(*hostile, "github").stdout.splitlines()
    assert re.fullmatch(
        r"::error file=[^,:]*a%2Cb%3A%3Ac.yaml,line=1,title=drain-[^,:]*::.*", error
    )
    assert "e%250A" in error
    assert all(each.startswith("::notice title=") for each in notices)


def test_markdown(hostile):
    text = call_ballast(*hostile, "markdown").stdout
    assert not re.search(r"[<>\[\]`\x1b]|\*d", text)
    assert {line.count("|") for line in text.splitlines() if "drain-blocked" in line} == {5}


def test_the_table_sends_the_terminal_no_control_character(hostile):
    assert "\x1b" not in call_ballast(*hostile, "table").stdout


def test_the_page_is_self_contained_and_has_what_an_auditor_needs(hostile):
    tags, words, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.extend([tag, *dict(attributes)])
    parser.handle_data = words.append
    parser.feed(call_ballast(*hostile, "html").stdout)
    assert {"script", "b", "link", "img", "src", "href"}.isdisjoint(tags)
    text, taken = " ".join(words), json_from(*hostile[:-1])["cluster"]["taken"][:10]
    for part in ("<script>y</script>", taken, "zone-a", "Survives", "■■", "Waivers", "Assumptions"):
        assert part in text


def test_the_page_says_in_words_which_workloads_fail_and_what_was_asked_of_them():
    page = call_ballast("check", LARGER, "--snapshot", EXAMPLE, "-o", "html").stdout
    results = re.findall(r'<td>\w+ shop/(\w+).*class="result">(\w+)', page)
    assert results[:2] == [("web", "No"), ("agent", "Yes")]
    assert "More than half of the pods keep serving." in page


def test_the_pre_commit_hook_runs(tmp_path, monkeypatch):
    [hook] = yaml.safe_load((EXAMPLE.parents[2] / ".pre-commit-hooks.yaml").read_text())
    (tmp_path / "manifests").mkdir()
    (tmp_path / "manifests/shop.yaml").write_text(yaml.safe_dump_all(Shop().manifests()))
    monkeypatch.chdir(tmp_path)
    assert call_ballast(*hook["entry"].split()[1:], *hook["args"]).returncode == 0
