"""Lists the public API from rustdoc's pages: public_api.py target/doc/cuda_gl_interop"""

import html
import re
import sys
from collections.abc import Iterator
from pathlib import Path

SIGNATURE = re.compile(r'<(pre|h3|h4) class="(?:rust item-decl|code-header)">(.*?)</\1>', re.S)
# What other crates give every type, or what another page lists.
FOREIGN = re.compile(
    r'<h2 id="(?:blanket-implementations|deref-methods|foreign-impls|implementors)'
)
UNINTERESTING = re.compile(
    r"\b(Drop|Freeze|Unpin|UnsafeUnpin|(Ref)?UnwindSafe|StructuralPartialEq) for"
)


def plain(markup: str) -> str:
    markup = re.sub(r'<summary class="hideme">.*?</summary>', "", markup, flags=re.S)
    text = html.unescape(re.sub(r"<[^>]+>", "", markup.replace('<div class="where">', " ")))
    return re.sub(r"\( | ?,? \)| ⓘ", lambda found: found[0].strip(" ,ⓘ"), " ".join(text.split()))


def signatures(page: str) -> Iterator[str]:
    for section in re.split(r"(?=<h2 id=)", page):
        if FOREIGN.match(section):
            continue
        in_trait_impl = False
        for tag, markup in SIGNATURE.findall(section):
            line = plain(markup)
            if tag == "h3":
                in_trait_impl = " for " in line
            if UNINTERESTING.search(line) or (tag == "h3" and not line.startswith("impl")):
                continue
            if tag != "h4":
                yield line
            elif line.startswith("type ") if in_trait_impl else line.startswith("pub "):
                yield f"    {line}"


def main(root: Path) -> None:
    for path in sorted(root.rglob("*.*.html")):
        lines = list(signatures(path.read_text()))
        if lines:
            name = "::".join([*path.relative_to(root).parts[:-1], path.name.split(".")[1]])
            print(f"# {name}", *lines, "", sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
