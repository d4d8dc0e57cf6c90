"""What a tape refuses by itself, before it is set against the rule."""

import pytest

from ctrl_momentum.compiled.tape import Special, Tape, Untraceable


def vector():
    return Tape(3, copies=True).record(Special.STATE)


def test_a_vector_from_another_step_is_refused():
    with pytest.raises(Untraceable, match="earlier step"):
        vector() + vector()


def test_a_result_that_is_a_vector_on_one_branch_and_a_number_on_the_other_is_refused():
    x = vector()
    with pytest.raises(Untraceable, match="shape depends on a branch"):
        x.tape.follow(lambda: [x if x.sum() > 0 else x.sum()])
