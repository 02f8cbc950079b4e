import sys

import numpy as np
import pytest

import eigenmeans as em
from eigenmeans._parameters import (
    derive_seeds,
    validate_boolean,
    validate_integer,
    validate_option,
    validate_real,
)

REFINE_OPTIONS = ("auto", "thorough", False, None)


@pytest.mark.parametrize(
    ("check", "arguments", "expected"),
    [
        (validate_integer, (1, 1), 1),
        (validate_integer, (np.uint8(3), 1), 3),
        (validate_real, (0, 0.0), 0.0),
        (validate_real, (np.float32(0.5), 0.0), 0.5),
        (validate_boolean, (np.True_,), True),
        (validate_option, (np.str_("auto"), REFINE_OPTIONS), "auto"),
        (validate_option, (np.False_, REFINE_OPTIONS), False),
        (validate_option, (None, REFINE_OPTIONS), None),
    ],
)
def test_valid_values_are_returned_as_python_types(check, arguments, expected):
    result = check("p", *arguments)
    assert result == expected
    assert type(result) is type(expected)


@pytest.mark.parametrize(
    ("check", "arguments"),
    [(validate_integer, (bad, 1)) for bad in (0, 2.0, True, "3", None, 2**63, np.array([2, 3]))]
    + [(validate_real, (bad, 0.0)) for bad in (-1e-9, np.nan, np.inf, 10**400, True, "1", 1j, None)]
    + [(validate_boolean, (bad,)) for bad in (1, "yes", None)]
    + [(validate_option, (bad, REFINE_OPTIONS)) for bad in ("Auto", 0, True, [], np.zeros(3))],
)
def test_invalid_value_error_names_parameter_and_is_also_type_error(check, arguments):
    with pytest.raises(ValueError, match=r"The 'p' parameter must be .* Got ") as caught:
        check("p", *arguments)
    assert isinstance(caught.value, TypeError)


def test_integer_seeds_are_splitmix64():
    assert derive_seeds(0, 3) == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]


def test_consecutive_random_states_share_no_seed():
    assert len({seed for root in range(100) for seed in derive_seeds(root, 100)}) == 100 * 100


@pytest.mark.parametrize("source", [int, np.uint64, np.random.RandomState, np.random.default_rng])
def test_first_seeds_do_not_depend_on_the_count(source):
    many_seeds = derive_seeds(source(7), 50)
    assert derive_seeds(source(7), 3) == many_seeds[:3]
    assert derive_seeds(source(8), 3) != many_seeds[:3]
    assert all(type(seed) is int and 0 <= seed < 2**64 for seed in many_seeds)


@pytest.mark.parametrize("source", [np.random.RandomState, np.random.default_rng])
def test_generators_advance(source):
    generator = source(0)
    assert derive_seeds(generator, 1) != derive_seeds(generator, 1)


def test_none_follows_the_global_seed():
    np.random.seed(5)
    first, second = derive_seeds(None, 2), derive_seeds(None, 2)
    np.random.seed(5)
    assert derive_seeds(None, 2) == first != second


@pytest.mark.parametrize("bad", [-1, 2**64, 1.5, "0", True])
def test_invalid_random_state_is_rejected(bad):
    with pytest.raises(ValueError, match="random_state"):
        derive_seeds(bad, 1)


def test_max_iter_accepts_sys_maxsize(run_python):
    code = f"print(em.KMeans(3, max_iter={sys.maxsize}, random_state=0).fit(np.eye(9).cumsum(0)).inertia_)"
    assert float(run_python(code)) == em.KMeans(3, random_state=0).fit(np.eye(9).cumsum(0)).inertia_
