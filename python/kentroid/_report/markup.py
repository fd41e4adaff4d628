"""HTML as an element tree, which escapes all text on serialization."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from typing import TypeAlias
from xml.etree.ElementTree import Element, tostring

Content: TypeAlias = str | Element | Iterable["Content"]

#: The Okabe–Ito palette without its low-contrast yellow, and some of Paul Tol's colors.
_COLORS = "#0072B2 #E69F00 #009E73 #CC79A7 #56B4E9 #D55E00 #332288 #999933 #882255 #666666"
_CLUSTER_ATTRIBUTE = "name-of"


def new_tag(selector: str, *content: Content, **attributes: str) -> Element:
    """An element whose tag and classes are given as a CSS selector, such as ``"p.note"``."""
    name, *classes = selector.split(".")
    element = Element(name, attributes | ({"class": " ".join(classes)} if classes else {}))
    _append_content(element, content)
    return element


def _append_content(element: Element, content: Content) -> None:
    if isinstance(content, Element):
        element.append(content)
    elif not isinstance(content, str):
        for each in content:
            _append_content(element, each)
    elif len(element):
        element[-1].tail = (element[-1].tail or "") + content
    else:
        element.text = (element.text or "") + content


def new_name_tag(selector: str, cluster: int, *content: Content, **attributes: str) -> Element:
    """An element whose text `insert_names` sets to the name of `cluster`."""
    return new_tag(selector, *content, **attributes, **{_CLUSTER_ATTRIBUTE: str(cluster)})


def insert_names(element: Element, names: Sequence[str]) -> Element:
    result = deepcopy(element)
    for each in result.iterfind(f".//*[@{_CLUSTER_ATTRIBUTE}]"):
        each.text = names[int(each.attrib.pop(_CLUSTER_ATTRIBUTE))]
    return result


def serialize_html(element: Element) -> str:
    return tostring(element, "unicode", "html")


def get_tint_style(rank: int) -> str:
    """The CSS that colors the segment of this `rank` by size."""
    colors = _COLORS.split()
    return f"--tint:{colors[rank % len(colors)]}"
