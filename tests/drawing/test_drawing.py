from itertools import combinations, pairwise
from xml.etree import ElementTree

from hypothesis import given
from hypothesis import strategies as st

from lineagewatch.drawing.formats import left_out, to_mermaid, to_svg
from lineagewatch.drawing.layout import lay_out
from lineagewatch.drawing.model import Edge, Node

SVG = "{http://www.w3.org/2000/svg}"


def graph(count, pairs):
    return [Node(str(n), f"table_{n}") for n in range(count)], [Edge(str(a), str(b)) for a, b in pairs]


def touches(box, point):
    return (
        box.x - 0.01 <= point[0] <= box.x + box.width + 0.01 and box.y - 0.01 <= point[1] <= box.y + box.height + 0.01
    )


@given(st.lists(st.tuples(st.integers(0, 24), st.integers(0, 24)), max_size=70), st.booleans())
def test_any_graph_is_drawn_whole_and_without_overlaps(pairs, downward):
    picture = lay_out(*graph(25, pairs), downward=downward)
    boxes = {box.node.id: box for box in picture.boxes}
    assert len(boxes) == 25
    assert {(int(line.edge.source), int(line.edge.target)) for line in picture.lines} == set(pairs)
    for a, b in combinations(picture.boxes, 2):
        assert abs(a.x - b.x) >= a.width or abs(a.y - b.y) >= a.height
    for line in picture.lines:
        assert touches(boxes[line.edge.source], line.points[0])
        assert touches(boxes[line.edge.target], line.points[-1])
        assert all(0 <= x <= picture.width and 0 <= y <= picture.height for x, y in line.points)
    assert picture == lay_out(*graph(25, pairs), downward=downward)


def test_data_flows_from_left_to_right():
    boxes = lay_out(*graph(4, pairwise(range(4)))).boxes
    assert all(before.x + before.width < after.x for before, after in pairwise(boxes))


def test_a_large_graph_says_what_is_left_out():
    picture = lay_out(*graph(5000, [*pairwise(range(5000)), *combinations(range(40), 2)]))
    assert len(picture.boxes) == 60
    assert {line.edge.target for line in picture.lines} == {str(n) for n in range(1, 60)}
    assert "Not drawn: 4,940 of the datasets and 620 of the arrows." in to_svg(
        picture, "large", left_out(picture, "datasets")
    )


def test_an_empty_graph_is_a_picture():
    assert ElementTree.fromstring(to_svg(lay_out([], []), "nothing")).tag == f"{SVG}svg"


def test_text_stays_text_and_a_state_is_written_out():
    name = '<script>"&\x00'
    node = Node("a", name, state="stale", link='/x?a="b"&c')
    root = ElementTree.fromstring(to_svg(lay_out([node], []), name))
    assert [text.text for text in root.iter(f"{SVG}text")] == ['<script>"&\ufffd', "stale"]
    assert root.find(f".//{SVG}a").get("href") == node.link
    assert root.find(f".//{SVG}a/{SVG}g/{SVG}rect").get("fill") != Node("b", "b", state="cleared").colours.fill


def test_mermaid_quotes_names():
    text = to_mermaid([Node("a", 'x"] --> <b>'), Node("b", "raw_data")], [Edge("a", "b", dashed=True)])
    assert text.splitlines()[1:] == ['  n0["x#34;#93; --#62; #60;b#62;"]', '  n1["raw_data"]', "  n0 -.-> n1"]
