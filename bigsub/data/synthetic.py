"""Synthetic faces: shaded heads that differ by person, pose, light and expression."""

from dataclasses import dataclass

import numpy as np

HEIGHT, WIDTH = 64, 56
_DOWN, _ACROSS = np.meshgrid(
    np.linspace(-1.15, 1.15, HEIGHT), np.linspace(-1, 1, WIDTH), indexing="ij"
)


@dataclass(frozen=True)
class Person:
    width: float
    jaw: float
    skin: float
    hair: float
    hairline: float
    parting: float
    eye_height: float
    eye_spacing: float
    eye_size: float
    brow: float
    nose_length: float
    nose_width: float
    mouth_height: float
    mouth_width: float
    beard: float

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Person":
        between = rng.uniform
        return cls(
            width=between(0.68, 0.84),
            jaw=between(0.05, 0.3),
            skin=between(0.55, 0.9),
            hair=between(0.08, 0.4),
            hairline=between(-0.72, -0.48),
            parting=between(-0.2, 0.2),
            eye_height=between(-0.2, -0.08),
            eye_spacing=between(0.26, 0.35),
            eye_size=between(0.1, 0.14),
            brow=between(0.025, 0.05),
            nose_length=between(0.18, 0.3),
            nose_width=between(0.08, 0.13),
            mouth_height=between(0.48, 0.6),
            mouth_width=between(0.2, 0.3),
            beard=between(0.3, 0.6) * (rng.random() < 0.25),
        )


def synthetic_faces(people: int, each: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """`each` pictures of each of `people`, as uint8, and the number of the person in each."""
    rng = np.random.default_rng(seed)
    heads = [Person.random(rng) for _ in range(people)]
    pictures = [_picture(head, rng) for head in heads for _ in range(each)]
    return np.stack(pictures), np.repeat(np.arange(people), each)


def _picture(person: Person, rng: np.random.Generator) -> np.ndarray:
    tilt, turn, nod = rng.normal(0, [0.04, 0.12, 0.03])
    shift = rng.normal(0, 0.015, 2)
    x = _ACROSS * np.cos(tilt) + _DOWN * np.sin(tilt) + shift[0]
    y = _DOWN * np.cos(tilt) - _ACROSS * np.sin(tilt) + shift[1]
    radius = np.hypot(x / (person.width * (1 - person.jaw * y.clip(0) ** 2)), y / 1.02)
    dome = np.sqrt((1 - radius**2).clip(0))
    # Turning the head moves a point in proportion to how far it stands out.
    u, v = x - 0.6 * turn * dome, y - nod * dome

    depth = 0.6 * dome + _relief(person, u, v)
    down, across = np.gradient(depth, _DOWN[:, 0], _ACROSS[0])
    light = np.array([rng.normal(0, 0.3), rng.normal(-0.2, 0.15), 1.0])
    facing = (light[2] - light[0] * across - light[1] * down) / np.sqrt(1 + across**2 + down**2)
    shade = 0.35 + 0.7 * facing.clip(0) / np.linalg.norm(light)

    head = _complexion(person, u, v, radius, rng) * shade * rng.uniform(0.92, 1.08)
    picture = _blend(np.full_like(head, 0.2), head, _inside(radius, 0.03))
    return np.rint(255 * (picture + rng.normal(0, 0.012, picture.shape)).clip(0, 1)).astype("u1")


def _relief(person: Person, u: np.ndarray, v: np.ndarray) -> np.ndarray:
    bridge = _bump(u / (0.7 * person.nose_width), (v - person.nose_length / 3) / 0.22)
    tip = _bump(u / person.nose_width, (v - person.nose_length) / 0.08)
    sockets = _bump((abs(u) - person.eye_spacing) / 0.17, (v - person.eye_height) / 0.11)
    return 0.08 * bridge + 0.09 * tip - 0.06 * sockets


def _complexion(
    person: Person, u: np.ndarray, v: np.ndarray, radius: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    smile, openness, raised = rng.uniform(-0.3, 1), rng.uniform(0.35, 0.6), rng.uniform(0, 0.05)
    tone = person.skin * (1 - person.beard / (1 + np.exp((person.nose_length + 0.12 - v) / 0.03)))

    eye_u, eye_v = abs(u) - person.eye_spacing, v - person.eye_height
    eye = _inside(np.hypot(eye_u, eye_v / openness) / person.eye_size, 0.15)
    tone = _blend(tone, 0.95, eye)
    tone = _blend(tone, 0.1, eye * _inside(np.hypot(eye_u, eye_v) / 0.06, 0.2))
    arch = eye_v + 0.15 + raised - 1.5 * eye_u**2
    tone = _blend(tone, person.hair, _inside(np.hypot(eye_u / 0.17, arch / person.brow), 0.25))

    nostrils = _bump(
        (abs(u) - 0.6 * person.nose_width) / 0.04, (v - person.nose_length - 0.05) / 0.03
    )
    mouth_u = u / (person.mouth_width * (1 + 0.15 * smile))
    mouth_v = v - person.mouth_height + 0.07 * smile * (mouth_u**2 - 0.4)
    tone = _blend(tone, 0.6 * person.skin, _inside(np.hypot(mouth_u, mouth_v / 0.065), 0.15))
    tone = _blend(tone, 0.15, 0.6 * nostrils + _inside(np.hypot(mouth_u, mouth_v / 0.02), 0.3))

    fringe = person.hairline + person.parting * u + 0.9 * radius**6 * abs(u)
    return _blend(tone, person.hair, 1 / (1 + np.exp((v - fringe).clip(-1, 1) / 0.02)))


def _bump(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.exp(-(x**2) - y**2)


def _inside(radius: np.ndarray, softness: float) -> np.ndarray:
    return (1 - np.tanh((radius - 1) / softness)) / 2


def _blend(under: np.ndarray, over: np.ndarray | float, cover: np.ndarray) -> np.ndarray:
    return under + (over - under) * cover.clip(0, 1)
