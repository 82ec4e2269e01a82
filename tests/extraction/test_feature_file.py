import zipfile
from contextlib import suppress

import numpy as np
import pytest
import torch

from collannot_torch.errors import CollannotError
from collannot_torch.extraction import Extracted, FeatureFile, Section, write_features
from collannot_torch.features.settings import FeatureSettings

SETTINGS = FeatureSettings(("duan", "sordo"), 30)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "features.npz"


def read(path, arrays):
    np.savez_compressed(path, **arrays)
    return {
        song: {name: values.tolist() for name, values in streams.items()} for song, streams in FeatureFile(path).items()
    }


def extracted(path, *streams):
    song = {name: torch.randn(3, 2) for name in ("bpm", "beat_times", *streams)}
    return Extracted(str(path), 1.0, [Section(0.0, 1.0, song)])


def test_any_real_vector_or_matrix_is_a_stream_of_steps(path):
    arrays = {"a": np.float16([1, 2]), "b/c": np.asfortranarray([[1, 2], [3, 4]], ">i4")}
    assert read(path, arrays) == {"a": {"features": [[1, 2]]}, "b/c": {"features": [[1, 2], [3, 4]]}}
    assert FeatureFile(path)["b/c"]["features"].dtype == torch.float32
    assert FeatureFile(path).settings is None


def test_streams_are_named_after_the_last_separator(path):
    arrays = {"a::b::mert": [1], "a::b::clap": [2, 3], "c::clap": [4, 5], "c::mert": [6]}
    assert read(path, arrays) == {"a::b": {"mert": [[1]], "clap": [[2, 3]]}, "c": {"mert": [[6]], "clap": [[4, 5]]}}


def test_a_separator_in_only_some_ids_is_part_of_them(path):
    assert list(read(path, {"a::b": [1], "c": [2]})) == ["a::b", "c"]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({}, "holds no songs"),
        ({"a": [1, np.nan]}, "'a' holds NaN"),
        ({"a": [1e300]}, "'a' holds NaN or infinite"),
        ({"a": np.array([{}, []], object)}, "'a' holds pickled objects"),
        ({"a": ["words"]}, "not real numbers"),
        ({"a": np.zeros((0, 4))}, r"shape \(0, 4\)"),
        ({"a": np.zeros((1, 2, 3))}, r"shape \(1, 2, 3\)"),
        ({"a": np.zeros((5, 2)), "b": np.zeros((5, 3))}, "'b' has a width of 3, but 'a' has 2"),
        ({"a::x": [1], "a::y": [1], "b::x": [1]}, "'b' lacks the stream 'y'"),
    ],
)
def test_unusable_contents_are_named(path, arrays, cause):
    with pytest.raises(CollannotError, match=cause):
        read(path, arrays)


def test_missing_and_foreign_files_are_refused(path):
    with pytest.raises(CollannotError, match="no such file"):
        FeatureFile(path)
    path.write_text("path,genre")
    with pytest.raises(CollannotError, match=r"not an \.npz"):
        FeatureFile(path)
    torch.save({}, path)
    with pytest.raises(CollannotError, match="which is no array"):
        FeatureFile(path)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_damage_to_any_byte_is_reported_or_leaves_the_values_alone(path, save):
    save(path, song=np.arange(6.0))
    data = path.read_bytes()
    for place in range(len(data)):
        path.write_bytes(data[:place] + bytes([data[place] ^ 0x55]) + data[place + 1 :])
        with suppress(CollannotError):
            assert [song["features"].tolist() for song in FeatureFile(path).values()] == [[[0, 1, 2, 3, 4, 5]]]


def test_a_file_of_a_newer_version_is_refused(tmp_path, path):
    write_features(path, [extracted(tmp_path / "a.mp3", "beats")], SETTINGS)
    with zipfile.ZipFile(path, "a") as archive:
        archive.comment = archive.comment.replace(b'"collannot": 1', b'"collannot": 2')
    with pytest.raises(CollannotError, match="newer version"):
        FeatureFile(path)


@pytest.mark.parametrize("name", ["a.mp3", "a::b.mp3", "not text \udcff.mp3"])
@pytest.mark.parametrize(
    ("streams", "kept"), [(["beats"], ["beats"]), (["beats", "texture"], ["bpm", "beats", "texture"])]
)
def test_what_is_written_is_read_back_with_its_settings_and_names(tmp_path, path, name, streams, kept):
    result = extracted(tmp_path / name, *streams)
    write_features(path, [result], SETTINGS)
    features = FeatureFile(path)
    assert (len(features), features.settings) == (1, SETTINGS)
    assert result.path in features
    torch.testing.assert_close(features[result.path], {stream: result.song[stream] for stream in kept})


def test_numpy_finds_each_song_once_under_its_resolved_path(tmp_path, path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failure = Extracted("b.mp3", error="the file is empty")
    results = [extracted("a.mp3", "beats"), failure, extracted("folder/../a.mp3", "beats")]
    assert write_features(path, results, SETTINGS) == [failure]
    with np.load(path) as arrays:
        assert arrays.files == [(tmp_path / "a.mp3").as_posix()]
        assert np.array_equal(arrays[arrays.files[0]], results[0].song["beats"])


def test_an_interrupted_or_fruitless_run_leaves_the_old_file(tmp_path, path):
    def interrupted():
        yield extracted("a.mp3", "beats")
        raise KeyboardInterrupt

    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_features(path, interrupted(), SETTINGS)
    write_features(path, [Extracted("b.mp3", error="the file is empty")], SETTINGS)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
