"""Reading state dicts in torch's zip and legacy serialization formats."""

import os
import pickle

import pytest
import torch

from gsvton_core.models.torch_file import read_state_dict

parametrize_formats = pytest.mark.parametrize("is_zip", [True, False])


def save_checkpoint(content, directory, is_zip):
    torch.save(content, directory / "weights.pth", _use_new_zipfile_serialization=is_zip)
    return directory / "weights.pth"


@parametrize_formats
def test_tensors_round_trip_for_any_dtype_and_stride(tmp_path, is_zip):
    matrix = torch.rand(4, 6)
    weights = torch.nn.BatchNorm1d(3).state_dict()
    weights |= {"half": torch.rand(3).half(), "table": matrix, "corner": matrix[1:, 2:].T}
    torch.testing.assert_close(
        read_state_dict(save_checkpoint(weights, tmp_path, is_zip)), dict(weights), rtol=0, atol=0
    )


@parametrize_formats
def test_pickle_that_calls_a_function_is_rejected(tmp_path, is_zip):
    class MkdirPayload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(pickle.UnpicklingError):
        read_state_dict(save_checkpoint({"weight": MkdirPayload()}, tmp_path, is_zip))
    assert not (tmp_path / "made").exists()


def test_truncated_legacy_file_is_rejected(tmp_path):
    path = save_checkpoint({"weight": torch.rand(100)}, tmp_path, is_zip=False)
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(ValueError, match="buffer length"):
        read_state_dict(path)
