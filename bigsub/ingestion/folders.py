"""Which of the folders above an image is named after its person."""

import re
from collections import defaultdict
from collections.abc import Iterable

from bigsub.errors import InputError

Folders = tuple[str, ...]

#: Words that say which photos of a person these are, and not whose.
_VIEW = (
    "front(al)?|profile|left|right|side|up|down|neutral|smil(e|ing)|glasses|misc|others?|rgb|n?ir|"
    "depth|thermal|colou?r|raw|originals?|crop(s|ped)?|aligned|faces|images?|imgs?|photos?|"
    "pictures?|data(set)?"
)
_SPLIT = "train(ing)?|test(ing)?|dev|val(id(ation)?)?|eval|holdout|gallery|probes?|query"
_SESSION = "session|day|night|week|batch|cam(era)?|pose|view|take|video|clip|set|part|fold|shard"
_DATE = r"(19|20)\d\d([-_.](0\d|1[012])([-_.][0-3]\d)?|(0\d|1[012])[0-3]\d)"
_KIND = re.compile(
    rf"({_VIEW}|[ _-])+\d*|(.*[_-])?({_SPLIT})([_-].*|set|\d+)?|({_SESSION})[ _-]?\d+|{_DATE}",
    re.IGNORECASE,
)


def people_in_folders(images: Iterable[Folders]) -> dict[Folders, str]:
    """For the folders above each image, from the source's own down, the name of its person.

    That is the image's own folder, unless it is among folders named like views or sessions.
    """
    images, beside = set(images), defaultdict(set)
    for folders in images:
        for depth, name in enumerate(folders):
            beside[folders[:depth]].add(name)
    are_kinds = {above: _are_kinds(names) for above, names in beside.items()}
    people = {}
    for folders in images:
        named = [depth for depth in range(len(folders)) if not are_kinds[folders[:depth]]]
        people[folders] = folders[: named[-1] + 1] if named else folders
    owners = _owners(set(people.values()))
    _check_clear(set(owners.values()), are_kinds)
    return {folders: owners[person][-1] for folders, person in people.items()}


def _are_kinds(names: set[str]) -> bool:
    """One such name among others can be a person's."""
    count = sum(bool(_KIND.fullmatch(name)) for name in names)
    return count == len(names) or 2 * count >= max(len(names), 4)


def _owners(people: set[Folders]) -> dict[Folders, Folders]:
    """A folder within one that has images of its own, and plain people beside it, is theirs."""
    holders = {person[:depth] for person in people for depth in range(len(person))}
    levels = {person[:-1] for person in people - holders}
    owners = {}
    for person in people:
        above = (person[:depth] for depth in range(2, len(person)))
        owners[person] = next((f for f in above if f in people and f[:-1] in levels), person)
    return owners


def _check_clear(people: set[Folders], are_kinds: dict[Folders, bool]) -> None:
    """Folders that recur in several others, and are few or only numbered, may be views."""
    parents = defaultdict(set)
    for person in people:
        if len(person) > 2 and not are_kinds[person[:-2]]:
            parents[person[-1]].add(person[-2])
    recurring = sorted(name for name, above in parents.items() if len(above) > 1)
    is_few = len(set().union(*parents.values())) >= len(parents)
    if recurring and (is_few or all(map(str.isdigit, recurring))):
        one, other = (f"{above}/{recurring[0]}" for above in sorted(parents[recurring[0]])[:2])
        raise InputError(
            f"{one} and {other} may show one person or two. Give `labels='folder'` if an "
            "image's own folder names its person, or `labels='parent'` if the one above does."
        )
