"""Writes docs/reference from the public headers. ./run lint checks that it is up to date."""

import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[1]
OUTPUT = ROOT / "docs" / "reference"
# Each page's title, and the layers that it covers.
PAGES = {
    "ops": ("Ops", ["ops"]),
    "tensor": ("Tensors, dtypes and devices", ["core", "device", "dispatch"]),
    "autograd": ("Gradients", ["autograd"]),
    "nn": ("Modules, optimisers and data", ["nn"]),
    "graph": ("Graphs", ["graph"]),
    "io": ("Files, printing and plots", ["io"]),
    "distributed": ("Training across processes", ["distributed"]),
    "optional": ("Images, pretrained models and ONNX", ["images", "models", "onnx"]),
}
# Overloads and helpers that would only repeat or obscure their neighbours.
HIDDEN = re.compile(
    r"= delete|detail::Placement|^KEEN_OPERATOR|^using keen::|^friend |fmt::formatter"
    r"|^inline [^(]* detail::\w+\("
)
# What a page must not lose: the types and functions at the top level of a header.
DECLARED = re.compile(
    r"^(?:(?:class|struct|enum class) (?:\[\[\w+\]\] )?\w+(?= |$)|\w[\w:<>&*, ]* \w+\()",
    flags=re.M,
)


@dataclass
class Entry:
    """A comment, and the declarations that it is for."""

    text: str
    declarations: list[str] = field(default_factory=list)
    namespace: str = ""


def public_headers(layers: list[str]) -> list[str]:
    script = ROOT / "tools" / "install" / "public_headers.sh"
    names = subprocess.check_output(
        ["bash", script, ROOT, "keen.h", "distributed.h", "images.h", "models.h", "onnx.h"],
        text=True,
    )
    return sorted(n for n in names.split() if n.split("/")[0] in layers and n.endswith(".h"))


def without_internals(source: str) -> str:
    # A namespace of one line has no comment at its end.
    internal = r"^namespace ((?:keen::)?detail[\w:]*) \{\n(?:[^\n]*\n\}\n|.*?\}  // namespace \1\n)"
    source = re.sub(internal, "", source, flags=re.S | re.M)
    source = re.sub(r"^namespace .*\n.*\n\}\n", "", source, flags=re.M)
    # Forward declarations, and constraints whose braces would be taken for a body.
    source = re.sub(r"^( +)requires.*\{\n(\1 .*\n)+\1\}\n", "", source, flags=re.M)
    source = re.sub(r"^(class|struct) \w+;\n|^ +requires.*\{.*\n", "", source, flags=re.M)
    # A macro with a comment stays, without its expansion.
    macro = r"^(///.*\n#define \w+(?:\(.*?\))?)(?:.*\\\n)*.*\n|^#(?:.*\\\n)*.*\n"
    source = re.sub(macro, lambda found: found[1] + "\n" if found[1] else "", source, flags=re.M)
    return re.sub(r"^ *// NOLINT.*\n|  // NOLINT.*|^KEEN_OPERATOR.*\n", "", source, flags=re.M)


def without_method_bodies(text: str) -> str:
    opening = re.compile(r"(\)|const|override|noexcept)\s+(?=: |\{[\s}])")
    while found := opening.search(text):
        # The body is the first brace after a space that is within no initialiser.
        depth, end, is_in_body = 0, found.end(), False
        while depth > 0 or not is_in_body:
            is_in_body |= depth == 0 and text[end] == "{" and text[end - 1].isspace()
            depth += (text[end] in "({") - (text[end] in ")}")
            end += 1
        text = text[: found.end(1)] + ";" + text[end:]
    return text


def without_hidden_members(text: str) -> str:
    """A protected part stays if it is explained, for those who derive from the type."""

    def part(found: re.Match[str]) -> str:
        is_for_users = found[2] == "protected" and "///" in found[0] and "detail::" not in found[0]
        return found[0] if is_for_users else ""

    parts = r"\n+( *) (private|protected):.*?(?=\n\1\};|\n+\1 (public|protected|private):)"
    text = re.sub(parts, part, text, flags=re.S)
    return re.sub(r"^( +///.*\n)*( +template <.*\n)? +.*= delete;\n", "", text, flags=re.M)


def without_body(lines: list[str]) -> str:
    """A type keeps the members that are for users, and a function its signature."""
    text = "\n".join(lines)
    if re.search(r"^(struct|class|enum|inline constexpr|using) ", text, flags=re.M):
        return without_method_bodies(without_hidden_members(text))
    text = re.sub(r"(\)|const&?)\s*\{.*", r"\1;", text, flags=re.S)
    indent = re.match(r"(template <[^\n]*>\n)?inline ", text) is not None
    return re.sub(r"\n {7}", "\n", text.replace("inline ", "", 1)) if indent else text


def entries_of(source: str) -> Iterator[Entry]:
    entry = Entry("")
    pending: list[str] = []
    namespaces: list[str] = []
    for line in [*source.splitlines(), ""]:
        if opened := re.fullmatch(r"namespace ([\w:]+) \{", line):
            namespaces.append(opened[1])
            continue
        if line.startswith("}  // namespace"):
            namespaces.pop()
            continue
        is_comment = line.startswith("//")
        if not pending and (not line or (is_comment and entry.declarations)):
            if entry.text or entry.declarations:
                yield entry
            entry = Entry("")
        if not pending and is_comment:
            entry.text += re.sub(r"^/+ ?", "", line) + "\n"
        elif pending or line:
            pending.append(line)
            code = "".join(re.sub(r"//.*|'.'", "", each).rstrip() for each in pending)
            is_closed = all(code.count(a) == code.count(b) for a, b in [("{", "}"), ("(", ")")])
            if is_closed and (code.endswith((";", "}")) or code.startswith("#define")):
                if not HIDDEN.search(code.split("{")[0]):
                    entry.declarations.append(without_body(pending))
                    entry.namespace = "::".join(namespaces)
                elif not entry.declarations:
                    entry.text = ""
                pending = []


def elementwise_rows() -> list[tuple[str, str, str]]:
    source = (ROOT / "core" / "elementwise.def").read_text()
    rows = re.findall(r"/// (.*)\nKEEN_(UN|BIN)ARY\((\w+),", source)
    return [(name, "x" if arity == "UN" else "a, b", text) for text, arity, name in rows]


@cache
def internal_bases() -> set[str]:
    layers = [layer for _, of_page in PAGES.values() for layer in of_page]
    source = "".join((ROOT / header).read_text() for header in public_headers(layers))
    heir = r"^(?:struct \w+ : |class \w+ : public )detail::(\w+)"
    return set(re.findall(heir, source, flags=re.M))


def inherited_entries(source: str) -> Iterator[Entry]:
    """The public members of an internal base are its heirs' too."""
    types = r"^((?:template .*\n)?(?:class|struct) (\w+) .*\n(?:.*\n)*?)(?: protected:|\};)"
    for public_part, name in re.findall(types, source, flags=re.M):
        if name in internal_bases():
            text = f"What the heirs of `detail::{name}` have. Its own name may change."
            yield Entry(text, [without_body([public_part.rstrip(), "};"])])


def entries_in(header: str) -> list[Entry]:
    source = (ROOT / header).read_text()
    return [*entries_of(without_internals(source)), *inherited_entries(source)]


def op_names() -> set[str]:
    """The free functions of ops/."""
    names = {name for name, _, _ in elementwise_rows()}
    for header in public_headers(["ops"]):
        for entry in entries_in(header):
            for declaration in entry.declarations:
                if found := re.match(
                    r"(template <.*>\n( +requires.*\n)?)?[\w:<>& ]+ (\w+)\(", declaration
                ):
                    names.add(found[3])
    return names


def as_markdown(comment: str) -> str:
    """Indented lines become code, and the rest must not be taken for emphasis or tags."""

    def escape(line: str) -> str:
        parts = line.split("`")
        parts[::2] = [re.sub(r"([*<|])", r"\\\1", part) for part in parts[::2]]
        return "`".join(parts)

    lines = comment.rstrip().split("\n")
    return "\n".join("  " + line if line.startswith("  ") else escape(line) for line in lines)


def section(title: str, entries: list[Entry]) -> Iterator[str]:
    yield f"## {title}"
    namespace = "keen"
    for entry in entries:
        if entry.namespace not in ("", namespace):
            namespace = entry.namespace
            yield f"In `{namespace}`:"
        if entry.text:
            yield as_markdown(entry.text)
        if entry.declarations:
            yield "```cpp\n" + "\n".join(entry.declarations) + "\n```"


def tensor_sections() -> Iterator[str]:
    """Tensor has too many methods for one block."""
    source = (ROOT / "core" / "tensor.h").read_text()
    start = source.index("  bool defined()")
    end = source.index("\n private:", start)
    around = entries_of(without_internals(source[:start].rstrip() + "\n" + source[end:]))
    is_method = re.compile(r"^\S.* Tensor::", flags=re.M).search
    yield from section(
        "core/tensor.h", [e for e in around if not is_method("".join(e.declarations))]
    )
    methods = re.sub(r"^  ", "", without_internals(source[start:end]), flags=re.M)
    yield from section("Methods of Tensor", list(entries_of(methods)))


def check_complete(header: str, text: str) -> None:
    for declaration in DECLARED.findall(without_internals((ROOT / header).read_text())):
        if declaration.removeprefix("inline ") not in text:
            sys.exit(f"tools/reference.py lost `{declaration}` of {header}")


def render(page: str) -> str:
    title, layers = PAGES[page]
    parts = [
        f"# {title}",
        "`./run lint --fix reference` writes this page from the comments in the headers. "
        + "Each section starts in the namespace `keen`. The other pages: "
        + ", ".join(f"[{name}]({name}.md)" for name in PAGES if name != page)
        + ".",
    ]
    if page == "ops":
        rows = (f"| `{n}({a})` | {as_markdown(text)} |" for n, a, text in elementwise_rows())
        parts += [
            "## core/elementwise.def",
            "Each is a function, a method and an in-place method: "
            "`exp(x)`, `x.exp()` and `x.exp_()`.\n"
            "Operands broadcast, and either `a` or `b` may be a number.",
            "| function | gives |\n|---|---|\n" + "\n".join(rows),
        ]
    for header in public_headers(layers):
        if header == "core/tensor.h":
            parts += tensor_sections()
        elif any(entry.declarations for entry in entries_in(header)):
            parts += section(header, entries_in(header))
    text = "\n\n".join(parts) + "\n"
    for header in public_headers(layers):
        check_complete(header, text)
    return text


def main() -> None:
    for page in PAGES:
        file = OUTPUT / f"{page}.md"
        if sys.argv[1:] == ["--fix"]:
            file.write_text(render(page))
        elif not file.exists() or file.read_text() != render(page):
            sys.exit(f"docs/reference/{page}.md is out of date; run ./run lint --fix reference")


if __name__ == "__main__":
    main()
