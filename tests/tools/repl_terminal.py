"""usage: repl_terminal.py KEEN_COMMAND

Types a whole experiment into the REPL, on a pseudo-terminal. What the screen was sent is left in
the file `screen`, beside the pictures.
"""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import sys
import termios
import time
from pathlib import Path

KEEN = sys.argv[1]
UP, CTRL_C, CTRL_D = "\x1b[A", "\x03", "\x04"


class Repl:
    def __init__(self):
        self.pid, self.terminal = pty.fork()
        if self.pid == 0:
            fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("HHHH", 30, 100, 0, 0))
            environment = {**os.environ, "TERM": "xterm", "NO_COLOR": ""}
            os.execve(KEEN, [KEEN, "repl"], environment)
        self.wait_for(">>> $", patience=300)  # The first start compiles.

    def wait_for(self, pattern, patience=30):
        seen = b""
        while not re.search(pattern, text := seen.decode(errors="replace")):
            assert select.select([self.terminal], [], [], patience)[0], f"no {pattern} in {text!r}"
            seen += os.read(self.terminal, 65536)
        with open("screen", "ab") as screen:
            screen.write(seen)
        return text

    def press(self, keys, until=r"\n(\x1b\[0m)?>>> $"):
        os.write(self.terminal, keys.encode())
        return self.wait_for(until)

    def enter(self, line, *expected):
        output = self.press(line + "\r").split("\n", 1)[1]
        for text in expected:
            assert text in output, f"{line}: no {text} in {output!r}"
        assert ("error" in output) == any("error" in text for text in expected), output

    def leave(self, keys):
        os.write(self.terminal, keys.encode())
        status = os.waitpid(self.pid, 0)[1]
        assert status == 0, (status, os.read(self.terminal, 65536))


repl = Repl()
repl.enter("Tensor x = linspace(-3, 3, 64).unsqueeze(1), y = sin(x);")
repl.enter("x.sizes()", "[64, 1]")
repl.enter("matmul(x, y)", "error: matmul: cannot multiply [64, 1] by [64, 1]")
repl.enter("x.sizes(1, 2, 3)", "error")
repl.enter("Tensor w = tensor(3.0).requires_grad_();")
repl.enter("(w * w).backward();")
repl.enter("w.grad()", "tensor(6.)")

for line in [
    "struct Net : nn::Module {",
    "  nn::Linear hidden{1, 16}, output{16, 1};",
    "  KEEN_MODULE(hidden, output)",
    "  Tensor forward(Tensor x) { return output(tanh(hidden(x))); }",
]:
    repl.press(line + "\r", r"\n\.\.\. $")
repl.enter("};")
repl.enter("Net net;")
repl.enter("net", "49 parameters")
repl.enter("optim::Adam opt(net.parameters(), {.lr = 0.02});")
repl.enter(
    "auto learn = [&] { opt.zero_grad(); Tensor loss = mse_loss(net(x), y); loss.backward();"
    " opt.step(); return loss; };"
)
repl.enter("std::vector<Tensor> losses;")
repl.enter("for (int i = 0; i < 300; ++i) losses.push_back(learn().detach());")
repl.enter("losses.back().item<float>() < 0.01", "true")
repl.enter('plot(losses, {.title = "loss", .log_y = true}).save("loss.svg")', "┤", "\x1b[38;2;")
assert ">loss</text>" in Path("loss.svg").read_text()
repl.enter(
    'show(net.output.weight.view({4, 4}), {.title = "é"}).save("weights.png")', "é", "[48;2;"
)
assert Path("weights.png").read_bytes().startswith(b"\x89PNG")

# Ctrl-C stops eager and compiled loops, and unwinds them.
repl.enter("auto replay = compile(learn);")
for step in ["learn();", "replay();", "NoGradGuard guard; net(x);"]:
    repl.enter("int steps = 0;")
    loop = f'while (true) {{ {step} if (++steps == 50) std::cout << "at " << 50 << std::endl; }}'
    repl.press(loop + "\r", "at 50")
    assert "interrupted\r\n" in repl.press(CTRL_C)
    repl.enter("steps >= 50 && net(x).requires_grad()", "true")
repl.enter("learn().item<float>() < 0.5", "true")

# A loop with no op in it needs a second one.
spin = "for (volatile int i = 1; i;);"
repl.press(f"{{ NoGradGuard guard; std::cout << 6 * 7 << std::endl; {spin} }}\r", "42\r\n")
repl.press(CTRL_C, r"\^C")
time.sleep(1)  # Two signals that wait together count as one.
assert "without running its destructors" in repl.press(CTRL_C)
repl.enter("net(x).requires_grad()", "true")

# At the prompt it drops what has been typed.
repl.press("if (true) {\r", r"\.\.\. $")
repl.press("nonsense", "nonsense")
repl.press(CTRL_C)

repl.press("net.hid\t", "den")
repl.press(".wei\t", "ght")
repl.enter(".sizes()", "[16, 1]")
assert "max_pool3d" in repl.press("max_pool\t", ">>> max_pool$")
repl.press(CTRL_C)
repl.press("optim::RMS\t", "prop")
repl.press(CTRL_C)
repl.enter('help("Adam")', "betas")

repl.enter('trace([&](Tensor t) { return net(t); }, {x}, {.inputs = {"x"}}).save("net.keen");')
described = subprocess.run([KEEN, "inspect", "net.keen"], check=True, capture_output=True)
assert b"x: float32 [64, 1]" in described.stdout
if (Path(KEEN).parents[1] / "lib/libkeen_onnx.so").exists():
    repl.enter('onnx_export(Graph::load("net.keen"), "net.onnx");')
    repl.enter('allclose(onnx_import("net.onnx")(x)[0], net(x), 1e-5, 1e-6)', "true")
repl.enter("111 * 3", "333")
repl.leave(CTRL_D)

repl = Repl()
repl.enter(UP, "333")
repl.leave(".q\r")
