from tests.recipes.cases import Case

SETTINGS = {
    "critic.backbone": "test_resnet",  # timm's smallest
    "critic.backbone_weights": "random",
    "critic.input_size": 32,
    "critic.width": 6,
    "critic.fade_steps": 2,
    "generator.z_dim": 10,
    "generator.w_dim": 8,
    "generator.code_dim": 3,
    "generator.clusters": 4,
    "generator.directions": 2,
    "generator.enlarge": 2,
    "generator.enlarger_width": 6,
    "enlarger.every": 2,
}
OPTIONS = {"cbase": 64, "cmax": 6, "batch": 8, "kimg": 0.04, "cond": True, "set": SETTINGS}
CASES = [Case("prints", OPTIONS, frozen=("features.",), needs=("timm",))]
