"""Writes docs/reference from the public headers. ./run lint checks that it is up to date."""

import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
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
)


@dataclass
class Entry:
    """A comment, and the declarations that it is for."""

    text: str
    declarations: list[str] = field(default_factory=list)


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
    source = re.sub(r"^(class|struct) \w+;\n|^ +requires.*\{.*\n", "", source, flags=re.M)
    source = re.sub(r"^#(.*\\\n)*.*\n", "", source, flags=re.M)
    source = re.sub(r"^ *// NOLINT.*\n|  // NOLINT.*", "", source, flags=re.M)
    return re.sub(
        r"^(namespace [\w:]+ \{|\}  // namespace.*|KEEN_OPERATOR.*)\n", "", source, flags=re.M
    )


def without_method_bodies(text: str) -> str:
    opening = re.compile(r"(\)|const|override|noexcept)\s+(: .*?[)}]\s+)?\{(?=[\s}])", flags=re.S)
    while found := opening.search(text):
        depth, end = 1, found.end()
        while depth > 0:
            depth += {"{": 1, "}": -1}.get(text[end], 0)
            end += 1
        text = text[: found.end(1)] + ";" + text[end:]
    return text


def without_body(lines: list[str]) -> str:
    """A type keeps its public part, and a function its signature."""
    text = "\n".join(lines)
    if re.search(r"^(struct|class|enum|inline constexpr|using) ", text, flags=re.M):
        hidden = r"\n+( *) (private|protected):.*?(?=\n\1(\};| public:))"
        return without_method_bodies(re.sub(hidden, "", text, flags=re.S))
    text = re.sub(r"(\)|const&?)\s*\{.*", r"\1;", text, flags=re.S)
    indent = re.match(r"(template <[^\n]*>\n)?inline ", text) is not None
    return re.sub(r"\n {7}", "\n", text.replace("inline ", "", 1)) if indent else text


def entries_of(source: str) -> Iterator[Entry]:
    entry = Entry("")
    pending: list[str] = []
    for line in [*source.splitlines(), ""]:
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
            if is_closed and code.endswith((";", "}")):
                if not HIDDEN.search(code):
                    entry.declarations.append(without_body(pending))
                elif not entry.declarations:
                    entry.text = ""
                pending = []


def elementwise_rows() -> list[tuple[str, str, str]]:
    source = (ROOT / "core" / "elementwise.def").read_text()
    rows = re.findall(r"/// (.*)\nKEEN_(UN|BIN)ARY\((\w+),", source)
    return [(name, "x" if arity == "UN" else "a, b", text) for text, arity, name in rows]


def entries_in(header: str) -> list[Entry]:
    return list(entries_of(without_internals((ROOT / header).read_text())))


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
    for entry in entries:
        if entry.text:
            yield as_markdown(entry.text)
        if entry.declarations:
            yield "```cpp\n" + "\n".join(entry.declarations) + "\n```"


def tensor_methods() -> list[Entry]:
    source = (ROOT / "core" / "tensor.h").read_text()
    body = source[source.index("class Tensor {\n public:\n") :].split("\n private:")[0]
    body = re.sub(r"^  ", "", without_internals(body).split("\n", 2)[2], flags=re.M)
    return list(entries_of(body[body.index("bool defined()") :]))


def render(page: str) -> str:
    title, layers = PAGES[page]
    parts = [
        f"# {title}",
        "`./run lint --fix reference` writes this page from the comments in the headers. "
        + "The others: "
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
            parts += section("Methods of Tensor", tensor_methods())
        elif any(entry.declarations for entry in entries_in(header)):
            parts += section(header, entries_in(header))
    return "\n\n".join(parts) + "\n"


def main() -> None:
    for page in PAGES:
        file = OUTPUT / f"{page}.md"
        if sys.argv[1:] == ["--fix"]:
            file.write_text(render(page))
        elif not file.exists() or file.read_text() != render(page):
            sys.exit(f"docs/reference/{page}.md is out of date; run ./run lint --fix reference")


if __name__ == "__main__":
    main()
