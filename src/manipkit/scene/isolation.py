"""Fits an object's MJCF into the scene's, so that the object cannot change the arena, the robot or another object."""

from collections.abc import Iterable
from xml.etree import ElementTree

from manipkit.robots.arm_files import SCENE_WIDE_TAGS
from manipkit.runtime.errors import UsageError

# A body's `childclass` does not reach these elements.
_ELEMENTS_WITH_DEFAULTS = ("asset/mesh", "asset/material", "tendon/*", "actuator/*", "equality/*", "contact/pair")
_ATTRIBUTES_WITH_ANGLES = {"euler", "axisangle", "range", "ref", "springref"}


def isolate(name: str, root: ElementTree.Element) -> None:
    """Drop an object's scene-wide elements, and confine the defaults to that object. The MJCF is changed in place."""
    for child in list(root):
        if child.tag in SCENE_WIDE_TAGS:
            root.remove(child)
    for compiler in root.findall("compiler"):
        for attribute, value in compiler.items():
            if attribute != "angle" and (attribute, value) != ("autolimits", "true"):
                raise UsageError(f"The compiler's {attribute} in {name} would apply to the whole scene. Remove it.")
    for defaults in root.findall("default"):
        if any(child.tag != "default" for child in defaults):
            _move_into_class(root, defaults, f"{name}/defaults")


def check_angle_units(roots: Iterable[ElementTree.Element]) -> None:
    """Refuse objects that differ in their unit of angles, since MuJoCo would apply the last stated one to all."""
    units = set()
    for root in roots:
        stated = {compiler.attrib["angle"] for compiler in root.iterfind("compiler[@angle]")}
        has_angles = any(element.attrib.keys() & _ATTRIBUTES_WITH_ANGLES for element in root.iter())
        if stated:
            units |= stated
        elif has_angles:
            units.add("degree")
    if len(units) > 1:
        raise UsageError("Some of the objects' MJCF gives angles in degrees, and some in radians. Use one unit.")


def _move_into_class(root: ElementTree.Element, defaults: ElementTree.Element, class_name: str) -> None:
    own_class = ElementTree.Element("default", {"class": class_name})
    own_class.extend(defaults)
    defaults[:] = [own_class]
    for body in root.iterfind("worldbody/body"):
        body.attrib.setdefault("childclass", class_name)
    for path in _ELEMENTS_WITH_DEFAULTS:
        for element in root.iterfind(path):
            element.attrib.setdefault("class", class_name)
