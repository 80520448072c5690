import pytest

from sketchlab.config.yaml_text import parse_overrides, parse_yaml
from sketchlab.errors import UserError


def chain(levels, body):
    return "n0: &n0 {k: v}\n" + "".join(f"n{n + 1}: &n{n + 1} {body.replace('@', f'*n{n}')}\n" for n in range(levels))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param(chain(9, "[@, @, @, @, @, @, @, @, @]"), "more than 20,000 values", id="billion laughs"),
        pytest.param(chain(40, "{<<: [@, @]}"), "more than 20,000 values", id="merges"),
        pytest.param(f"a: &a {'x' * 50_000}\nb: [{'*a, ' * 50}]", "more than 20,000 values", id="long text"),
        pytest.param("a: &a {b: [*a]}", "inside its own anchor", id="recursion"),
        pytest.param("[" * 100_000, "more than 50 levels", id="brackets"),
        pytest.param(chain(60, "[@]"), "more than 50 levels", id="depth through aliases"),
        pytest.param("a:\n\tb: 1", "line 2.*not tabs", id="tab"),
        pytest.param("a: 1\na: 2", "line 2.*given twice", id="twice"),
        pytest.param("a: &a {x: 1}\nb: &b {y: 1}\nc: {<<: *a, <<: *b}", "<< is given twice", id="two merges"),
        pytest.param("a:\n  \tb: 1", "line 2.*not tabs", id="spaces and a tab"),
    ],
)
def test_what_cannot_be_a_study_is_refused(text, expected):
    with pytest.raises(UserError, match=expected):
        parse_yaml(text.encode(), "study.yaml")


def test_ordinary_aliases_are_expanded():
    document = parse_yaml("a: &a {x: 1, y: [2]}\nb: {<<: *a, x: 3}\nc: *a", "study.yaml")
    assert (document["b"], document["c"]) == ({"x": 3, "y": [2]}, {"x": 1, "y": [2]})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_saved_on_windows_are_read(encoding):
    assert parse_yaml("no: zoë\r\nb: 1\r\n".encode(encoding), "study.yaml") == {"no": "zoë", "b": 1}


def test_the_command_line_has_the_same_limits():
    with pytest.raises(UserError, match="inside its own anchor"):
        parse_overrides(["model.regions=&a [*a]"])


def test_no_break_spaces_count_as_spaces():
    assert parse_yaml("a:\n\xa0\xa0b:\xa01".encode(), "study.yaml") == {"a": {"b": 1}}
