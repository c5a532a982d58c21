"""Prints the library's public API, one item a line, from the pages that `cargo doc` has written."""

import html
import re
import sys
from collections.abc import Iterator
from pathlib import Path

DECLARATION = re.compile(r'<pre class="rust item-decl">(.*?)</pre>', re.DOTALL)
HEADER = re.compile(r'<h([34]) class="code-header">(.*?)</h\1>', re.DOTALL)
# The compiler's own, and those that every type gets from a dependency.
UNPROMISED = re.compile(
    r"impl(<.*>)? !?(Freeze|Unpin|UnsafeUnpin|(Ref)?UnwindSafe|StructuralPartialEq) "
)
REEXPORT = re.compile(r"<code>(pub use .*?)</code>")
BLANKET = '<h2 id="blanket-implementations"'


def plain(markup: str) -> str:
    markup = re.sub(r"<summary.*?</summary>", "", markup, flags=re.DOTALL)
    text = html.unescape(re.sub(r"<[^>]*>", "", markup.replace("<div", " <div")))
    return re.sub(
        r",? ?([)}])", r"\1", re.sub(r"([({]) ", r"\1", " ".join(text.split()))
    ).rstrip(",")


def lines(page: str) -> Iterator[str]:
    yield from map(plain, DECLARATION.findall(page))
    is_inherent = False
    for level, markup in HEADER.findall(page.partition(BLANKET)[0]):
        header = plain(markup)
        if level == "3" and header.startswith("impl"):
            is_inherent = " for " not in header
            if not UNPROMISED.match(header):
                yield header
        elif is_inherent:
            yield f"    {header}"


def main(folder: Path) -> None:
    index = (folder / "index.html").read_text(encoding="utf-8")
    print(f"# {folder.name}", *map(plain, REEXPORT.findall(index)), "", sep="\n")
    for page in sorted(folder.rglob("*.*.html")):
        if found := list(lines(page.read_text(encoding="utf-8"))):
            path = [
                folder.name,
                *page.relative_to(folder).parent.parts,
                page.stem.partition(".")[2],
            ]
            print(f"# {'::'.join(path)}", *found, "", sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
