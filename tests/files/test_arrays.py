import zipfile

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import ctrl_momentum as cm
from ctrl_momentum.files import arrays

HESSIAN = np.array([[2.0, 1], [1, 2]])
WRITERS = {
    "plain.npz": np.savez,
    "packed.NPZ": lambda file, matrix: np.savez_compressed(file, H=matrix, n=2, about="a bowl"),
    "csr.npz": lambda file, matrix: scipy.sparse.save_npz(file, scipy.sparse.csr_array(matrix)),
    "coo.npz": lambda file, matrix: scipy.sparse.save_npz(file, scipy.sparse.coo_matrix(matrix)),
    "dia.npz": lambda file, matrix: scipy.sparse.save_npz(file, scipy.sparse.dia_array(matrix)),
    "4.mat": lambda file, matrix: scipy.io.savemat(file, {"H": matrix}, format="4"),
    "packed.mat": lambda file, matrix: scipy.io.savemat(
        file, {"about": "a bowl", "H": matrix, "n": 2}, do_compression=True
    ),
    "sparse.mat": lambda file, matrix: scipy.io.savemat(file, {"H": scipy.sparse.csc_array(matrix)}),
}


def saved(folder, name, array):
    with (folder / name).open("wb") as file:
        WRITERS[name](file, array)
    return folder / name


@pytest.mark.parametrize("name", WRITERS)
def test_each_kind_of_archive_gives_its_matrix_the_right_way_round(tmp_path, name):
    problem = cm.read_hessian(saved(tmp_path, name, HESSIAN))
    assert problem.spectrum().curvatures == pytest.approx([1, 3])
    assert problem.notes == ("Read the array 'H' of 3 variables.",) * name.startswith("packed")
    game = cm.read_jacobian(saved(tmp_path, name, np.array([[1, 2], [-3, 4]])))
    assert game.gradient(np.array([1.0, 0])) == pytest.approx([1, -3])


@pytest.mark.parametrize("name", ["plain.npz", "packed.mat"])
def test_a_vector_is_a_diagonal_a_loss_or_one_coordinate(tmp_path, name):
    path = saved(tmp_path, name, np.array([4.0, 2, 1]))
    assert cm.read_hessian(path).matrix.tolist() == cm.read_log(path).values.tolist() == [4, 2, 1]
    assert cm.read_trajectory(path).steps.tolist() == [0, 1, 2]


def test_a_file_with_several_arrays_or_none_is_refused_by_their_names(tmp_path):
    np.savez(tmp_path / "h.npz", H=HESSIAN, b=[1, 2])
    scipy.io.savemat(tmp_path / "h.mat", {"H": HESSIAN, "b": [1, 2]})
    scipy.io.savemat(tmp_path / "nested.mat", {"Problem": {"A": HESSIAN}})
    for name, cause in {"h.npz": "arrays 'H', 'b'", "h.mat": "arrays 'H', 'b'", "nested.mat": "struct"}.items():
        with pytest.raises(cm.InputError, match=cause):
            cm.read_hessian(tmp_path / name)


@pytest.mark.parametrize("name", ["plain.npz", "csr.npz", "4.mat", "sparse.mat"])
def test_a_file_that_was_cut_short_or_is_complex_is_refused(tmp_path, name):
    with pytest.raises(cm.InputError, match="complex"):
        cm.read_hessian(saved(tmp_path, name, 1j * HESSIAN))
    whole = saved(tmp_path, name, HESSIAN).read_bytes()
    for length in (3, len(whole) // 2, len(whole) - 9):
        (tmp_path / name).write_bytes(whole[:length])
        with pytest.raises(cm.InputError, match=name):
            cm.read_hessian(tmp_path / name)


def test_matlabs_hdf5_format_is_refused_with_the_way_out(tmp_path):
    (tmp_path / "h.mat").write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM" + bytes(400))
    with pytest.raises(cm.InputError, match="'-v7'"):
        cm.read_hessian(tmp_path / "h.mat")


def test_a_sparse_matrix_with_an_index_outside_it_is_refused(tmp_path):
    np.savez(tmp_path / "h.npz", format="csr", shape=(2, 2), data=[1.0, 1], indices=[0, 10**6], indptr=[0, 1, 2])
    with pytest.raises(cm.InputError, match="indices"):
        cm.read_hessian(tmp_path / "h.npz")


@pytest.mark.parametrize("name", ["packed.NPZ", "packed.mat"])
def test_an_archive_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(arrays, "MAX_BYTES", 8 * 50 * 50 - 1)
    with pytest.raises(cm.InputError, match="unpacks"):
        cm.read_hessian(saved(tmp_path, name, np.eye(50)))


def test_a_pickle_inside_an_archive_is_never_loaded(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    np.savez(tmp_path / "h.npz", H=np.array([Trap(), Trap()]))
    with pytest.raises(cm.InputError, match=r"h\.npz"):
        cm.read_hessian(tmp_path / "h.npz")
    assert not (tmp_path / "sprung").exists()


def test_an_archive_of_other_things_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "h.npz", "w") as archive:
        archive.writestr("notes.txt", "1 2 3")
    with pytest.raises(cm.InputError, match="no array"):
        cm.read_hessian(tmp_path / "h.npz")
    with pytest.raises(cm.InputError, match="not read as tables"):
        cm.read_data(tmp_path / "h.npz", "y")
    with pytest.raises(cm.InputError, match="sparse"):
        cm.read_log(saved(tmp_path, "csr.npz", HESSIAN))
