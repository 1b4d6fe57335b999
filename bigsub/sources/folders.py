"""Which of the folders above an image is named after its person."""

import re
from collections import defaultdict
from collections.abc import Iterable

from bigsub.errors import InputError

Folders = tuple[str, ...]

#: Names that say which photos of a person these are, and not whose.
_KIND = re.compile(
    r"(front(al)?|profile|left|right|side|up|down|neutral|rgb|n?ir|depth|thermal|colou?r|raw|"
    r"originals?|crop(s|ped)?|aligned|faces|images?|imgs?|photos?|pictures?|data(set)?|gallery|"
    r"probes?|train(ing)?|test(ing)?|val(id(ation)?)?|[ _-])+\d*"
    r"|(session|day|night|batch|cam(era)?|pose|view|take|video|clip|set|part|fold|shard)[ _-]?\d+"
    r"|(19|20)\d\d([-_.]\d\d){1,2}",
    re.IGNORECASE,
)


def people_in_folders(images: Iterable[Folders]) -> dict[Folders, str]:
    """For the folders above each image, from the source's own down, the name of its person.

    That is the image's own folder, unless that and all beside it are named like views or sessions.
    """
    images, beside = set(images), defaultdict(set)
    for folders in images:
        for depth, name in enumerate(folders):
            beside[folders[:depth]].add(name)
    are_kinds = {above: all(map(_KIND.fullmatch, names)) for above, names in beside.items()}
    people = {}
    for folders in images:
        named = [depth for depth in range(len(folders)) if not are_kinds[folders[:depth]]]
        people[folders] = folders[: named[-1] + 1] if named else folders
    _check_clear(set(people.values()), are_kinds)
    return {folders: person[-1] for folders, person in people.items()}


def _check_clear(people: set[Folders], are_kinds: dict[Folders, bool]) -> None:
    """Folders that recur in more parents than there are of them may well be a person's views."""
    parents = defaultdict(set)
    for person in people:
        if len(person) > 2 and not are_kinds[person[:-2]]:
            parents[person[-1]].add(person[-2])
    recurring = sorted(name for name, above in parents.items() if len(above) > 1)
    if recurring and len(set().union(*parents.values())) >= len(parents):
        one, other = (f"{above}/{recurring[0]}" for above in sorted(parents[recurring[0]])[:2])
        raise InputError(
            f"{one} and {other} may show one person or two. Give --labels folder if an image's own "
            "folder names its person, or --labels parent if the one above does."
        )
    tops = {person[:2] for person in people if len(person) > 1}
    for person in sorted(people):
        # An archive's one top folder can hold a stray picture beside the people.
        if person[:-1] in people and len(person) > 2 + (len(tops) == 1):
            raise InputError(
                f"{person[-2]} and {person[-2]}/{person[-1]} may show one person or two. Give "
                "--labels folder for two, or a --label-pattern such as '^([^/]+)/' for one."
            )
