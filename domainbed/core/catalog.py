"""Names that sweeps and tables need without importing torch, in the order of DomainBed's tables.

They include DomainBed's own, so that its result folders can be read.
"""

MODEL_BASED = ("MBDG", "MBDG_Reg", "MBDG_DA", "MBDA")
SEGMENTERS = ("UNet", "DANN_UNet", "MBDG_UNet")
ALGORITHM_ORDER = (
    *("ERM", "ERMPlusPlus", "Fish", "IRM", "GroupDRO", "Mixup", "MLDG", "CORAL", "MMD", "DANN"),
    *("CDANN", "MTL", "SagNet", "ARM", "VREx", "RSC", "SD", "ANDMask", "SANDMask", "IGA"),
    *("SelfReg", "Fishr", "TRM", "IB_ERM", "IB_IRM", "CAD", "CondCAD", "Transfer"),
    *("CausIRL_CORAL", "CausIRL_MMD", "EQRM", "RDM", "ADRMX", "URM", "MIRO"),
    *MODEL_BASED,
    *SEGMENTERS,
)

_COLOURS = ("+90%", "+80%", "-90%")
DOMAINS: dict[str, tuple[str, ...]] = {
    "Debug28": ("0", "1", "2"),
    "Debug224": ("0", "1", "2"),
    "ColoredMNIST": _COLOURS,
    "RotatedMNIST": ("0", "15", "30", "45", "60", "75"),
    "VLCS": ("C", "L", "S", "V"),
    "PACS": ("A", "C", "P", "S"),
    "OfficeHome": ("A", "C", "P", "R"),
    "TerraIncognita": ("L100", "L38", "L43", "L46"),
    "DomainNet": ("clip", "info", "paint", "quick", "real", "sketch"),
    "SVIRO": (
        *("aclass", "escape", "hilux", "i3", "lexus"),
        *("tesla", "tiguan", "tucson", "x5", "zoe"),
    ),
    "WILDSCamelyon": tuple(f"hospital_{number}" for number in range(5)),
    "WILDSFMoW": tuple(f"region_{number}" for number in range(6)),
    **{
        f"Spawrious{kind}_{level}": ("Test", "SC_group_1", "SC_group_2")
        for kind in ("O2O", "M2M")
        for level in ("easy", "medium", "hard")
    },
    "ColoredDigits": _COLOURS,
    "PelvicPhantom": ("CBCT", "CT"),
    # Named by the user's files.
    "ImageFolder": (),
    "Manifest": (),
    "Volumes": (),
}

PROVENANCE_UNKNOWN = "provenance unknown"
TRANSLATOR_PATHS = ("mbdg_model_path", "mbdg_config_path")
