"""Flags have codes, and code tests nothing else."""

import ast
import copy
import pickle
from pathlib import Path

from bsgi.core.flags import Flag, flag_cells, has_flag

ROOT = Path(__file__).parents[2]


def literal_arguments(function, first):
    trees = (ast.parse(path.read_bytes()) for path in ROOT.glob("BSGI*/**/*.py"))
    calls = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call)]
    arguments = [each for call in calls if getattr(call.func, "id", "") == function for each in call.args[first]]
    return {each.value for each in arguments if isinstance(each, ast.Constant)}


def test_a_flag_is_its_sentence_and_keeps_its_code_between_processes():
    flag = Flag("thin_slab", "the slices cover only 9 mm")
    for each in (flag, pickle.loads(pickle.dumps(flag)), copy.deepcopy(flag)):
        assert (each, has_flag([each], "thin_slab"), has_flag([each], "slab")) == (str(flag), True, False)
    assert flag_cells([flag, flag]) == {"flags": [str(flag)], "flag_codes": ["thin_slab"]}


def test_every_code_that_is_tested_is_one_that_is_raised():
    tested = literal_arguments("has_flag", slice(1, None))
    assert tested and tested <= literal_arguments("Flag", slice(1))
