from plantfit.storage import replacing, write_whole


def test_two_writers_of_one_file_each_leave_it_whole(tmp_path):
    path = tmp_path / "rig"
    with replacing(path) as file:
        file.write(b"the slower writer")
        write_whole(path, b"the quicker")
        assert path.read_bytes() == b"the quicker"
    assert path.read_bytes() == b"the slower writer"
    assert list(tmp_path.iterdir()) == [path]
