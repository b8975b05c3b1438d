import pytest

from regretless.core.errors import InputError
from regretless.tables import read_table


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def read():
    return lambda source, **options: read_table(source, **options).to_dict(as_series=False)


@pytest.fixture
def refusal():
    def message(source, **options):
        with pytest.raises(InputError) as caught:
            read_table(source, **options)
        return str(caught.value)

    return message
