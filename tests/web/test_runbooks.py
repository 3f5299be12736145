from tests.support.programs import ROOT
from tests.web.support import site


def test_every_runbook_is_served_and_nothing_else():
    with site() as client:
        for book in (ROOT / "ops" / "runbooks").glob("*.md"):
            title = book.read_text().splitlines()[0].removeprefix("# ")
            assert all(f"<h1>{title}</h1>" in client.get(f"/runbooks/{name}").text for name in (book.stem, book.name))
        assert client.get("/runbooks/nothing").status_code == 404
