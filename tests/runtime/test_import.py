"""Importing the package loads no optional library."""


def test_import_loads_only_numpy(run_python):
    code = "print({name.partition('.')[0] for name in sys.modules.keys() - loaded} - sys.stdlib_module_names)"
    assert run_python(code, before="import sys, numpy; loaded = set(sys.modules)") == "{'eigenmeans'}"
