import ast
import builtins
import random
from pathlib import Path
from types import ModuleType

import pytest

from sketchlab.config.imports import Source
from sketchlab.preflight.reachable import reachable_definitions, syntax_of

NETS = '''
"""A generator."""
import torch
import torch.nn.functional as F
from torch import nn

import parts
from parts import Base, block as make_block

SLOPE = 0.2
DEPTH = 3
TABLE = {"x": 1}


def traced(function):
    return function


def activate(x, slope=SLOPE):
    return F.leaky_relu(x, slope) * TABLE["x"]


def spare(x):
    return x + 1


class Generator(Base):
    """Draws."""

    def __init__(self, width=8):
        self.blocks = [make_block(width) for _ in range(DEPTH)]

    @torch.no_grad()
    def forward(self, image):
        from late import finish

        edges = [layer(image) for layer in self.blocks]
        return finish(activate(edges) * parts.GAIN)
'''
PARTS = """
from torch import nn

GAIN = 2
UNUSED = 5


class Base(nn.Module):
    kind = 1


def block(width):
    return nn.Conv2d(width, width, 3)


def other(width):
    return nn.Linear(width, width)
"""
LATE = "def finish(x):\n    return x * 4\n\n\ndef idle():\n    return 6\n"
FILES = {"nets": NETS, "parts": PARTS, "late": LATE}


def digests(files, *references):
    packages = {name.rpartition(".")[0] for name in files}
    sources = {
        name: Source(Path("__init__.py" if name in packages else f"{name}.py"), text.encode())
        for name, text in files.items()
    }
    return reachable_definitions(sources, references or ["nets:Generator"])


def edited(files, old, new):
    """Replaces `old` in the one file that has it. With a module's name for `old`, appends to that module."""
    if old in files:
        return files | {old: f"{files[old]}\n{new}\n"}
    (name,) = [name for name, text in files.items() if old in text]
    return files | {name: files[name].replace(old, new, 1)}


def changed(files, old, new):
    before, after = digests(files), digests(edited(files, old, new))
    return {name for name in before | after if before.get(name) != after.get(name)}


def test_it_names_what_the_reference_reaches():
    own = {"Generator", "activate", "SLOPE", "DEPTH", "TABLE"}
    imported = {"torch", "F", "parts", "Base", "make_block"}
    elsewhere = {"parts.Base", "parts.block", "parts.GAIN", "parts.nn", "late.finish"}
    assert digests(FILES).keys() == {f"nets.{name}" for name in own | imported} | elsewhere
    assert digests(FILES, "nets:spare", "late:idle").keys() == {"nets.spare", "late.idle"}
    assert digests({}, "sketchnets.panet:PANet") == {}


def test_digests_are_the_same_on_every_python():
    expected = ("Module", [("body", [("Return", [("value", ("Constant", []))])])])
    assert syntax_of(ast.parse("'Text.'\nreturn None")) == expected
    assert digests(FILES)["nets.Generator"] == "5e9941410ecf"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("SLOPE = 0.2", "SLOPE = (\n    0.2  # as in the paper\n)"),
        ('"""Draws."""', '"""Draws, as parts.other does not."""'),
        ('"""A generator."""', ""),
        ("x + 1", "x + 2"),
        ("UNUSED = 5", "UNUSED = 6"),
        ("nn.Linear", "nn.Bilinear"),
        ("return 6", "return 7"),
        ("from parts import Base,", "from parts import other, Base,"),
        ("import torch.nn.functional as F", "from torch.nn import functional as F"),
        ("import torch\n", "import numpy as np\nimport torch.fft\nimport torch\nimport torch.linalg\n"),
        ("SLOPE = 0.2\nDEPTH = 3", "DEPTH = 3\nSLOPE = 0.2"),
        ("nets", "DOUBLE = SLOPE * 2\nSIZES = [2**i for i in range(DEPTH)]"),
        ("nets", "class Wider(Generator):\n    DEPTH = 9\n    def forward(self, x):\n        return globals()[x]"),
        ("nets", "class D(nn.Module):\n    @property\n    def a(self): ...\n    @a.setter\n    def a(self, x): ..."),
        ("nets", "import dataclasses as d\n@d.dataclass(frozen=True)\nclass C:\n    a: list = d.field()"),
        ("nets", "import numpy as np\nrng = np.random.default_rng(0)\nMEAN = torch.tensor([0.5]).view(1, 1)"),
        ("nets", "@torch.no_grad()\ndef edges(reference, candidate):\n    return spare(candidate)"),
        ("nets", "def layer(): ...\ndef image(): ...\ndef width(): ..."),
        ("nets", "try:\n    import lpips\nexcept ImportError:\n    lpips = None"),
        ("nets", "if DEPTH > 2:\n    def extra(): ..."),
        ("nets", "if __name__ == '__main__':\n    SLOPE = 1\n    print(Generator())"),
    ],
)
def test_a_harmless_edit_changes_nothing(old, new):
    assert changed(FILES, old, new) == set()


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ("SLOPE = 0.2", "SLOPE = 0.1", "nets.SLOPE"),
        ("DEPTH = 3", "DEPTH = 3.0", "nets.DEPTH"),
        ("width, 3)", "width, 5)", "parts.block"),
        ("kind = 1", "kind = 2", "parts.Base"),
        ("Generator(Base)", "Generator(nn.Module)", "nets.Generator"),
        ("def activate", "@traced\ndef activate", "nets.traced"),
        ("width=8", "width=9", "nets.Generator"),
        ("block as make_block", "other as make_block", "nets.make_block"),
        ("import torch.nn.functional as F", "import mine.functional as F", "nets.F"),
        ("GAIN = 2", "GAIN = 3", "parts.GAIN"),
        ("x * 4", "x * 5", "late.finish"),
        ("nets", "SLOPE = 0.3", "nets.SLOPE"),
        ("nets", "def range(n): ...", "nets.range"),
        ("nets", "if torch.cuda.is_available():\n    DEPTH = 4", "nets.DEPTH"),
        ("nets", "try:\n    from fast import activate\nexcept ImportError:\n    pass", "nets.activate"),
        ("nets", "for DEPTH in (1, 2):\n    pass", "nets.DEPTH"),
        ("nets", "if __name__ == '__main__':\n    pass\nelse:\n    DEPTH = 1", "nets.DEPTH"),
        ("nets", "DEPTH += 1", "nets (module level)"),
        ("nets", "TABLE['x'] = 2", "nets (module level)"),
        ("nets", "del TABLE['x']", "nets (module level)"),
        ("nets", "Generator.forward = spare", "nets (module level)"),
        ("nets", "parts.GAIN = 7", "nets (module level)"),
        ("nets", "from torch import *", "nets (module level)"),
        ("late", "import torch\ntorch.set_default_dtype(torch.float64)", "late (module level)"),
        ("nets", "old = TABLE.pop('x')", "nets.old"),
        ("nets", "noise = torch.randn(3)", "nets.noise"),
        ("nets", "x = spare(1)", "nets.x"),
        ("nets", "def unused(x=spare(1)): ...", "nets.unused"),
        ("nets", "class Unused:\n    TABLE['x'] = 3", "nets.Unused"),
        ("nets", "import plugins\nclass Unused(plugins.Plugin): ...", "nets.Unused"),
        ("nets", "from functools import partial\n@partial(spare)\ndef unused(): ...", "nets.unused"),
    ],
)
def test_an_edit_that_may_matter_is_named(old, new, name):
    assert name in changed(FILES, old, new)


def uses(expression, head="", **others):
    return {"nets": f"{head}\ndef Generator(name):\n    return {expression}\n"} | others


TWO = "def block(): return 'old'\ndef spare(): return 'idle'\n"
REGISTRY = "ALL = {}\ndef register(f):\n    ALL[f.__name__] = f\n"
HOOK = "ALL = []\nclass Base:\n    def __init_subclass__(cls): ALL.append(cls)\nclass Middle(Base): ...\n"
META = "ALL = []\nclass Meta(type):\n    def __init__(cls, *a): ALL.append(cls)\nclass Base(metaclass=Meta): ...\n"


@pytest.mark.parametrize(
    "files",
    [
        uses("block()", "from pkg import block", pkg="from .parts import block", **{"pkg.parts": TWO}),
        uses("block()", "from hub import *", hub="from parts import *", parts=TWO),
        uses("pkg.sub.parts.block()", "import pkg.sub.parts", **{"pkg.sub.parts": TWO}),
        uses("p.block()", "from pkg.a import p", **{"pkg": "", "pkg.a": "from . import b as p", "pkg.b": TWO}),
        uses("hub.parts.block()", "import hub", hub="import parts\nimport nets", parts=TWO),
        uses("helper()", "def helper():\n    import parts as p\n    return p.block()", parts=TWO),
        uses("Net.block()", "class Net:\n    from parts import block", parts=TWO),
        uses("p.block()", "try:\n    import parts as p\nexcept ImportError:\n    p = None", parts=TWO),
        uses("parts.lazy", "import parts", parts=TWO + "def __getattr__(name): return block"),
        uses("instantiate('parts.block')", "import parts\nfrom hydra import instantiate", parts=TWO),
        uses("Options()", TWO + "class Options:\n    kind: 'list[block]'"),
        uses("[block for block in block()]", TWO),
        uses("helper()", TWO + "def helper():\n    [block for block in ()]\n    return block()"),
        uses("helper()", TWO + "def helper(block=block): return block()"),
        uses("X", TWO + "def fill():\n    global X\n    X = block()\nfill()"),
        uses("ALL[name]", REGISTRY + "@register\n" + TWO),
        uses("ALL[name]", "from hub import ALL\nimport parts", hub=REGISTRY, parts="import hub\n@hub.register\n" + TWO),
        uses("ALL", TWO + HOOK + "class Leaf(Middle):\n    run = block"),
        uses("ALL", TWO + META + "class Leaf(Base):\n    run = block"),
    ],
)
def test_an_indirect_use_is_followed_and_no_further(files):
    assert changed(files, "'old'", "'new'")
    assert not changed(files, "'idle'", "'busy'")


@pytest.mark.parametrize(
    "files",
    [
        uses("getattr(parts, name)", "import parts", parts=TWO),
        uses("getattr(hub, name)", "import hub", hub="from parts import *", parts=TWO),
        uses("build(pkg)", "import pkg.parts", **{"pkg": "", "pkg.parts": TWO}),
        uses("parts.__dict__[name]", "import parts", parts=TWO),
        uses("globals()[name]", TWO),
        uses("eval(name)", "import parts", parts=TWO),
        uses("ALL[name]", TWO + "ALL = locals()"),
        uses("sys.modules[__name__]", "import sys\n" + TWO),
        uses("load(name)", "from importlib import import_module as load", parts=TWO),
        uses("torch.load(name, weights_only=False)", "import torch\n" + TWO),
        uses("Base.__subclasses__()", "class Base: ...\nclass Leaf(Base):\n    kind = 'idle'"),
    ],
)
def test_a_lookup_by_string_takes_the_whole_module(files):
    assert changed(files, "'idle'", "'busy'")
    assert not changed(files, "nets", "# A comment.")


@pytest.mark.parametrize(
    "expression", ["name.eval()", "getattr(name, 'a')", "vars(name)", "locals()", "torch.load(name)"]
)
def test_a_lookalike_of_such_a_lookup_does_not(expression):
    assert not changed(uses(expression, "import torch\n" + TWO), "'idle'", "'busy'")


@pytest.mark.parametrize(
    ("head", "first", "second"),
    [
        ("A = 1", "X = A", "A = 2"),
        ("", "X = 1", "X = 2"),
        ("A = [1]", "X = len(A)", "A.append(2)"),
        ("", "X = abs", "def abs(x): ..."),
        ("", "X = 1", "from parts import *"),
        ("import parts", "from parts import X", "parts.X = 3"),
        ("from parts import X", "import one", "import two"),
    ],
)
def test_order_counts_where_it_can_matter(head, first, second):
    others = {"parts": "X = []", "one": "import parts\nparts.X.append(1)", "two": "import parts\nparts.X.append(2)"}
    assert changed(uses("X", f"{head}\n{first}\n{second}", **others), f"{first}\n{second}", f"{second}\n{first}")


def test_a_module_that_only_unused_code_imports_does_not_count():
    assert digests(edited(FILES, "nets", "def metric():\n    import loud") | {"loud": "print(1)"}) == digests(FILES)


def test_a_star_import_heeds_the_list_of_exports():
    files = uses("X", "X = 1\nfrom parts import *", parts="X = 2\n__all__ = ['X']")
    assert changed(files, "['X']", "[]") == {"parts.__all__"}


# In these templates {a} and {b} are numbers' names, {f} and {g} functions', {C} and {D} classes', and {n} is a digit.
STATEMENTS = [
    "{a} = {n}",
    "{a} = {b} + {n}",
    "{a}, {b} = {n}, {a}",
    "{a} += {n}",
    "{a} = {f}()",
    "{a} = len(T)",
    "{a} = T.pop({n}, 0)",
    "T[{n}] = {a}",
    "T = {{{n}: {a}}}",
    "if {a} > 4:\n    {b} = {n}",
    "for {a} in range({n}):\n    {b} = {a} * 2",
    "def {f}(): return {a} * {n}",
    "def {f}(x={a}): return x + {n}",
    "def {f}(): return sum(T.values()) + {C}.k",
    "def {f}({a}={n}): return {a} + sum([{b} for {b} in range({b} % 5)])",
    "def {f}():\n    global {a}\n    {a} += {n}\n    return {b}",
    "def {f}(): return globals()['{a}']",
    "def {f}(): return len(Root.__subclasses__())",
    "{f} = {g}",
    "{f} = lambda: {a} - {n}",
    "{f}()",
    "@register\ndef {f}(): return {n}",
    "class {C}(Root):\n    k = {a}",
    "class {C}({D}):\n    j = {n}",
    "class {C}:\n    k = {n}\n    def __init_subclass__(cls): T[len(T)] = {n}",
    "{C}.k = {n}",
]
IMPORTS = [
    "from parts import {a}",
    "from parts import {f} as {g}",
    "from parts import {C}, T",
    "from parts import *",
    "parts.{a} = {n}",
    "{a} = parts.{b}",
    "def {f}(): return parts.{g}()",
    "def {f}(): return getattr(parts, '{a}')",
    "def {f}():\n    from parts import {a}\n    return {a}",
]
START = [
    *(f"{name} = 1" for name in "abcd"),
    *(f"def {name}(): return 2" for name in "fgh"),
    "T = {}",
    "class Root: k = 0",
    *(f"class {name}: k = 3" for name in "CD"),
    "def register(f):\n    T[len(T)] = f()\n    return f",
]


def random_statement(rng, module):
    names = dict(zip("abfgCD", [*rng.sample("abcd", 2), *rng.sample("fgh", 2), *rng.sample("CD", 2)], strict=True))
    return rng.choice(STATEMENTS + IMPORTS * (module == "nets")).format(**names, n=rng.randrange(10))


def mutated(rng, program):
    module = rng.choice(list(program))
    lines = list(program[module])
    place = rng.randrange(len(START) - 2, len(lines)) if rng.random() < 0.8 else rng.randrange(len(lines))
    kind = rng.choice(["insert", "replace", "delete", "move"])
    old = None if kind == "insert" else lines.pop(place)
    if kind == "move":
        lines.insert(rng.randint(min(place, len(START)), len(lines)), old)
    elif kind != "delete":
        lines.insert(place, random_statement(rng, module))
    return program | {module: lines}


def result_of(files):
    """None if the program fails, which no digest needs to notice."""
    modules = {}

    def load(name, *_):
        if name not in modules:
            modules[name] = ModuleType(name)
            modules[name].__builtins__ = vars(builtins) | {"__import__": load}
            exec(files[name], vars(modules[name]))
        return modules[name]

    try:
        return load("nets").Generator()
    except (NameError, AttributeError, ImportError, KeyError, RecursionError):
        return None


@pytest.mark.parametrize("seed", range(4))
def test_an_edit_that_changes_the_result_of_a_random_program_changes_its_digests(seed):
    rng, noticed, passed_over = random.Random(seed), 0, 0
    for _ in range(20):
        program = {name: [*START, *(random_statement(rng, name) for _ in range(6))] for name in ("parts", "nets")}
        program["nets"] = ["import parts", *program["nets"], "def Generator(): return f(), a, C.k"]
        files, *mutants = [
            {name: "\n".join(lines) for name, lines in each.items()}
            for each in (program, *(mutated(rng, program) for _ in range(15)))
        ]
        for mutant in mutants:
            before, after = result_of(files), result_of(mutant)
            if before and after and before != after:
                assert digests(mutant) != digests(files), (files, mutant)
                noticed += 1
            elif mutant != files:
                passed_over += digests(mutant) == digests(files)
    assert noticed > 15
    assert passed_over > 15  # so the test would not pass with a digest of the whole text
