from tests.recipes.cases import Case
from tests.support import tensors_of


def the_pace_rose(folder):
    assert tensors_of(folder)["pace.rung"] >= 1


SETTINGS = {"generator.z_dim": 8, "pace.accuracy": 1, "pace.patience": 3, "discriminator.needs_privacy": False}
CASES = [Case("dpgan", {"cbase": 32, "cmax": 8, "batch": 4, "kimg": 0.036, "set": SETTINGS}, check=the_pace_rose)]
