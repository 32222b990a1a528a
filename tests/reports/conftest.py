import pytest

from ci_alibi.reports.junit import read_reports


@pytest.fixture
def read(tmp_path):
    def read(*documents):
        paths = [tmp_path / f"report-{number}.xml" for number in range(len(documents))]
        for path, document in zip(paths, documents, strict=True):
            path.write_bytes(document if isinstance(document, bytes) else document.encode())
        return read_reports([str(path) for path in paths])

    return read
